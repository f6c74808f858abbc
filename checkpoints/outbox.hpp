#pragma once

// The webhooks that no receiver has taken yet, in the store's ordered keys. A session's commit
// writes one with the status that it tells of. The functions that take a store block, and any
// thread may call them.
//
//   hook/q/RECEIVER DUE CREATED ID      a Webhook, as JSON
//   hook/s/SESSION ID                   its key under hook/q/

#include <optional>
#include <string>
#include <vector>

#include "checkpoints/store.hpp"
#include "state/session.hpp"

namespace perdure {

struct Webhook {
  std::string id;  // The same at every attempt.
  std::string event;
  std::string session;
  std::string agent_file;
  std::string url;
  std::string secret_env;
  Milliseconds created_at = 0;
  Milliseconds due_at = 0;  // 0 for the first attempt, so that no clock can hold that back.
  int attempts = 0;
  std::string problem;  // With the last attempt.
};

// The rows for a session that has just come to its status. A subagent has none, as its parent tells
// of it, and neither has a session that nobody trusts.
[[nodiscard]] std::vector<IndexChange> webhook_rows(const std::string& id, const Session& session);

// Names the queue of one URL and secret. Each has its own, so that none holds up another.
[[nodiscard]] std::string receiver_of(const std::string& url, const std::string& secret_env);

// The next webhook of each receiver, and the next `limit` of one.
[[nodiscard]] std::vector<Webhook> first_webhooks(Store& store);
[[nodiscard]] std::vector<Webhook> webhooks_for(Store& store, const std::string& receiver,
                                                std::size_t limit);

// In the order of the receivers' queues.
[[nodiscard]] std::vector<Webhook> all_webhooks(Store& store, std::size_t limit = SIZE_MAX);

// In one transaction. `removed` are as they were read, and `added` may be later forms of them.
void replace_webhooks(Store& store, const std::vector<Webhook>& removed,
                      const std::vector<Webhook>& added = {});

void remove_webhooks_of(Store& store, const std::string& session);

// Removes those whose sessions are gone, and gives the others.
std::vector<Webhook> remove_orphans(Store& store, std::vector<Webhook> webhooks);

}  // namespace perdure
