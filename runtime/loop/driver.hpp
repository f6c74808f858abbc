#pragma once

// The loop that carries out what decide() says, for one session.

#include <functional>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "checkpoints/journal.hpp"
#include "runtime/context/history.hpp"
#include "runtime/context/words/tool_index.hpp"
#include "runtime/loop/decide.hpp"
#include "runtime/loop/world.hpp"
#include "runtime/memory/searching.hpp"

namespace perdure {

// Performs what decide() names, and turns the outcomes into events. A round has four steps, one at
// a time: record the workspace, read the inbox, decide, and commit. The loop only decides, and
// leaves even that to the pool if it means asking a database for the ledger.
//
// An effect starts once the round's commit is durable, and the observer hears of it then. What has
// no effect, such as a model request, starts while the commit is being synced. If only calls of
// that kind run, further rounds are taken meanwhile, up to the next request or effect. One commit
// is under way at a time, so a failed one stops the session before any further effect.
//
// Use it only on the loop's thread. While it is busy, others may read the journal's owner and its
// session's status, and its actions the whole session. Dropping it ends whatever runs, which to the
// session is a crash.
class Driver {
 public:
  // Told whenever nothing runs any more. After a failure the Driver does nothing further, and the
  // journal may be ahead of the store. It must not drop the Driver.
  using OnIdle = std::function<void(const std::exception_ptr& failure)>;

  Driver(Journal& journal, World world, Observer observer, OnIdle on_idle);

  // Goes as far as it can without waiting. Call it to start, and now and then for the inbox, the
  // lease and changes of the clock.
  void advance();

  // Records what an outside program brings, now or as soon as the journal is free, and goes on.
  void tell(Proposal proposal);

  // Starts nothing more, and gives up what is safe to repeat. Other calls may still finish.
  void wind_down();

  // A CommitFiles, for a subagent in the middle of its call.
  [[nodiscard]] Handle commit_files(std::function<void()> done);

  // A SignalSource, for the subagents of a root.
  [[nodiscard]] SignalOffer offer_signal(const SignalWanted& wanted);

  [[nodiscard]] bool busy() const {
    return !running_.empty() || step_ || commit_ || is_asleep() || awaits_program();
  }

  // Whether its session sleeps, and this Driver is to wake it.
  [[nodiscard]] bool is_asleep() const;

 private:
  // Where a running action is kept. Nothing is decided during one from `request` on.
  struct Slot {
    enum class Kind { call, summary, other_session, request, listing, pause, signal };
    Kind kind;
    std::string name;  // The id of a call, or the name of a server.
    auto operator<=>(const Slot&) const = default;
  };
  // Gives an action's outcome as events for the session as it is when they are recorded.
  using Outcome = std::function<std::vector<Event>()>;
  struct HeldOutcome {
    Outcome outcome;
    std::size_t bytes = 0;
  };
  using Continuation = std::function<void()>;  // What a job leaves for the loop to do.
  using Waiters = std::vector<std::weak_ptr<std::function<void()>>>;

  // Recording a text beyond this, or writing it into a request, would hold up other sessions.
  static constexpr std::size_t large_text_bytes = std::size_t{512} << 10U;

  // The round, in driver.cpp.
  void guarded(const std::function<void()>& work);
  void proceed();
  void finish_step(const std::function<void()>& take_outcome);
  void lend_journal(Pool& pool, std::function<Continuation(const std::stop_token&)> job);
  void record_files();
  void read_inbox();
  [[nodiscard]] bool awaits_program() const;
  [[nodiscard]] bool may_decide() const;
  [[nodiscard]] bool is_ledger_remote(const Call& call) const;
  [[nodiscard]] Pool* pool_to_decide_on() const;
  void decide_all();
  bool take(Decision decision);
  void commit();
  void begin_commit();
  [[nodiscard]] bool is_report_overdue() const;
  [[nodiscard]] bool may_go_ahead() const;
  void await_commit();
  void report(const Waiters& waiters);
  void start_due(bool is_durable);
  void record(std::vector<Event> events);
  void record_or_hold(Outcome outcome, std::size_t bytes = 0);
  void conclude(Slot slot, Outcome outcome, std::size_t bytes = 0);

  // The actions, in driver_actions.cpp.
  [[nodiscard]] bool needs_commit(const Action& action) const;
  [[nodiscard]] bool needs_commit(const Call& call) const;
  [[nodiscard]] std::optional<Event> answer_at_once(const Action& action) const;
  void start(ModelRequest request);
  void start(const RunCall& action);
  void start(const InvestigateCall& action);
  void start(const CheckEarlierCall& action);
  void start(const Review& action);
  void start(const AwaitOtherSession& action);
  void start(const SummaryBegan& action);
  void start(const FindWindow& action);
  void start(const ListTools& action);
  void start(const CountTokens& action);
  void start_after_ruling(const std::vector<std::string>& calls);
  void run_call(const Call& call, std::optional<CallWithdrawn> withdrawn);
  void show_text(Seq asked, std::string_view text);
  template <class Result>
  void conclude_call(const std::string& id, Result result);
  void postpone(const std::string& id, const std::string& why);
  void pause();
  [[nodiscard]] Model& model() const { return world_.model(*agent().model); }
  [[nodiscard]] const Agent& agent() const { return session_->config.agent; }
  [[nodiscard]] Invocation invocation_of(const Call& call) const;

  // Timers and signals, in driver_waits.cpp.
  void end_waits();
  void fire_timer(const Call& call, Milliseconds now);
  void set_alarm();
  [[nodiscard]] Handle advance_after(Milliseconds delay);
  bool take_signal(const Call& call);
  [[nodiscard]] SignalOffer ask_for_signal(const SignalWanted& wanted);
  [[nodiscard]] bool has_timer_due() const;

  // The actions that search, in driver_searches.cpp.
  using UseLookup = std::function<Outcome(const Session&, const History&, const Lookup&)>;
  void start(const Retrieve& action);
  void start(const Consult& action);
  void start_lookup(const Call& call);
  void start_tool_search(const Call& call);
  void give_skill(const Call& call);
  void start_recall(const Call& call);
  void recall_from_history(const std::string& id, const std::string& query, ToolResult notes);
  void search_history(const Slot& slot, std::shared_ptr<const Session> session,
                      const std::string& query, const UseLookup& use);
  [[nodiscard]] Outcome recalled(const std::string& id, ToolResult result) const;
  [[nodiscard]] Handle search(std::string text, std::function<void(SearchResult)> done);

  Journal* journal_;
  const Session* session_;
  World world_;
  Observer observer_;
  OnIdle on_idle_;
  RequestWriter writer_;
  std::vector<Entry> unreported_;
  std::vector<Action> due_;  // Decided, and not started yet.
  // What the model has written for each request that is not reported yet, by the request's seq.
  std::map<Seq, std::string> held_text_;
  // Set while a job has the journal, or a commit is awaited. It holds the outcomes that have come.
  std::optional<std::vector<HeldOutcome>> held_outcomes_;
  Waiters awaiting_files_;
  Milliseconds pause_ = 0;  // After the last call, if that was postponed.
  bool news_ = false;       // There may be more to decide.
  bool inbox_is_read_ = false;
  bool broken_ = false;
  bool winding_down_ = false;
  bool files_may_differ_ = true;
  bool knowledge_may_differ_ = true;
  std::mutex history_index_;  // Searches run side by side, and one at a time may add to it.
  std::shared_ptr<ToolIndex> tool_index_;  // From the first search since the last listing.
  Handle alarm_;                           // For the next timer.
  Handle soon_;                            // For a round that a subagent has asked for.
  // Last, as their jobs borrow the rest.
  std::map<Slot, Handle> running_;
  Handle commit_;  // The commit that is under way.
  Handle step_;    // The step of the round that is under way, which may be that commit.
};

}  // namespace perdure
