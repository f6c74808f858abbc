#include "checkpoints/outbox.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "checkpoints/family.hpp"
#include "checkpoints/keys.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr const char* queues = "hook/q/";

std::string session_prefix(const std::string& session) { return "hook/s/" + session + ' '; }

std::string queue_key(const Webhook& hook) {
  return queues + receiver_of(hook.url, hook.secret_env) + number_bytes(hook.due_at) +
         number_bytes(hook.created_at) + hook.id;
}

std::vector<IndexChange> rows_of(const Webhook& hook) {
  const Json value = Json::Object{{"id", hook.id},
                                  {"event", hook.event},
                                  {"session", hook.session},
                                  {"agent_file", to_utf8(hook.agent_file)},
                                  {"url", hook.url},
                                  {"secret_env", hook.secret_env},
                                  {"created_at", hook.created_at},
                                  {"due_at", hook.due_at},
                                  {"attempts", hook.attempts},
                                  {"problem", to_utf8(hook.problem)}};
  return {{queue_key(hook), serialize(value)},
          {session_prefix(hook.session) + hook.id, queue_key(hook)}};
}

// Unlike read_index(), this can stop after a few rows.
std::vector<Webhook> webhooks_in(Store& store, const KeyRange& range, std::size_t limit) {
  std::vector<Webhook> hooks;
  for (const IndexRow& row : store.read_listings({range}, limit)) {
    const Json value = parse_stored_json(row.value);
    const auto number = [&](const char* name) { return value[name].integer().value_or(0); };
    hooks.push_back({value["id"].text(), value["event"].text(), value["session"].text(),
                     value["agent_file"].text(), value["url"].text(), value["secret_env"].text(),
                     number("created_at"), number("due_at"), static_cast<int>(number("attempts")),
                     value["problem"].text()});
  }
  return hooks;
}

}  // namespace

std::vector<IndexChange> webhook_rows(const std::string& id, const Session& session) {
  const Agent& agent = session.config.agent;
  const std::string event = name_of(status_of(session));
  if (!is_among(event, agent.notify.on) || is_child(id) || !is_trusted(session)) {
    return {};
  }
  // A store that was restored from a backup can come to the same seq by another way.
  const std::string name = digest(fmt::format("{} {} {} {}", id, session.provenance.origin.nonce,
                                              session.seq, session.updated));
  return rows_of({"msg_" + name.substr(0, 28), event, id, agent.source, agent.notify.url,
                  agent.notify.secret_env, session.updated});
}

std::string receiver_of(const std::string& url, const std::string& secret_env) {
  return digest(secret_env + ' ' + url).substr(0, 16);
}

std::vector<Webhook> first_webhooks(Store& store) {
  std::vector<Webhook> firsts;
  for (KeyRange rest = under(queues);;) {
    const std::vector<Webhook> next = webhooks_in(store, rest, 1);
    if (next.empty()) {
      return firsts;
    }
    firsts.push_back(next.front());
    rest.first = under(queues + receiver_of(next.front().url, next.front().secret_env)).end;
  }
}

std::vector<Webhook> webhooks_for(Store& store, const std::string& receiver, std::size_t limit) {
  return webhooks_in(store, under(queues + receiver), limit);
}

std::vector<Webhook> all_webhooks(Store& store, std::size_t limit) {
  return webhooks_in(store, under(queues), limit);
}

void replace_webhooks(Store& store, const std::vector<Webhook>& removed,
                      const std::vector<Webhook>& added) {
  std::vector<IndexChange> changes;
  for (const Webhook& hook : removed) {
    changes.push_back({queue_key(hook)});
    changes.push_back({session_prefix(hook.session) + hook.id});
  }
  for (const Webhook& hook : added) {
    for (IndexChange& row : rows_of(hook)) {
      changes.push_back(std::move(row));
    }
  }
  if (!changes.empty()) {
    store.write_index(changes);
  }
}

void remove_webhooks_of(Store& store, const std::string& session) {
  std::vector<IndexChange> changes;
  for (IndexRow& row : store.read_listings({under(session_prefix(session))}, SIZE_MAX)) {
    changes.push_back({std::move(row.key)});
    changes.push_back({std::move(row.value)});
  }
  if (!changes.empty()) {
    store.write_index(changes);
  }
}

// A session whose head is damaged is still there.
std::vector<Webhook> remove_orphans(Store& store, std::vector<Webhook> webhooks) {
  std::vector<Webhook> kept;
  std::vector<Webhook> orphans;
  for (Webhook& hook : webhooks) {
    bool exists = true;
    static_cast<void>(damage_in([&] { exists = store.head(hook.session).has_value(); }));
    (exists ? kept : orphans).push_back(std::move(hook));
  }
  replace_webhooks(store, orphans);
  return kept;
}

}  // namespace perdure
