#pragma once

// Delivers the webhooks in the store's outbox, signed as Standard Webhooks. One process at a time
// sends to a receiver. A webhook leaves the outbox only after an answer of 2xx, so a crash can send
// it twice, with the same id.

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>

#include "runtime/host/host.hpp"
#include "runtime/host/served_agents.hpp"

namespace perdure {

// The right to send to a receiver, which is owned as a session is. It blocks.
[[nodiscard]] std::optional<Ownership> try_to_own_receiver(Store& store,
                                                           const std::string& receiver);

// Why this process cannot sign with that variable. It never repeats the value.
[[nodiscard]] Refusal check_signing_secret(const std::string& variable);

// For a program that is about to end: runs the loop while it tries all that waits for this
// receiver, due or not, for a few seconds at most. It logs what fails, and leaves that for the
// next.
void deliver_now(Host& host, const Notify& notify);

// Delivers in the background whatever is due, of any agent whose secret is set here. It is for the
// loop's thread, and the host outlives it.
class Courier {
 public:
  // The webhooks of these agents go where their files say now.
  Courier(Host& host, std::shared_ptr<const ServedAgents> agents);

  // Looks at the outbox now, and from then on whenever something may be due.
  void look();

  [[nodiscard]] bool is_busy() const { return survey_ || !rounds_.empty(); }

 private:
  struct Round;
  struct Survey;

  void take(const Survey& survey);
  void send(const std::shared_ptr<Round>& round);
  void report(const std::string& trouble);

  Host* host_;
  std::shared_ptr<const ServedAgents> agents_;
  std::map<std::string, Handle> rounds_;  // By receiver, as is the next.
  std::map<std::string, Handle> pauses_;
  std::set<std::string> reported_;
  bool looks_again_ = false;  // Once the survey that is under way has ended.
  Handle survey_;
  Handle timer_;
};

}  // namespace perdure
