#pragma once

// Sessions on two machines, run by the product's own operations in a scripted world. Nothing
// sleeps: the caller says what happens next. Referees check the promises throughout.

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "runtime/sessions/session_state.hpp"
#include "world/agents.hpp"
#include "world/foreground.hpp"

namespace perdure::sim {

[[nodiscard]] std::vector<std::string> waiting_calls(const Session& session);

struct Setting {
  Definition agent;
  bool has_files = false;  // Sessions have a named workspace, and tools write to it.
  StoreKind store;
  bool thorough = false;  // See Referee.
};

class Simulation {
 public:
  // A session, wherever it goes.
  struct Life {
    std::string id;
    Machine* home;  // The source, while it is in a bundle.
    std::unique_ptr<Foreground> owner;
    std::unique_ptr<Foreground> stale_owner;
    bool import_was_tried = false;
    bool is_deleted = false;
  };

  explicit Simulation(Setting setting);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  World world;

  // All that follows is about the chosen session, which at first is the only one.
  [[nodiscard]] std::deque<Life>& lives() { return lives_; }
  void choose(Life& life);
  [[nodiscard]] Life& chosen() const { return *life_; }

  // People. A mishap may cut any of these short, and a refusal is thrown.
  void resume(Input input = {});  // Begins the session, if the store lacks it.
  void decide(const Event& decision);
  void cancel_subagent(const std::string& id);
  void send(const std::string& message);
  void signal(const Signalled& signal);
  void settle_truthfully(const std::string& call);

  // The process that runs it.
  [[nodiscard]] bool is_running() const { return life_->owner != nullptr; }
  void step();
  void run_until(const std::function<bool()>& reached);
  void run_until_idle();
  void run_all_until_idle();  // Those of every session, since one may wait for another.
  void wind_down();
  void crash();

  // Owners, forks and moves; in travels.cpp.
  void try_rival();
  void freeze_owner();
  void thaw_stale_owner();  // Does nothing until a later owner has committed.
  void fork(int turn);
  void export_move();
  void import_bundle(bool trust = true);
  void reclaim();
  void try_barred_source();
  void delete_barred_source();
  void delete_for_good();
  [[nodiscard]] bool has_bundle() const;
  [[nodiscard]] bool can_reclaim() const { return !life_->import_was_tried; }

  [[nodiscard]] bool exists() const { return stored().seq > 0; }
  [[nodiscard]] const Session& stored() const { return referee().stored(); }
  [[nodiscard]] Session state() const { return current_state(log()); }  // As a person sees it.
  [[nodiscard]] const Referee& referee() const { return *referee_; }
  [[nodiscard]] Log log() const { return find_session(life_->home->storage(), life_->id); }

 private:
  bool command(Machine& machine, const std::function<void(Host&)>& work);
  void start(const Input& input);
  void delete_from(Machine& machine);
  void end_process();
  void after_step();
  void check_owners() const;
  void check_arrival(Machine& source, const Session& left);
  [[nodiscard]] Machine& abroad();
  [[nodiscard]] std::string bundle() const;

  Setting setting_;
  std::array<Machine, 2> machines_;
  std::deque<Life> lives_;
  Life* life_ = nullptr;
  Referee* referee_ = nullptr;
  std::optional<Input> first_input_;
};

}  // namespace perdure::sim
