#pragma once

// One session on the real operations, Driver, Journal and LMDB store, in a scripted world. Nothing
// sleeps: the test says what happens next. A Referee checks the runtime's promises throughout.

#include <cstddef>
#include <deque>
#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "referee.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/operations/starting.hpp"
#include "testing.hpp"

namespace perdure {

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

[[nodiscard]] ProposedCall call_of(const std::string& tool, const std::string& arguments = "{}");

enum class Boundary { before_commit, after_commit, before_effect, after_effect };

enum class Mishap {
  none,
  crash,
  full_disk,  // For before_commit.
};

// What one run of a tool does to the world, and what the runtime gets to hear.
struct Attempt {
  bool acts = true;
  ToolResult result{.output = "ok"};
};

class Simulation : private Model, private ToolRunner {
 public:
  explicit Simulation(const std::string& agent_toml);
  Simulation(const Simulation&) = delete;
  Simulation& operator=(const Simulation&) = delete;
  ~Simulation() override;

  // The script. The model improvises when it has no reply left.
  void will_call(std::vector<ProposedCall> calls);
  std::deque<ModelOutcome> replies;
  std::function<ModelOutcome(const ModelRequest&)> improvise;
  std::deque<Attempt> attempts;
  std::function<Attempt()> improvise_attempt;
  std::function<bool()> check_can_tell;  // If it can, it tells the truth.
  std::function<Mishap(Boundary)> mishap_at;

  // People. The first two start a process in place of any other, which begins the session if the
  // store lacks it. A refused decision throws.
  void say(const std::string& message);
  void resume(Input input = {});
  void decide(const Event& decision);
  void settle_truthfully(const std::string& call);
  [[nodiscard]] std::string write_agent_file(const std::string& toml) const;

  // The world. A call takes two moves: one to act, and one to report.
  [[nodiscard]] std::size_t pending();
  void move(std::size_t index = 0);
  void poll_inbox();
  void wind_down();
  void run_until_tool_acts();
  void run_until_idle();
  void crash();  // Drops all that is not committed, ends what runs, and reopens the store.

  [[nodiscard]] bool exists() const { return referee_.stored().seq > 0; }
  [[nodiscard]] Session state() const;  // As a person would be shown it.
  [[nodiscard]] Status status() const { return state().standing.status; }
  [[nodiscard]] std::vector<std::string> waiting_calls() const;
  [[nodiscard]] std::vector<Outcome> outcomes() const;
  [[nodiscard]] int times_acted(const std::string& tool) const;
  [[nodiscard]] const Referee& referee() const { return referee_; }
  [[nodiscard]] const Place& place() const { return place_; }
  [[nodiscard]] Log log() const;
  [[nodiscard]] int commits() const { return commits_; }
  [[nodiscard]] int mishaps() const { return mishaps_; }

 private:
  class WatchedStore;
  using Moves = std::deque<std::function<void()>>;

  Handle ask(ModelRequest request, ModelCallbacks callbacks) override;
  Handle find_window(std::function<void(WindowOutcome)> done) override;
  Handle count_tokens(const std::string& text,
                      std::function<void(std::optional<std::size_t>)> done) override;
  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override;
  Handle list(const McpServer&, std::function<void(Listing)>) override { return {}; }
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override;

  Handle schedule(Moves moves);
  Handle schedule_call(Moves moves);
  void cross(Boundary boundary);
  void in_process(const std::function<void()>& work);
  void end_process();

  Scratch scratch_;
  std::string agent_file_;
  Place place_;
  Referee referee_;
  std::optional<Input> first_input_;
  std::optional<Journal> journal_;
  std::optional<Driver> driver_;
  std::vector<std::weak_ptr<Moves>> pending_;
  std::weak_ptr<void> calls_;         // Alive while any call is under way.
  std::map<std::string, int> acted_;  // By tool.
  Milliseconds now_ = 0;
  int acts_ = 0;
  int commits_ = 0;
  int mishaps_ = 0;
  bool doomed_ = false;  // A mishap is on its way out of the runtime.
  bool winding_down_ = false;
  bool probing_ = false;
};

}  // namespace perdure
