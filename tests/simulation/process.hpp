#pragma once

#include <functional>
#include <memory>
#include <optional>
#include <string>

#include "agenda.hpp"
#include "machine.hpp"
#include "referee.hpp"
#include "runtime/host/run.hpp"
#include "seams.hpp"
#include "workspace_files.hpp"

namespace perdure::sim {

// What all processes act on.
struct World {
  Script script;
  Truths truths;
  std::map<std::string, int> acts;  // By tool.
  int commits = 0;
  int mishaps = 0;
};

// One `perdure` process, which is about one session: a command, or a run. The product's code runs
// inside it, and it stands in for the model's server and the tools.
class Process final : Surroundings, Watcher {
 public:
  // Without a referee, what it commits is left for its caller to judge.
  Process(World& world, Machine& machine, std::string session, Referee* referee);
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() override;

  // Returns whether no mishap struck. Any other error is thrown on.
  bool perform(const std::function<void(Host&)>& command);

  // Starts the run of the journal that `open` gives.
  void start(const std::function<Journal()>& open);
  void step();
  void wind_down();
  [[nodiscard]] bool has_ended() const { return !run_; }

  // It loses its lock without knowing, and its calls are killed. It must not take another step
  // until the next owner has committed, and from then on it must achieve nothing.
  void freeze();
  [[nodiscard]] bool is_succeeded() const;

 private:
  class Tools;

  Handle after(Milliseconds delay, std::function<void()> callback) override;
  Handle job(const std::function<void()>& work, std::function<void()> done) override;
  void run_until(const std::function<bool()>& finished) override;
  Handle send(HttpRequest request, std::function<void(HttpResponse)> done,
              HttpClient::OnBytes on_bytes) override;
  std::unique_ptr<ToolRunner> tools() override;

  void cross(Boundary boundary) override;
  void committed(const Write& write) override;
  void posted(const InboxEntry& letter) override;
  void before_removal() override;

  void strike(Boundary boundary, Mishap mishap);
  void as_run(const std::function<void()>& work);
  void judge_ending();
  [[nodiscard]] bool is_failure_untold() const {
    return struck_ != Mishap::none && !failed_job_.expired();
  }
  [[nodiscard]] Answer answer_to(const std::string& request, bool is_summary);

  World* world_;
  Machine* machine_;
  std::string session_;
  Referee* referee_;
  Agenda agenda_;
  Host host_;
  std::optional<Journal> journal_;
  std::unique_ptr<Run> run_;
  std::weak_ptr<void> calls_;       // Alive while any call is under way.
  std::weak_ptr<void> failed_job_;  // Alive until the loop hears of the job that a mishap struck.
  std::optional<Files> left_at_crash_;  // If there was a workspace.
  Mishap struck_ = Mishap::none;
  std::exception_ptr failure_;
  bool stopped_ = false;
  bool stale_ = false;
  bool winding_down_ = false;
};

}  // namespace perdure::sim
