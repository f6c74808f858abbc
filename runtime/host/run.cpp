#include "runtime/host/run.hpp"

#include <algorithm>
#include <filesystem>
#include <iterator>
#include <list>
#include <utility>

#include <fmt/core.h>

#include "checkpoints/workspace/file_recorder.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/host/notes.hpp"
#include "runtime/host/subagents.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/scripts.hpp"
#include "runtime/sessions/takeover.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "tools/sandbox.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr Milliseconds inbox_interval = 200;

// Refuses now what would otherwise fail halfway through the work.
void require_means(const Host& host, const Agent& agent) {
  for (const Tool& tool : agent.tools) {
    require_sandbox(tool);
    if (tool.kind == ToolKind::function && host.functions == nullptr) {
      throw bad_input(
          fmt::format("the tool {} is a function in the program that began this session",
                      tool.name),
          ErrorCode::needs_functions);
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    require_means(host, subagent.definition.agent);
  }
}

ToolSite site_for(const OpenStore& storage, const Journal& journal, const ToolSite* parent) {
  const Session& session = journal.session();
  const Agent& agent = session.config.agent;
  std::error_code unreadable;
  if (!fs::is_directory(session.config.workspace.path, unreadable)) {
    throw bad_input(fmt::format("the workspace {} does not exist", session.config.workspace.path),
                    ErrorCode::missing_workspace, {{"session", journal.id()}});
  }
  ToolSite site{.workspace = session.config.workspace.path,
                .scripts = locate_scripts(agent, scripts_directory(storage, journal.id())),
                .lock_file = call_locks(storage, journal.owner()),
                .store = storage.directory,
                .read_only = original_paths(agent),
                .secrets = secrets_of(agent),
                .servers = agent.servers};
  if (parent != nullptr) {
    site.read_only = parent->read_only;
    // Under names that nothing asks for, so that they are redacted and never handed out.
    for (const auto& [name, value] : parent->secrets) {
      if (std::ranges::count(site.secrets, value, &Secret::value) == 0) {
        site.secrets.push_back({name + " of its parent", value});
      }
    }
  }
  for (const Tool& tool : agent.tools) {
    for (const std::string& name : tool.env) {
      if (secret_value(site.secrets, name).empty()) {
        log_warning(fmt::format("{} is not set, so {} runs without it", name, tool.name));
      }
    }
  }
  return site;
}

// A vocabulary is too large to travel with a session, and the estimate is safe without it.
std::optional<Tiktoken> vocabulary_of(const Agent& agent) {
  if (!agent.model || agent.model->tokenizer.empty()) {
    return std::nullopt;
  }
  if (std::error_code missing; !fs::exists(agent.model->tokenizer, missing)) {
    log_warning(agent.model->tokenizer + " is missing, so tokens are estimated");
    return std::nullopt;
  }
  return Tiktoken(agent.model->tokenizer);
}

std::vector<fs::path> files_of(const Agent& agent) {
  const std::vector<std::string> paths = original_paths(agent);
  return {paths.begin(), paths.end()};
}

// Nothing while one is missing.
std::vector<fs::file_time_type> times_written(const std::vector<fs::path>& files) {
  std::vector<fs::file_time_type> times;
  for (const fs::path& file : files) {
    std::error_code missing;
    times.push_back(fs::last_write_time(file, missing));
    if (missing) {
      return {};
    }
  }
  return times;
}

class LiveRun final : public Run, ToolRunner {
 public:
  LiveRun(Host& host, Journal& journal, RunOptions options, OnStop on_stop)
      : host_(&host),
        journal_(&journal),
        options_(std::move(options)),
        on_stop_(std::move(on_stop)),
        subagents_(
            host, journal, options_,
            options_.record_files ? options_.record_files : [this] { driver_->commit_files(); }),
        edition_(times_written(files_of(session().config.agent))) {
    if (session().lifecycle.run_state.status == Status::running) {
      connect();
    } else {
      journal.commit();
      stop_soon(nullptr);
    }
  }

  void nudge() override {
    if (driver_ && !stopping_) {
      timer_ = host_->loop.after(0, [this] { tick(); });
      subagents_.nudge();
    }
  }

  void wind_down() override {
    winding_down_ = true;
    if (driver_) {
      driver_->wind_down();
      subagents_.wind_down();
      nudge();
    }
  }

  [[nodiscard]] bool has_calls_running() const override { return driver_ && driver_->busy(); }

 private:
  [[nodiscard]] const Session& session() const { return journal_->session(); }

  // With the agent that the session has now.
  void connect() {
    const Agent& agent = session().config.agent;
    require_means(*host_, agent);
    adopt_workspace(*host_->storage, *journal_);
    Toolbox& toolbox = *options_.toolbox;
    ToolSite site = site_for(*host_->storage, *journal_, options_.parent);
    if (host_->guarded_files) {
      std::ranges::move(host_->guarded_files(), std::back_inserter(site.read_only));
    }
    if (site != toolbox.site) {
      toolbox.runner = local_tools(host_->loop, host_->http, site);
      toolbox.site = std::move(site);
    }
    const Secrets& secrets = toolbox.site.secrets;
    models_.clear();
    for (const ModelSettings* settings : chat_models_of(agent)) {
      models_.emplace_back(*settings,
                           connect_model(agent, *settings, secrets, host_->loop, host_->http));
    }
    tiktoken_ = vocabulary_of(agent);
    agent_files_ = files_of(agent);

    World world{.model = [this](const ModelSettings& settings) -> Model& {
                  return *std::ranges::find(models_, settings, &Connection::first)->second;
                },
                .tools = this,
                .now = wall_clock,
                .secrets = secrets,
                .committer = &host_->committer,
                .tiktoken = tiktoken_ ? &*tiktoken_ : nullptr,
                .is_outdated = [this] { return is_outdated(); },
                .loop = &host_->loop};
    if (has_notes_to_read(agent.memory)) {
      world.memory = memory_of(*host_, agent);
      world.memory->secrets = secrets;
    }
    if (session().config.workspace.named) {
      recorder_.emplace(*journal_, host_->storage->directory, secrets);
      world.changed_files = [this] { return recorder_->changes(); };
    } else if (options_.record_files) {
      world.changed_files = [this] { return options_.record_files(), std::nullopt; };
    }
    driver_.emplace(*journal_, std::move(world), options_.observer,
                    [this](const std::exception_ptr& failure) { stop_soon(failure); });
    stopping_ = false;
    nudge();
  }

  void tick() {
    timer_ = host_->loop.after(inbox_interval, [this] { tick(); });
    driver_->advance();
  }

  [[nodiscard]] bool is_outdated() const {
    const auto now = options_.source.agent_file.empty() ? edition_ : times_written(agent_files_);
    return !now.empty() && now != edition_;
  }

  // Not from inside the driver, which this ends.
  void stop_soon(const std::exception_ptr& failure) {
    stopping_ = true;
    timer_ = host_->loop.after(0, [this, failure] { stop(failure); });
  }

  void stop(std::exception_ptr failure) {
    driver_.reset();
    if (!failure && !winding_down_ && session().lifecycle.run_state.status == Status::running) {
      try {
        take_up_changed_file();
        connect();
        return;
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
    }
    std::exchange(on_stop_, {})(failure);
  }

  void take_up_changed_file() {
    const Input& source = options_.source;
    edition_ = times_written(agent_files_);
    try {
      record_input(*journal_, {.agent_file = source.agent_file, .model = source.model});
    } catch (const Error& error) {
      log_warning(fmt::format("the session goes on with the agent that it had: {}", error.what()));
    }
  }

  ToolRunner& runner_of(const Tool& tool) {
    return tool.kind == ToolKind::function ? *host_->functions : *options_.toolbox->runner;
  }

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    if (tool.kind == ToolKind::agent) {
      return subagents_.run(invocation, std::move(done));
    }
    // Local tools redact their own output, as only they know where it was cut.
    return runner_of(tool).run(
        tool, invocation, [this, local = is_local(tool), done](ToolResult result) {
          result.output = local ? std::move(result.output)
                                : redact(options_.toolbox->site.secrets, result.output);
          done(std::move(result));
        });
  }

  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    if (tool.kind == ToolKind::agent) {
      return host_->loop.after(
          0, [done, finding = subagents_.investigate(invocation)] { done(finding); });
    }
    return runner_of(tool).investigate(tool, invocation, [this, done](Finding finding) {
      finding.output = redact(options_.toolbox->site.secrets, finding.output);
      done(std::move(finding));
    });
  }

  Handle list(const McpServer& server, std::function<void(Listing)> done) override {
    return options_.toolbox->runner->list(server, std::move(done));
  }

  using Connection = std::pair<ModelSettings, std::unique_ptr<Model>>;

  Host* host_;
  Journal* journal_;
  RunOptions options_;
  OnStop on_stop_;
  Subagents subagents_;
  std::vector<fs::path> agent_files_;
  std::vector<fs::file_time_type> edition_;  // When they were written, as of their last reading.
  std::vector<Connection> models_;
  std::optional<Tiktoken> tiktoken_;
  std::optional<FileRecorder> recorder_;
  std::optional<Driver> driver_;
  Handle timer_;
  bool stopping_ = false;
  bool winding_down_ = false;
};

}  // namespace

std::unique_ptr<Run> start_run(Host& host, Journal& journal, RunOptions options,
                               Run::OnStop on_stop) {
  return std::make_unique<LiveRun>(host, journal, std::move(options), std::move(on_stop));
}

}  // namespace perdure
