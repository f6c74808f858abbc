#pragma once

// How the world behaves in a simulation. A story sets the parts that it is about; a schedule fills
// them all with dice.

#include <cstddef>
#include <deque>
#include <functional>
#include <string_view>

#include "state/session.hpp"
#include "tools/tool_runner.hpp"

namespace perdure::sim {

// Every simulation has this variable set.
inline constexpr const char* secret_name = "SIMULATED_SECRET";
inline constexpr const char* secret = "hunter2-0451";

// A chat client brings this tool, and runs it itself.
inline constexpr const char* client_tool = "send_gift";

enum class Boundary { before_commit, after_commit, before_effect, after_effect };

enum class Mishap {
  none,
  crash,
  failure,  // Of a commit. After it, the store has what the process is told that it lacks.
};

// What the model's server does with one request.
struct Answer {
  enum class Trouble { none, unreachable, overloaded, refusal, overflow, cut };
  ModelReplied reply;
  Trouble trouble = Trouble::none;
  std::size_t cut_at = 0;  // In hundredths of the reply.
  bool reports_usage = true;
};

// What one run of a tool does to the world, and what the runtime gets to hear.
struct Attempt {
  bool acts = true;
  ToolResult result{.output = "ok"};
};

// The two ways in which an MCP server makes a call wait. Any answer fits this form.
[[nodiscard]] inline Attempt asking() {
  return {.acts = false,
          .result = {.ending = ToolResult::Ending::asked,
                     .question = {.request = R"({"requestedSchema": {"properties": {"a": {}}}})",
                                  .continuation = "{}"}}};
}

[[nodiscard]] inline Attempt lacking_login() {
  return {.acts = false, .result = {.ending = ToolResult::Ending::needs_login}};
}

struct Script {
  // The functions improvise once the queues are empty.
  std::deque<Answer> answers;
  std::function<Answer(const Session& stored)> answer = [](const Session&) {
    return Answer{{.text = "Done."}};
  };
  std::function<Answer(std::string_view request)> summary = [](std::string_view) {
    return Answer{.trouble = Answer::Trouble::refusal};
  };
  std::deque<Attempt> attempts;
  std::function<Attempt()> attempt = [] { return Attempt(); };

  std::function<bool()> check_can_tell = [] { return true; };  // If it can, it tells the truth.
  std::function<Mishap(Boundary)> mishap_at = [](Boundary) { return Mishap::none; };
  std::function<Milliseconds()> latency = [] { return 1; };  // Of a model or a tool.
  // Before a job of a pool, such as a commit, is done, and again before the loop hears of it.
  std::function<Milliseconds()> job_latency = [] { return 0; };
};

[[nodiscard]] inline ProposedCall call_of(const std::string& tool,
                                          const std::string& arguments = "{}") {
  return {.tool = tool, .arguments = arguments};
}

}  // namespace perdure::sim
