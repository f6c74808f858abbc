#pragma once

// What `serve` and `worker` run sessions with.

#include <map>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "runtime/host/fleet_options.hpp"
#include "runtime/host/notes.hpp"
#include "runtime/host/run.hpp"
#include "runtime/host/scheduler.hpp"
#include "runtime/host/served_agents.hpp"
#include "runtime/host/watchers.hpp"
#include "runtime/host/webhooks.hpp"

namespace perdure {

// Runs many sessions of some agents on one host. A session that waits or sleeps is in the store
// alone, and so is one for which there is no room: the store is the queue.
//
// It is for the loop's thread, and leaves all its work with the store to the host's pools. The host
// outlives it. A session's failure ends only that session's run, and its watchers are told.
class Fleet {
 public:
  // Is told of each durable entry of every session and subagent.
  using OnEntry = std::function<void(const std::string& id, const Session&, const Entry&)>;
  using Done = std::function<void(const std::exception_ptr& failure)>;

  // Who runs a session's functions. One that a request attends never goes back to the queue.
  enum class Attendance { by_worker, by_request };

  // Gives a worker the session, for as long as the handle lives. Null if there is no worker for it.
  // It may throw bad input, which sets the session aside.
  using FindWorker = std::function<Handle(const std::string& id, const Session&)>;

  // Throws bad input, as ServedAgents does. It has the host guard the files of all its agents.
  Fleet(Host& host, const FleetOptions& options, OnEntry on_entry);

  [[nodiscard]] Host& host() const { return *host_; }
  [[nodiscard]] const ServedAgents& agents() const { return *agents_; }
  [[nodiscard]] ServedAgents& agents() { return *agents_; }
  // For a job that may outlive the Fleet.
  [[nodiscard]] std::shared_ptr<const ServedAgents> shared_agents() const { return agents_; }

  // Commits what the journal holds. Runs the session if there is room, and else leaves it to be
  // claimed. `done` is called once, in a later round: when the input is durable, or was refused.
  void run(Journal journal, Done done, Attendance attendance = Attendance::by_worker);

  void find_workers_with(FindWorker find) { find_worker_ = std::move(find); }

  // From now on it takes whatever session of its agents can go on and has no owner, fires their
  // schedules, and indexes notes. Calling it again makes it look at once.
  void start_claiming();

  // After something was posted to its inbox: the same for one session, at once.
  void wake(const std::string& id);

  // As Run::tell(). False if the session does not run here.
  bool tell(const std::string& id, Proposal proposal);

  // The same as a crash of that session alone.
  void drop(const std::string& id);

  // That session stops once its calls with effects have finished, and goes back to the queue.
  void hand_back(const std::string& id);

  [[nodiscard]] std::size_t running() const { return running_; }

  // Watchers get the text without the session's secrets. Nothing happens unless it runs here.
  void report_progress(const std::string& id, const std::string& call, const std::string& text);

  [[nodiscard]] Handle watch(const std::string& id, Watcher watcher) {
    return watchers_.add(id, std::move(watcher));
  }

  // The store shows a session's stop a moment before it is let go, and wake() returns before it is
  // resumed. This calls back, in a later round, once the session runs or is not held here. Without
  // an id, it waits for all that are stopping now.
  [[nodiscard]] Handle when_settled(const std::string& id, std::function<void()> done);

  // Calls back once it neither runs, here or elsewhere, nor soon will, as after a short sleep;
  // or its run here has failed.
  [[nodiscard]] Handle await_rest(const std::string& id,
                                  std::function<void(const std::string& failure)> done);

  // After this nothing new starts, and each run stops once its calls with effects have finished.
  void wind_down();

  // Runs the host's loop. A signal winds it down, and calls then have the grace period to finish,
  // or until the next signal.
  void run_until_signal(const std::function<void()>& on_ready);
  void end_now() { over_ = true; }  // With no grace.
  [[nodiscard]] bool is_winding_down() const { return winding_down_; }

 private:
  // A session that is held here, or is about to be.
  struct Held {
    enum class Phase { loading, starting, running, queuing, leaving };
    Phase phase = Phase::loading;
    bool woken = false;
    bool is_claimed = false;
    bool unattended = false;  // It can go back to the queue.
    Attendance attendance = Attendance::by_worker;
    Handle worker;
    Done on_stored;
    std::function<void(Held&)>
        successor;  // Has the session's ownership, and begins once this ends.
    std::optional<Journal> journal;
    std::unique_ptr<Run> run;
    Handle job;
  };
  using Phase = Held::Phase;
  struct Settling;
  class Resting;

  // A session's way through, in fleet.cpp.
  void hold(const std::string& id, std::function<void(Held&)> begin);
  void load(const std::string& id, std::function<std::optional<Journal>()> job,
            bool is_claimed = false);
  void admit(Held& held, Journal journal);
  void start(Held& held);
  void queue(Held& held, Journal journal);
  void release(const std::string& id, const std::exception_ptr& failure);
  void conclude(const std::string& id, const std::exception_ptr& failure);
  [[nodiscard]] Observer observer(const std::string& id);

  // The queue, in fleet_queue.cpp.
  [[nodiscard]] std::size_t room_beside(std::size_t others) const;
  [[nodiscard]] std::string set_aside(const std::string& id, const std::exception_ptr& failure);
  void claim_after(Milliseconds delay);
  void claim();
  void take_claimed(std::future<std::vector<Ownership>> claimed, std::size_t wanted);
  void adjust_capacity();
  void watch_clock();

  // Those who wait, in fleet_waiting.cpp.
  [[nodiscard]] bool is_settled(const std::string& id) const;
  void tell_settled(const std::string& id);
  void tell_all_settled();

  Host* host_;
  std::shared_ptr<ServedAgents> agents_;
  std::vector<std::string> claimed_names_;  // Theirs, and those that their files have had since.
  std::size_t max_running_;
  std::size_t capacity_ = max_running_;  // Less after a shortage.
  Milliseconds grace_;
  std::size_t running_ = 0;
  OnEntry on_entry_;
  FindWorker find_worker_ = [](const std::string&, const Session&) { return Handle(); };
  Watchers watchers_;
  std::multimap<std::string, std::weak_ptr<Settling>> settling_;  // By the session awaited.
  NoteIndexer notes_;
  Courier courier_{*host_, agents_};
  std::optional<Scheduler> scheduler_;
  std::map<std::string, Held> held_;
  std::map<std::string, Milliseconds> aside_;  // Those that failed here, and until when.
  bool claiming_ = false;
  bool more_to_claim_ = false;  // As soon as there is room, and no claim is under way.
  bool is_short_ = false;       // Of descriptors, as of `adjusted_at_`.
  Milliseconds adjusted_at_ = 0;
  std::string trouble_;  // With the store, as last reported.
  Handle timer_;
  Handle work_ready_;
  Handle claim_;
  Milliseconds clock_seen_ = 0;  // At the last claim.
  Handle setting_back_;
  bool winding_down_ = false;
  bool over_ = false;
};

// Runs whatever sessions of these agents can go on, until a signal.
void work(const OpenStore& storage, const FleetOptions& options,
          const std::function<void()>& on_ready);

}  // namespace perdure
