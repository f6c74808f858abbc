#include "runtime/service/upkeep/undelivered.hpp"

#include <algorithm>
#include <chrono>
#include <thread>

#include "checkpoints/outbox.hpp"
#include "runtime/host/webhooks.hpp"

namespace perdure {

Webhooks list_webhooks(const Requester& who, const WebhooksRequest& request) {
  Webhooks list;
  if (!who.storage.store) {
    return list;
  }
  const std::size_t limit = std::min<std::size_t>(request.limit, INT32_MAX);
  for (const Webhook& hook : all_webhooks(*who.storage.store, limit + 1)) {
    list.data.push_back(
        {hook.id, hook.event, hook.session, hook.url, format_time(hook.created_at), hook.attempts});
    if (hook.attempts > 0) {
      list.data.back().retry_at = format_time(hook.due_at);
      list.data.back().problem = hook.problem;
    }
  }
  list.has_more = list.data.size() > limit;
  list.data.resize(std::min(list.data.size(), limit));
  return list;
}

DroppedWebhooks drop_webhooks(const Requester& who, const DropWebhooksRequest& request) {
  constexpr int most_tries = 1200;  // A minute, which is several rounds of attempts.
  DroppedWebhooks result;
  Store* store = who.storage.store.get();
  for (const Webhook& first : store != nullptr ? first_webhooks(*store) : std::vector<Webhook>()) {
    if (first.url != request.url) {
      continue;
    }
    const std::string receiver = receiver_of(first.url, first.secret_env);
    std::optional<Ownership> lock;
    for (int tries = 0; !(lock = try_to_own_receiver(*store, receiver)); ++tries) {
      if (tries == most_tries) {
        throw Error(Error::Kind::owned, "another process is still sending to that URL");
      }
      who.progress(0, 1);
      std::this_thread::sleep_for(std::chrono::milliseconds(50));
    }
    const std::vector<Webhook> hooks = webhooks_for(*store, receiver, SIZE_MAX);
    replace_webhooks(*store, hooks);
    result.dropped += hooks.size();
  }
  return result;
}

}  // namespace perdure
