#pragma once

#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "runtime/host/fleet_options.hpp"
#include "runtime/host/run.hpp"
#include "runtime/host/served_agents.hpp"
#include "runtime/host/watchers.hpp"

namespace perdure {

// Runs many sessions of some agents on one host. A session that waits is in the store alone.
class Fleet {
 public:
  // Is told of each durable entry of every session and subagent.
  using OnEntry = std::function<void(const std::string& id, const Session&, const Entry&)>;
  using Done = std::function<void(const std::exception_ptr& failure)>;

  // Throws bad input, as ServedAgents does. It has the host guard the files of all its agents.
  Fleet(Host& host, const FleetOptions& options, OnEntry on_entry);

  [[nodiscard]] const ServedAgents& agents() const { return *agents_; }
  // For a job that may outlive the Fleet.
  [[nodiscard]] std::shared_ptr<const ServedAgents> shared_agents() const { return agents_; }

  // Commits what the journal holds. Runs the session if there is room, and else leaves it to be
  // claimed.
  void run(Journal journal);

  // The same, but `done` is called in a later round: when the input is durable, or was refused.
  void run(Journal journal, Done done);

  // Calls back, in a later round, once the session runs or is not held here.
  [[nodiscard]] Handle when_settled(const std::string& id, std::function<void()> done);

  // From now on it takes whatever session of its agents can go on and has no owner, and indexes
  // notes.
  void start_claiming();

  // After something was posted to its inbox: the same for one session, at once.
  void wake(const std::string& id);

  // The same as a crash of that session alone.
  void drop(const std::string& id);

  // Whether it runs, here or elsewhere, or is about to.
  [[nodiscard]] bool is_under_way(const std::string& id) const;
  [[nodiscard]] std::size_t running() const { return live_.size(); }

  [[nodiscard]] Handle watch(const std::string& id, Watcher watcher) {
    return watchers_.add(id, std::move(watcher));
  }

  // Calls back once it is no longer under way, or its run here has failed.
  [[nodiscard]] Handle await_rest(const std::string& id,
                                  std::function<void(const std::string& failure)> done);

  // Runs the host's loop. After a signal nothing new starts, and calls with effects have the grace
  // period to finish, or until the next signal.
  void run_until_signal(const std::function<void()>& on_ready);
  void end_now() { over_ = true; }  // With no grace.
  [[nodiscard]] bool is_winding_down() const { return winding_down_; }

 private:
  struct Live {
    Journal journal;
    std::unique_ptr<Run> run;
    bool woken = false;
  };

  [[nodiscard]] Observer observer(const std::string& id);
  void conclude(const std::string& id, const std::exception_ptr& failure);
  [[nodiscard]] bool may_go_on(const Log& log, const Session& session) const;
  void take(const Ownership& owner);
  void set_aside(const std::string& id, const std::exception_ptr& failure);
  void claim_after(Milliseconds delay);
  void claim();
  void index_notes();

  Host* host_;
  std::shared_ptr<ServedAgents> agents_;
  std::vector<std::string> claimed_names_;  // Theirs, and those that their files have had since.
  std::size_t max_running_;
  Milliseconds grace_;
  OnEntry on_entry_;
  Watchers watchers_;
  std::map<std::string, std::unique_ptr<Live>> live_;
  std::map<std::string, Milliseconds> aside_;  // Those that failed here, and until when.
  bool claiming_ = false;
  bool was_full_ = false;
  std::string trouble_;  // With the store, as last reported.
  Handle timer_;
  Handle bell_;
  Handle indexing_;
  bool winding_down_ = false;
  bool over_ = false;
};

// Runs whatever sessions of these agents can go on, until a signal.
void work(const OpenStore& storage, const FleetOptions& options,
          const std::function<void()>& on_ready);

}  // namespace perdure
