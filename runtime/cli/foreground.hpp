#pragma once

// Runs a session in this process, for `run`, `resume` and `chat`, on the thread that calls it.

#include <memory>
#include <optional>
#include <string>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/steering.hpp"
#include "runtime/service/updates.hpp"

namespace perdure {

// The options and the store outlive it. Its MCP servers keep going from one run to the next.
class Foreground {
 public:
  Foreground(const Options& options, const OpenStore& storage)
      : options_(&options), host_(storage) {}

  // Shows progress, asks a person at a terminal, reports the end, and returns the exit status.
  int run_to_a_stop(Journal first);

  // One that came during the last run, even if too late to cut it short.
  [[nodiscard]] std::optional<int> signal() const { return signal_; }

 private:
  const Options* options_;
  Host host_;
  std::shared_ptr<Toolbox> toolbox_ = std::make_shared<Toolbox>();
  std::optional<int> signal_;
};

// Shows a run on standard error, if that is a terminal: text as it streams, each call, and the
// plan. It outlives its observer.
class Progress {
 public:
  explicit Progress(std::string id) : id_(std::move(id)) {}

  [[nodiscard]] Observer observer();
  [[nodiscard]] bool has_shown_reply() const { return has_shown_reply_; }
  void end_line();

 private:
  void show(const update::Start& start);
  void show(const update::Text& text);
  void show(const update::TextReset& reset);
  void show(const update::ReplyEnd& end);
  void show(const update::CallStart& start);
  void show(const update::CallEnd& end);
  void show(const update::StepChange& step);
  void show(const update::ModelChange& change);
  void show(const auto&) {}  // The report at the end of the run tells the rest.
  void line(const std::string& text, Style style);

  std::string id_;
  bool mid_line_ = false;
  bool has_shown_reply_ = false;
};

}  // namespace perdure
