#include "runtime/host/run.hpp"

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/workspace/copy.hpp"
#include "checkpoints/workspace/file_recorder.hpp"
#include "runtime/host/agents_md.hpp"
#include "runtime/host/kept_tools.hpp"
#include "runtime/host/notes.hpp"
#include "runtime/host/place.hpp"
#include "runtime/host/subagents.hpp"
#include "runtime/host/written_files.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/move_marks.hpp"
#include "runtime/sessions/scripts.hpp"
#include "runtime/sessions/workspace.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"
#include "tools/mcp/login.hpp"
#include "tools/workspace.hpp"

namespace perdure {
namespace {

constexpr Milliseconds grace_period = 3000;

namespace fs = std::filesystem;

// A run looks this often for what other processes have posted. In a crowd each looks less often, so
// that all together take about a thousand looks a second. A lease has to be watched closely anyway.
Milliseconds inbox_interval(const Host& host) {
  constexpr Milliseconds shortest = 200;
  constexpr Milliseconds longest = 2000;
  return host.storage->store->is_shared()
             ? shortest
             : std::clamp(static_cast<Milliseconds>(host.runs), shortest, longest);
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

// A program can, whatever effect its tool declares.
bool can_write(const Agent& agent, const Tool& tool) {
  const McpServer* server = tool.kind == ToolKind::mcp ? find_server(agent, tool.server) : nullptr;
  return tool.kind == ToolKind::command || (server != nullptr && server->url.empty()) ||
         (tool.kind == ToolKind::workspace &&
          !is_among(tool.name, {"read_file", "list_files", "search_files"}));
}

// The variables that a tool has in its environment or its requests.
std::vector<std::string> given_to(const Agent& agent, const Tool& tool) {
  const McpServer* server = tool.kind == ToolKind::mcp ? find_server(agent, tool.server) : nullptr;
  return server != nullptr ? server->secrets : tool.env;
}

// The result of a call that cannot begin now. One whose copy took long begins anew, with all of its
// time.
std::optional<ToolResult> after_copying(const std::exception_ptr& failure, const Tool& tool,
                                        const Invocation& invocation) {
  using enum ToolResult::Ending;
  try {
    if (failure) {
      std::rethrow_exception(failure);
    }
  } catch (const Shortage& error) {
    return ToolResult{postponed, error.what()};
  } catch (const std::exception& error) {
    return ToolResult{unsent, error.what()};
  }
  if (invocation.deadline > 0 && invocation.deadline - wall_clock() < tool.timeout * 9 / 10) {
    return ToolResult{postponed, "its workspace was being copied"};
  }
  return std::nullopt;
}

class LiveRun final : public Run, ToolRunner {
 public:
  LiveRun(Host& host, Journal& journal, RunOptions options, OnStop on_stop)
      : host_(&host),
        journal_(&journal),
        options_(with_kept_tools(host, journal.id(), std::move(options))),
        on_stop_(std::move(on_stop)),
        subagents_(host, journal, options_, root_files(), root_signals()),
        edition_(times_written(files_of(agent()))) {
    if (is_running()) {
      connect();
    }
    timer_ = host.loop.after(0, [this] { guarded([this] { prepare(); }); });
    ++host.runs;
  }
  LiveRun(const LiveRun&) = delete;
  LiveRun& operator=(const LiveRun&) = delete;
  ~LiveRun() override { --host_->runs; }

  [[nodiscard]] const Secrets& secrets() const override { return site_.secrets; }

  void nudge() override {
    if (driver_ && !stopping_) {
      timer_ = host_->loop.after(0, [this] { tick(); });
      subagents_.nudge();
    }
  }

  bool tell(Proposal proposal) override {
    const bool listens = driver_ && !stopping_;
    if (listens) {
      driver_->tell(std::move(proposal));
    }
    return listens;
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
  [[nodiscard]] bool is_stopping() const override {
    return !preparing_ && !is_running() && !(driver_ && driver_->is_asleep());
  }

 private:
  [[nodiscard]] const Session& session() const { return journal_->session(); }
  [[nodiscard]] const Agent& agent() const { return session().config.agent; }
  [[nodiscard]] bool is_running() const {
    return session().lifecycle.run_state.status == Status::running;
  }

  // What this session's subagents call. It is empty if there will be no files to keep.
  CommitFiles root_files() {
    if (options_.parent != nullptr) {
      return options_.record_files;
    }
    if (!session().config.workspace.named && !is_kept_apart(session())) {
      return {};
    }
    return [this](std::function<void()> done) { return driver_->commit_files(std::move(done)); };
  }

  SignalSource root_signals() {
    if (options_.parent != nullptr) {
      return options_.root_signals;
    }
    return [this](const SignalWanted& wanted) { return driver_->offer_signal(wanted); };
  }

  void guarded(const std::function<void()>& work) {
    try {
      work();
    } catch (const std::exception&) {
      stop_soon(std::current_exception());
    }
  }

  // With the agent that the session has now. What takes the disk is left to prepare().
  void connect() {
    require_tools(*host_, agent());
    // Only a fleet, which is also what asks for `on_stored`, can have a program attached.
    if (agent().is_program && !options_.on_stored) {
      throw bad_input(fmt::format("the program {} makes this session's calls", agent().name),
                      ErrorCode::needs_functions, {{"session", journal_->id()}});
    }
    site_ = site_for(*host_, *journal_, options_.parent);
    models_.clear();
    for (const ModelSettings* settings : chat_models_of(agent())) {
      models_.emplace_back(*settings, connect_model(agent(), *settings, site_.secrets, host_->loop,
                                                    host_->http, &host_->backoffs));
    }
    agent_files_ = files_of(agent());
  }

  [[nodiscard]] ToolSite site_in_workspace() const {
    ToolSite site = site_;
    site.workspace = session().config.workspace.path;
    if (options_.parent == nullptr) {
      site.source = session().config.workspace.source;
    }
    return site;
  }

  struct Prepared {
    std::string scripts;
    bool is_leaving = false;  // A move's request came with the input, so no driver will report it.
  };

  // Readies the vocabulary, the workspace and the scripts. If that fails, the input is not stored.
  void prepare() {
    if (!is_running()) {
      store_input();
      return;
    }
    preparing_ = true;
    timer_ = host_->pool.run_borrowing(
        [this](const std::stop_token& stop) {
          hide_logins();
          tiktoken_ = vocabulary_of(*host_, agent());
          adopt_workspace(*host_->storage, *journal_, stop);
          note_agents_md(*journal_, site_in_workspace());
          return Prepared{
              locate_scripts(agent(), scripts_directory(*host_->storage, journal_->id())),
              is_leaving(journal_->store(), journal_->id(), session().lifecycle)};
        },
        [this](std::future<Prepared> outcome) {
          preparing_ = false;
          guarded([&] {
            Prepared prepared = outcome.get();
            winding_down_ = winding_down_ || prepared.is_leaving;
            site_.scripts = std::move(prepared.scripts);
            site_ = site_in_workspace();
            store_input();
          });
        });
  }

  // Unless someone waits for it or the session may wait for a place, the input goes with the
  // driver's first commit.
  void store_input() {
    if (!journal_->has_changes() || (is_running() && !options_.on_stored && !place_.is_needed())) {
      begin();
      return;
    }
    timer_ = host_->committer.commit(*journal_, [this](const std::exception_ptr& failure) {
      if (failure) {
        stop_soon(failure);
      } else {
        guarded([this] { begin(); });
      }
    });
  }

  void begin() {
    if (options_.on_stored) {
      std::exchange(options_.on_stored, {})();
    }
    if (is_running()) {
      drive();
    } else {
      stop_soon(nullptr);
    }
  }

  void drive() {
    Toolbox& toolbox = *options_.toolbox;
    if (site_ != toolbox.site) {
      toolbox.runner = local_tools(host_->loop, host_->pool, host_->http, site_);
      toolbox.site = site_;
    }
    driver_.emplace(*journal_, world(), host_->drafts.keep(*journal_, observer()),
                    [this](const std::exception_ptr& failure) { stop_soon(failure); });
    stopping_ = false;
    if (winding_down_) {
      driver_->wind_down();
    }
    tick();
  }

  Observer observer() {
    Observer observer = options_.observer;
    observer.on_entry = [this](const Session& now, const Entry& entry) {
      options_.observer.on_entry(now, entry);
      if (std::holds_alternative<MoveAsked>(entry.event)) {
        wind_down();
      }
    };
    return observer;
  }

  World world() {
    World world{.loop = &host_->loop,
                .pool = &host_->pool,
                .store_pool = &host_->store_pool,
                .committer = &host_->committer,
                .model = [this](const ModelSettings& settings) -> Model& {
                  return *std::ranges::find(models_, settings, &Connection::first)->second;
                },
                .tools = this,
                .secrets = site_.secrets,
                .tiktoken = tiktoken_,
                .is_outdated = [this] { return is_outdated(); },
                .root_signals = options_.root_signals,
                .stays_asleep = !options_.is_woken_by_workers && options_.parent == nullptr &&
                                !agent().is_program,
                .may_wake = [this] { return place_.is_held() || !place_.is_needed(); }};
    if (has_notes_to_read(agent().memory) || agent().embedding_model) {
      world.memory = memory_of(*host_, agent());
      world.memory->secrets = site_.secrets;
    }
    if (session().config.workspace.named) {
      recorder_.emplace(*journal_, host_->storage->directory, site_.secrets);
      // A local server can write at any time.
      const bool has_server = std::ranges::count(agent().servers, "", &McpServer::url) > 0;
      world.changed_files = [this, has_server](const std::stop_token& stop) {
        const std::optional<WrittenFiles::Known> known = written_.take();
        if (!known || has_server) {
          return recorder_->changes(stop);
        }
        return known->has_commands ? recorder_->changes_after_commands(known->paths, stop)
                                   : recorder_->changes_at(known->paths, stop);
      };
    } else {
      world.commit_root_files = options_.record_files;
    }
    return world;
  }

  void tick() {
    timer_ = host_->loop.after(inbox_interval(*host_), [this] { tick(); });
    if (winding_down_ || place_.may_go_on(driver_->is_asleep())) {
      driver_->advance();
    }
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

  // A session that is still running has stopped for its changed agent file.
  void stop(const std::exception_ptr& failure) {
    driver_.reset();
    if (recorder_ && recorder_->is_large()) {
      timer_ = host_->pool.run_borrowing([this] { recorder_.reset(); },
                                         [this, failure](std::future<void>) { stop(failure); });
      return;
    }
    if (!failure && !is_running() && std::ranges::any_of(session().calls.open, is_elicited)) {
      keep_tools(*host_, *journal_, options_.toolbox);
    }
    if (!failure && winding_down_ && is_running() &&
        session().lifecycle.if_abandoned == StopCause::none) {
      journal_->record(Released{}, wall_clock());
      timer_ = host_->committer.commit(
          *journal_, [this](const std::exception_ptr& unstored) { stop_soon(unstored); });
      return;
    }
    if (failure || winding_down_ || !is_running()) {
      std::exchange(on_stop_, {})(failure);
      return;
    }
    preparing_ = true;
    timer_ = host_->pool.run_borrowing([this] { take_up_changed_file(); },
                                       [this](std::future<void> taken) {
                                         preparing_ = false;
                                         guarded([&] {
                                           taken.get();
                                           connect();
                                           prepare();
                                         });
                                       });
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

  [[nodiscard]] bool lacks_copy() const { return !site_.source.empty() && !has_copy_; }

  // Takes the step once the session has its copy of the workspace, or has failed to get it.
  Handle with_copy(bool is_needed, const std::function<Handle(const std::exception_ptr&)>& step) {
    if (!is_needed || !lacks_copy()) {
      return step(nullptr);
    }
    auto pending = std::make_shared<Handle>();
    *pending = host_->pool.run(
        [site = site_](const std::stop_token& stop) {
          if (identity_of(site.workspace) == 0) {
            copy_workspace(site.source, site.workspace, site.store, stop);
          }
        },
        [this, step, next = pending.get()](std::future<void> copied) {
          std::exception_ptr failure;
          try {
            copied.get();
            has_copy_ = true;
          } catch (const std::exception&) {
            failure = std::current_exception();
          }
          *next = step(failure);
        });
    return pending;
  }

  ToolRunner& runner_of(const Tool& tool) {
    return tool.kind == ToolKind::function ? *host_->functions : *options_.toolbox->runner;
  }

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    if (tool.kind != ToolKind::workspace || can_write(agent(), tool)) {
      written_.note_start();
      const bool is_command = tool.kind == ToolKind::command ||
                              (tool.kind == ToolKind::workspace && tool.name == "shell");
      done = [this, is_command, then = std::move(done)](ToolResult result) {
        written_.note_end(result.written, is_command);
        then(std::move(result));
      };
    }
    if (tool.kind == ToolKind::agent) {
      return subagents_.run(invocation, std::move(done));
    }
    if (!lacks_copy() || !may_read_source(tool)) {
      return run_in_copy(tool, invocation, done);
    }
    auto pending = std::make_shared<Handle>();
    *pending = run_here(tool, invocation, [=, this, next = pending.get()](ToolResult result) {
      if (result.ending == ToolResult::Ending::unsent) {
        *next = run_in_copy(tool, invocation, done);
      } else {
        done(std::move(result));
      }
    });
    return pending;
  }

  Handle run_in_copy(const Tool& tool, const Invocation& invocation,
                     const std::function<void(ToolResult)>& done) {
    const bool copies = can_write(agent(), tool) && lacks_copy();
    return with_copy(copies, [=, this](const std::exception_ptr& failure) {
      if (const auto result = copies ? after_copying(failure, tool, invocation) : std::nullopt) {
        return host_->loop.after(0, [done, result] { done(*result); });
      }
      return run_here(tool, invocation, done);
    });
  }

  // Local tools redact their own output, as only they know where it was cut.
  Handle run_here(const Tool& tool, const Invocation& invocation,
                  const std::function<void(ToolResult)>& done) {
    return runner_of(tool).run(
        tool, invocation,
        [this, local = is_local(tool), given = given_to(agent(), tool), done](ToolResult result) {
          result.output =
              redact_given(site_.secrets, given,
                           local ? std::move(result.output) : redact(site_.secrets, result.output));
          done(std::move(result));
        });
  }

  // Without a copy, a check or a server fails for want of its directory.
  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    written_.note_start();
    done = [this, then = std::move(done)](Finding finding) {
      written_.note_end(std::nullopt, false);
      then(std::move(finding));
    };
    if (tool.kind == ToolKind::agent) {
      return subagents_.investigate(invocation, std::move(done));
    }
    return with_copy(!tool.check.words.empty(), [=, this](const std::exception_ptr&) {
      return runner_of(tool).investigate(
          tool, invocation, [this, given = given_to(agent(), tool), done](Finding finding) {
            finding.output =
                redact_given(site_.secrets, given, redact(site_.secrets, finding.output));
            done(std::move(finding));
          });
    });
  }

  Handle review(const Tool& tool, const Invocation& invocation,
                const std::function<void(std::string)>& done) override {
    return runner_of(tool).review(tool, invocation, [this, done](const std::string& objection) {
      done(redact(site_.secrets, objection));
    });
  }

  Handle list(const McpServer& server, std::function<void(Listing)> done) override {
    return with_copy(server.url.empty(), [=, this](const std::exception_ptr&) {
      return options_.toolbox->runner->list(server, done);
    });
  }

  using Connection = std::pair<ModelSettings, std::unique_ptr<Model>>;

  Host* host_;
  Journal* journal_;
  RunOptions options_;
  OnStop on_stop_;
  Subagents subagents_;
  std::vector<fs::path> agent_files_;
  std::vector<fs::file_time_type> edition_;  // When they were written, as of their last reading.
  ToolSite site_;
  std::vector<Connection> models_;
  const Tiktoken* tiktoken_ = nullptr;
  WrittenFiles written_;
  std::optional<FileRecorder> recorder_;
  std::optional<Driver> driver_;
  Place place_{*host_, *journal_, [this](const std::exception_ptr& failure) {
                 if (failure) {
                   stop_soon(failure);
                 } else {
                   nudge();
                 }
               }};
  Handle timer_;            // The next tick, or a step before or after the driver.
  bool preparing_ = false;  // A job that readies its agent or its workspace may record.
  bool has_copy_ = false;
  bool stopping_ = false;
  bool winding_down_ = false;
};

// One session on a loop of its own, until it stops or a signal comes.

// Asio forgets a signal that it has caught and not yet delivered, which takes it three rounds. One
// that comes later waits for the default action.
void stop_catching(EventLoop& loop, Handle catching) {
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_BLOCK, &all, &before);
  for (int round = 0; round < 3; ++round) {
    await<bool>(loop, [&](const auto& done) { return loop.after(0, [done] { done(true); }); });
  }
  catching.reset();
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
}

}  // namespace

std::unique_ptr<Run> start_run(Host& host, Journal& journal, RunOptions options,
                               Run::OnStop on_stop) {
  return std::make_unique<LiveRun>(host, journal, std::move(options), std::move(on_stop));
}

std::optional<int> drive(Host& host, Journal& journal, RunOptions options) {
  bool over = false;
  std::unique_ptr<Run> run =
      start_run(host, journal, std::move(options), [&](const std::exception_ptr& failure) {
        over = true;
        if (failure) {
          std::rethrow_exception(failure);
        }
      });
  std::optional<int> caught;
  Handle grace;
  Handle signals = host.loop.on_signals({SIGINT, SIGTERM, SIGHUP}, [&](int signal) {
    over = over || caught.has_value();
    caught = signal;
    if (!run) {
      return;
    }
    run->wind_down();
    if (run->has_calls_running() && !over) {
      log_warning(
          "a call has three seconds to finish; a second signal leaves its outcome in doubt");
    }
    grace = host.loop.after(grace_period, [&] { over = true; });
  });
  host.loop.run_until([&] { return over; });
  run.reset();
  stop_catching(host.loop, std::move(signals));
  if (const Status left = status_of(journal.session());
      !caught && (left == Status::running || left == Status::sleeping)) {
    throw Error(Error::Kind::owned,
                fmt::format("session {} has stopped here, as it is being moved", journal.id()));
  }
  return caught;
}

}  // namespace perdure
