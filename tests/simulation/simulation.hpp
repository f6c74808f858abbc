#pragma once

// Sessions on two machines, run by the product's own operations in a scripted world. Nothing
// sleeps: the caller says what happens next. Referees check the promises throughout.

#include <array>
#include <deque>
#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "process.hpp"
#include "runtime/sessions/session_state.hpp"

namespace perdure::sim {

// The [model] of a simulated agent. Its server is never contacted.
inline constexpr const char* scripted_model = R"(
[context]
summarizer = "extract"
[model]
provider = "openai-chat"
name = "scripted"
base_url = "http://model.invalid/v1"
)";

// A [tools.NAME] that takes any arguments, with further `keys`. Its command is never run.
[[nodiscard]] std::string scripted_tool(const std::string& name, const std::string& keys = "");

[[nodiscard]] Definition parse_agent(const std::string& toml);

[[nodiscard]] std::vector<std::string> waiting_calls(const Session& session);

// The directory of this program's simulations. It is removed when the program ends.
[[nodiscard]] std::string simulations_directory();

struct Setting {
  Definition agent;
  bool has_files = false;  // Sessions have a named workspace, and tools write to it.
  bool on_lmdb = false;
  bool thorough = false;  // See Referee.
};

// One at a time can exist, as the clock is the program's.
class Simulation {
 public:
  // A session, wherever it goes.
  struct Life {
    std::string id;
    Machine* home;  // The source, while it is in a bundle.
    Referee referee;
    std::unique_ptr<Process> owner;
    std::unique_ptr<Process> stale_owner;
    bool import_was_tried = false;
  };

  explicit Simulation(Setting setting);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation();

  World world;

  // All that follows is about the chosen session, which at first is the only one.
  [[nodiscard]] std::deque<Life>& lives() { return lives_; }
  void choose(Life& life) { life_ = &life; }

  // People. A mishap may cut any of these short, and a refusal is thrown.
  void resume(Input input = {});  // Begins the session, if the store lacks it.
  void decide(const Event& decision);
  void send(const std::string& message);
  void settle_truthfully(const std::string& call);

  // The process that runs it.
  [[nodiscard]] bool is_running() const { return life_->owner != nullptr; }
  void step();
  void run_until(const std::function<bool()>& reached);
  void run_until_idle();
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
  [[nodiscard]] bool has_bundle() const;
  [[nodiscard]] bool can_reclaim() const { return !life_->import_was_tried; }

  [[nodiscard]] bool exists() const { return stored().seq > 0; }
  [[nodiscard]] const Session& stored() const { return life_->referee.stored(); }
  [[nodiscard]] Session state() const { return current_state(log()); }  // As a person sees it.
  [[nodiscard]] const Referee& referee() const { return life_->referee; }
  [[nodiscard]] Log log() const { return find_session(life_->home->storage(), life_->id); }

 private:
  bool command(Machine& machine, const std::function<void(Host&)>& work);
  void start(const Input& input);
  void end_process();
  void after_step();
  void check_owners() const;
  void check_arrival(Machine& source, const Session& left);
  [[nodiscard]] Machine& abroad();
  [[nodiscard]] std::string bundle() const;

  Setting setting_;
  std::string directory_;
  std::array<Machine, 2> machines_;
  std::deque<Life> lives_;
  Life* life_;
  std::optional<Input> first_input_;
};

}  // namespace perdure::sim
