#pragma once

#include <algorithm>
#include <fstream>

#include "runtime/host/local_tools.hpp"
#include "support/hash.hpp"
#include "support/os/files.hpp"
#include "testing.hpp"
#include "tools/builtin/builtin.hpp"

namespace perdure {

// Real tools in a scratch folder, where the agent's files and the store lie inside the workspace.
struct ToolBench {
  Scratch scratch;
  std::filesystem::path workspace = scratch.path() / "work";
  ToolSite site{.workspace = workspace,
                .scripts = workspace / "agent",
                .lock_file = scratch.path() / "locks",
                .store = workspace / "store",
                .read_only = {workspace / "agent/agent.toml"},
                .secrets = {{.name = "TOKEN", .value = "hunter2-hunter2"},
                            {.name = "MODEL_KEY", .value = "sk-for-the-model"}}};
  Invocation invocation{
      .session = "s1", .call = random_name(20), .arguments = "{}", .started_at = wall_clock()};
  EventLoop loop;
  Pool pool{loop, 2};
  HttpClient http{loop};

  ToolBench() { std::filesystem::create_directory(workspace); }

  void put(const std::string& name, const std::string& content) const {
    std::filesystem::create_directories((workspace / name).parent_path());
    std::ofstream(workspace / name) << content;
  }

  [[nodiscard]] std::string get(const std::string& name) const {
    return read_file(workspace / name, SIZE_MAX);
  }

  ToolResult run(const Tool& tool) { return await(&ToolRunner::run, tool); }

  Finding investigate(const Tool& tool) { return await(&ToolRunner::investigate, tool); }

  ToolResult builtin(const std::string& name, const std::string& arguments) {
    invocation.arguments = arguments;
    return run(*std::ranges::find(builtin_tools(), name, &Tool::name));
  }

  // Drops the handle inside the callback, as the driver may.
  template <class Outcome>
  Outcome await(Handle (ToolRunner::*start)(const Tool&, const Invocation&,
                                            std::function<void(Outcome)>),
                const Tool& tool) {
    const std::unique_ptr<ToolRunner> runner = local_tools(loop, pool, http, site);
    Outcome outcome;
    Handle handle = (*runner.*start)(tool, invocation, [&](Outcome given) {
      handle.reset();
      outcome = std::move(given);
    });
    loop.run_until([&] { return !handle; });
    return outcome;
  }
};

}  // namespace perdure
