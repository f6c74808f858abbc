#pragma once

// The processes that a person starts for one session: a command, and a run.

#include <optional>

#include "runtime/host/run.hpp"
#include "world/process.hpp"
#include "world/workspace_files.hpp"

namespace perdure::sim {

class Foreground final : public Process {
 public:
  Foreground(World& world, Machine& machine, std::string session);
  Foreground(const Foreground&) = delete;
  Foreground& operator=(const Foreground&) = delete;
  ~Foreground() override;

  // Returns whether no mishap struck. Any other error is thrown on.
  bool perform(const std::function<void(Host&)>& command);

  // Starts the run of the journal that `open` gives.
  void start(const std::function<Journal()>& open);
  void step();
  void wind_down();
  [[nodiscard]] bool has_ended() const { return !run_; }

  // As the run has it, which may be ahead of the store.
  [[nodiscard]] const Session& session() const { return journal_->session(); }

  // Whether a later owner has committed.
  [[nodiscard]] bool is_succeeded() const;

 protected:
  [[nodiscard]] bool is_command() const override { return !run_; }
  void on_crash() override;

 private:
  void undo_cleanup();
  [[nodiscard]] Observer observer_of(const std::string& id);
  void end_if_over();
  void judge_ending() const;

  std::string session_;
  Host host_;
  std::optional<Journal> journal_;
  std::unique_ptr<Run> run_;
  std::optional<Files> left_at_crash_;  // If there was a workspace.
  std::exception_ptr failure_;
  bool stopped_ = false;
  bool winding_down_ = false;
};

}  // namespace perdure::sim
