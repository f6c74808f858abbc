#pragma once

// Asks a model for a stored session's turns again, with another role, agent or model. Each request
// holds the recorded history up to its turn, so no reply bears on a later one. No call is run and
// nothing is stored.
//
// A request shows that history as the recorded one did, so that the two differ only in what was
// changed. Where that will not do, as under other context settings or in a smaller window, the
// player folds the history itself, with the recorded summaries and with extracts.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "runtime/context/history.hpp"
#include "runtime/models/model.hpp"
#include "runtime/service/types/requester.hpp"
#include "support/os/pool.hpp"

namespace perdure {

// It blocks, and belongs to one thread.
class TurnPlayer {
 public:
  // `change` has the new role, agent or model. `who` outlives the player.
  TurnPlayer(const Requester& who, Log log, Input change);

  // Throws the bad input that play() would for this turn, and asks no model or server.
  void check(int turn);

  // Throws an Error if there is no reply. Turns are played in rising order.
  [[nodiscard]] ModelReplied play(int turn);

  // Of the agent as it was last played.
  [[nodiscard]] const Agent& agent() const { return played_.config.agent; }
  [[nodiscard]] const Secrets& secrets() const { return secrets_; }

  // With the attempts that gave no reply.
  [[nodiscard]] const Usage& spent() const { return spent_; }

 private:
  struct Recorded {
    Session session;       // Just before the turn's request, without its messages.
    Account account;       // Of that request.
    bool was_sent = true;  // If not, the turn came in a transcript.
  };

  [[nodiscard]] Recorded recorded(int turn) const;
  [[nodiscard]] Session with_change(Session session) const;
  void configure(const Session& session);
  void adopt_change(Session& session);
  void show_history(Session& session);
  void record(Event event);
  [[nodiscard]] Account pack();
  [[nodiscard]] Event outcome_of(const Retrieve& wanted);
  [[nodiscard]] std::vector<Event> ask(const Account& account, bool was_sent);

  const Requester* who_;
  Log log_;
  Session latest_;  // After the log's last event.
  Input change_;
  std::optional<Role> role_;

  EventLoop loop_;
  Pool pool_{loop_, 1};
  HttpClient http_{loop_};
  std::map<std::string, Listing> listings_;  // Of the servers that it has started.

  // These hold for as long as the recorded configuration is `original_`.
  std::optional<Configuration> original_;
  Configuration changed_;
  Secrets secrets_;
  std::unique_ptr<Model> model_;

  Session played_;      // As of the latest request.
  bool packs_ = false;  // Its window is the player's own.
  Usage spent_;
  std::vector<Entry> entries_;  // The log's start, as far as a retrieval has needed it.
  HistoryInMemory history_{entries_};
};

}  // namespace perdure
