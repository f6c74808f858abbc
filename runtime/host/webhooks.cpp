#include "runtime/host/webhooks.hpp"

#include <algorithm>
#include <chrono>
#include <cstdlib>
#include <optional>
#include <thread>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "checkpoints/outbox.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t requests_a_round = 16;
constexpr Milliseconds request_timeout = 15'000;
constexpr Milliseconds foreground_patience = 5000;
constexpr Milliseconds first_delay = 1000;
constexpr Milliseconds longest_backoff = 600'000;
constexpr Milliseconds longest_delay = 3'600'000;  // That a receiver can ask for.
// For what other processes have left: with an agent that sends webhooks, and without.
constexpr Milliseconds outbox_interval = 2000;
constexpr Milliseconds idle_look_interval = 30'000;

// Empty if the variable has none. The makers' libraries take it without the prefix or the padding
// too.
std::string signing_key(const std::string& variable) {
  constexpr std::string_view prefix = "whsec_";
  std::string text(trim(secret_value(read_secrets({variable}), variable)));
  text.erase(0, text.starts_with(prefix) ? prefix.size() : 0);
  const auto is_base64 = [](char c) {
    return is_alphanumeric(c) || c == '+' || c == '/' || c == '=';
  };
  text.append((4 - (text.size() % 4)) % 4, '=');
  return std::ranges::all_of(text, is_base64) ? from_base64(text).value_or("") : "";
}

struct Delivery {
  Webhook hook;
  Notify target;
  HttpResponse response;
};

HttpRequest request_for(const Delivery& attempt, Milliseconds timeout) {
  const Webhook& hook = attempt.hook;
  std::string body = serialize(Json::Object{{"event", hook.event}, {"session", hook.session}});
  const std::string timestamp = std::to_string(wall_clock() / 1000);
  const std::string signature = hmac_sha256(signing_key(attempt.target.secret_env),
                                            fmt::format("{}.{}.{}", hook.id, timestamp, body));
  HttpRequest request{
      .url = attempt.target.url, .body = body_of(std::move(body)), .timeout = timeout};
  request.headers.push_back({"webhook-id", hook.id});
  request.headers.push_back({"webhook-timestamp", timestamp});
  request.headers.push_back({"webhook-signature", "v1," + to_base64(signature)});
  return request;
}

// So a mistake in the URL can be mended for the webhooks that are waiting too.
Notify target_of(const Webhook& hook, const ServedAgents* agents) {
  if (agents != nullptr) {
    const auto served = std::ranges::find(agents->all(), hook.agent_file, &ServedAgent::file);
    if (served != agents->all().end()) {
      if (Notify now = agents->definition(*served)->agent.notify; !now.url.empty()) {
        return now;
      }
    }
  }
  return {.url = hook.url, .secret_env = hook.secret_env};
}

// A time that is further off than any delay was written before the clock was set back.
Milliseconds time_until(const Webhook& hook) {
  const Milliseconds left = hook.due_at - wall_clock();
  return left > 2 * longest_delay ? 0 : std::max<Milliseconds>(left, 0);
}

std::vector<Delivery> next_attempts(Store& store, const std::string& receiver,
                                    const ServedAgents* agents) {
  std::vector<Delivery> attempts;
  for (const Webhook& hook :
       remove_orphans(store, webhooks_for(store, receiver, requests_a_round))) {
    attempts.push_back({hook, target_of(hook, agents)});
  }
  return attempts;
}

// All at once. There is at least one, and they outlive the handle.
Handle send_all(HttpClient& http, std::vector<Delivery>& attempts, Milliseconds timeout,
                const std::function<void()>& done) {
  const auto requests = std::make_shared<std::vector<Handle>>();
  const auto left = std::make_shared<std::size_t>(attempts.size());
  for (Delivery& attempt : attempts) {
    requests->push_back(
        http.send(request_for(attempt, timeout), [&attempt, left, done](HttpResponse response) {
          attempt.response = std::move(response);
          if (--*left == 0) {
            done();
          }
        }));
  }
  return requests;
}

// The delay doubles, and up to a quarter more keeps those that failed together apart.
Webhook after_failure(const Delivery& attempt) {
  Webhook hook = attempt.hook;
  const HttpResponse& response = attempt.response;
  Milliseconds delay = std::min(first_delay << std::min(hook.attempts, 20), longest_backoff);
  delay += delay * static_cast<Milliseconds>(checksum(hook.id, hook.attempts) % 256) / 1024;
  hook.due_at = wall_clock() + std::clamp(retry_after(response).value_or(0), delay, longest_delay);
  hook.attempts += 1;
  hook.problem = response.status == 0 ? response.problem : fmt::format("HTTP {}", response.status);
  return hook;
}

// Gives those that stay. One whose session was deleted meanwhile must not come back.
std::vector<Webhook> record_attempts(Store& store, const std::vector<Delivery>& attempts) {
  std::vector<Webhook> tried;
  std::vector<Webhook> failed;
  for (const Delivery& attempt : attempts) {
    tried.push_back(attempt.hook);
    if (attempt.response.status / 100 != 2) {
      failed.push_back(after_failure(attempt));
    }
  }
  replace_webhooks(store, tried, failed);
  return remove_orphans(store, std::move(failed));
}

std::string describe_failure(const Webhook& hook) {
  return fmt::format("the webhook of session {} is not delivered yet: {}", hook.session,
                     hook.problem);
}

// Gives whether there may be more to try.
bool deliver_some(Host& host, const std::string& receiver, Milliseconds timeout) {
  Store& store = *host.storage->store;
  if (webhooks_for(store, receiver, 1).empty()) {
    return false;
  }
  const std::optional<Ownership> lock = try_to_own_receiver(store, receiver);
  if (!lock) {
    std::this_thread::sleep_for(std::chrono::milliseconds(50));
    return true;
  }
  std::vector<Delivery> attempts = next_attempts(store, receiver, nullptr);
  if (attempts.empty()) {
    return true;
  }
  await<bool>(host.loop, [&](const auto& done) {
    return send_all(host.http, attempts, timeout, [done] { done(true); });
  });
  const std::vector<Webhook> failed = record_attempts(store, attempts);
  if (!failed.empty()) {
    log_warning(describe_failure(failed.front()) +
                "; a server, a worker or the next run tries again");
  }
  return failed.empty();
}

}  // namespace

// No session's id has a space.
std::optional<Ownership> try_to_own_receiver(Store& store, const std::string& receiver) {
  return try_to_own(store, "webhooks " + receiver);
}

Refusal check_signing_secret(const std::string& variable) {
  if (read_secrets({variable}).empty()) {
    return variable + " is not set";
  }
  if (signing_key(variable).empty()) {
    return variable + " is not whsec_ and then a key in Base64";
  }
  return std::nullopt;
}

void deliver_now(Host& host, const Notify& notify) {
  if (notify.url.empty()) {
    return;
  }
  const std::string receiver = receiver_of(notify.url, notify.secret_env);
  const Milliseconds start = wall_clock();
  try {
    if (!webhooks_for(*host.storage->store, receiver, 1).empty()) {
      throw_if_refused(check_signing_secret(notify.secret_env));
    }
    for (Milliseconds left = foreground_patience; left > 0 && deliver_some(host, receiver, left);) {
      left = foreground_patience - std::abs(wall_clock() - start);
    }
  } catch (const Error& error) {
    log_warning(fmt::format("webhooks are not delivered yet: {}", error.what()));
  }
}

struct Courier::Round {
  std::string receiver;
  std::optional<Ownership> lock;
  std::vector<Delivery> attempts;
};

struct Courier::Survey {
  std::vector<std::shared_ptr<Round>> rounds;
  std::vector<std::string> troubles;
  Milliseconds next = idle_look_interval;  // The time until the next look.

  Survey(Store& store, const ServedAgents& agents, const std::set<std::string>& busy) {
    for (const std::shared_ptr<const Definition>& definition : agents.definitions()) {
      if (!definition->agent.notify.url.empty()) {
        next = outbox_interval;
      }
    }
    try {
      for (const Webhook& first : first_webhooks(store)) {
        if (const std::string receiver = receiver_of(first.url, first.secret_env);
            !busy.contains(receiver)) {
          add(store, agents, receiver, first);
        }
      }
    } catch (const std::exception& error) {
      troubles.emplace_back(error.what());
    }
  }

  void add(Store& store, const ServedAgents& agents, const std::string& receiver,
           const Webhook& first) {
    if (const Refusal refusal = check_signing_secret(target_of(first, &agents).secret_env)) {
      troubles.push_back(*refusal);
      return;
    }
    if (const Milliseconds left = time_until(first); left > 0) {
      next = std::min(next, left);
      return;
    }
    const auto round =
        std::make_shared<Round>(Round{receiver, try_to_own_receiver(store, receiver)});
    if (round->lock) {
      round->attempts = next_attempts(store, receiver, &agents);
      std::erase_if(round->attempts, [](const Delivery& it) { return time_until(it.hook) > 0; });
    }
    if (round->attempts.empty()) {
      next = std::min(next, first_delay);
    } else {
      rounds.push_back(round);
    }
  }
};

Courier::Courier(Host& host, std::shared_ptr<const ServedAgents> agents)
    : host_(&host), agents_(std::move(agents)) {}

void Courier::look() {
  looks_again_ = survey_ != nullptr;
  if (looks_again_) {
    return;
  }
  std::set<std::string> busy;
  for (const auto* handles : {&rounds_, &pauses_}) {
    for (const auto& [receiver, handle] : *handles) {
      busy.insert(receiver);
    }
  }
  survey_ = host_->store_pool.run(
      [store = host_->storage->store.get(), agents = agents_, busy = std::move(busy)] {
        return Survey(*store, *agents, busy);
      },
      [this](std::future<Survey> survey) {
        survey_.reset();
        timer_ = host_->loop.after(outbox_interval, [this] { look(); });  // In case this throws.
        take(survey.get());
      });
}

void Courier::take(const Survey& survey) {
  for (const std::string& trouble : survey.troubles) {
    report(trouble);
  }
  for (const std::shared_ptr<Round>& round : survey.rounds) {
    send(round);
  }
  timer_ = host_->loop.after(survey.next, [this] { look(); });
  if (looks_again_) {
    look();
  }
}

// A receiver that takes none of a round is left alone for a moment, however many are due.
void Courier::send(const std::shared_ptr<Round>& round) {
  const std::string receiver = round->receiver;
  const auto record = [store = host_->storage->store.get(), round] {
    std::optional<Ownership> lock;
    lock.swap(round->lock);
    return record_attempts(*store, round->attempts);
  };
  const auto end = [this, receiver,
                    count = round->attempts.size()](std::future<std::vector<Webhook>> recorded) {
    std::size_t failures = count;
    try {
      const std::vector<Webhook> failed = recorded.get();
      failures = failed.size();
      for (const Webhook& hook : failed) {
        (hook.attempts == 1 ? log_warning : log_debug)(describe_failure(hook));
      }
    } catch (const std::exception& error) {
      report(error.what());
    }
    if (failures == count) {
      pauses_[receiver] = host_->loop.after(first_delay, [this, receiver] {
        pauses_.erase(receiver);
        look();
      });
    }
    rounds_.erase(receiver);
    look();
  };
  rounds_[receiver] = send_all(host_->http, round->attempts, request_timeout, [=, this] {
    rounds_[receiver] = host_->store_pool.run(record, end);
  });
}

void Courier::report(const std::string& trouble) {
  if (reported_.insert(trouble).second) {
    log_warning("some webhooks cannot be delivered from here: " + trouble);
  }
}

}  // namespace perdure
