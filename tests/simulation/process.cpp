#include "process.hpp"

#include <array>
#include <filesystem>
#include <utility>

#include "checkpoints/packing.hpp"
#include "chronicle.hpp"
#include "model_server.hpp"
#include "support/hash.hpp"

namespace perdure::sim {
namespace {

// Not an Error, so that the runtime can no more handle it than a SIGKILL.
struct Crash : std::exception {};

template <class T, class Improvise>
T next_of(std::deque<T>& queue, const Improvise& improvise) {
  if (queue.empty()) {
    return improvise();
  }
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

void count_trouble(const Attempt& attempt) {
  using enum ToolResult::Ending;
  if (attempt.result.ending == lost) {
    happened(attempt.acts ? "tool timed out after acting" : "tool timed out before acting");
  } else if (attempt.result.ending != succeeded) {
    happened(attempt.result.ending == failed ? "tool failed" : "tool never began");
  }
}

bool is_kind(const std::exception_ptr& failure, Error::Kind kind) {
  try {
    std::rethrow_exception(failure);
  } catch (const Error& error) {
    return error.kind() == kind;
  } catch (const std::exception&) {
    return false;
  }
}

}  // namespace

// A call takes two moves: one to act, and one to report.
class Process::Tools final : public ToolRunner {
 public:
  explicit Tools(Process& process) : process_(&process), world_(process.world_) {}

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    const std::string& call = invocation.call;
    trace("  start", call);
    require(!process_->stale_, "4. a stale owner starts no call", call);
    if (tool.effect == Effect::none && process_->is_failure_untold()) {
      return process_->after(0, [] {});  // It began beside its commit, and does not end in time.
    }
    require(process_->struck_ == Mishap::none, "1. no call starts after a failed commit", call);
    Referee& referee = *process_->referee_;
    referee.calls.started(referee.stored(), tool, invocation, !process_->calls_.expired());
    const auto result = std::make_shared<ToolResult>();
    return under_way({{world_->script.latency(), [=, this] { *result = attempt(tool, call); }},
                      {world_->script.latency(), [result, done] { done(*result); }}});
  }

  Handle investigate(const Tool& tool, const Invocation& invocation,
                     std::function<void(Finding)> done) override {
    const auto find = [this, done, call = invocation.call, checks = !tool.check.words.empty()] {
      done(checks ? check(call) : Finding());
    };
    return under_way({{world_->script.latency(), find}});
  }

  Handle list(const McpServer&, std::function<void(Listing)>) override {
    broken("a simulated agent has no MCP server");
  }

 private:
  Handle under_way(std::deque<Agenda::Move> moves) {
    std::weak_ptr<void>& calls = process_->calls_;
    const Handle any = calls.expired() ? std::make_shared<int>() : calls.lock();
    calls = any;
    return std::make_shared<std::pair<Handle, Handle>>(any,
                                                       process_->agenda_.add(std::move(moves)));
  }

  ToolResult attempt(const Tool& tool, const std::string& call) {
    if (process_->stale_) {
      return {ToolResult::Ending::lost};
    }
    process_->cross(Boundary::before_effect);
    Attempt chosen = next_of(world_->script.attempts, world_->script.attempt);
    count_trouble(chosen);
    if (chosen.acts) {
      act(tool, call);
    }
    world_->truths[call].output = chosen.result.output;
    process_->cross(Boundary::after_effect);
    return std::move(chosen.result);
  }

  void act(const Tool& tool, const std::string& call) {
    trace("  act", call);
    const int acts = ++world_->acts[tool.name];
    process_->referee_->calls.acted(tool, call);
    const WorkspaceSet& workspace = process_->referee_->stored().config.workspace;
    if (!workspace.named || tool.effect == Effect::none) {
      return;
    }
    if (acts % 4 == 0) {
      std::filesystem::remove(workspace.path + "/" + tool.name);
    } else {
      write_files(workspace.path, {{tool.name, call}, {secret_file, secret}});
    }
  }

  Finding check(const std::string& call) {
    process_->cross(Boundary::before_effect);
    if (process_->stale_ || !world_->script.check_can_tell()) {
      happened("check could not tell", call);
      return {};
    }
    Truth& truth = world_->truths[call];
    if (truth.acts == 0) {
      return {Finding::Verdict::not_happened};
    }
    truth.output = "found";
    return {Finding::Verdict::happened, *truth.output};
  }

  Process* process_;
  World* world_;
};

Process::Process(World& world, Machine& machine, std::string session, Referee* referee)
    : world_(&world),
      machine_(&machine),
      session_(std::move(session)),
      referee_(referee),
      host_(machine.storage()) {}

Process::~Process() = default;

bool Process::perform(const std::function<void(Host&)>& command) {
  seams.process = this;
  machine_->watch(this);
  try {
    command(host_);
    require(struck_ != Mishap::crash, "the runtime does not outlive a crash");
    require(struck_ == Mishap::none || run_, "a command reports a failed commit");
  } catch (const std::exception&) {
    if (struck_ == Mishap::none) {
      throw;
    }
    failure_ = std::current_exception();
    stopped_ = true;
  }
  // On its way out the exception ran destructors, which a real crash would not have.
  if (left_at_crash_) {
    std::filesystem::remove_all(machine_->workspace_of(session_));
    write_files(machine_->workspace_of(session_), *left_at_crash_);
  }
  return struck_ == Mishap::none;
}

// The run.

void Process::start(const std::function<Journal()>& open) {
  Observer observer{.on_entry = [this](const Session&, const Entry& entry) {
    require(entry.seq <= referee_->stored().seq, "an observer hears only of what is durable");
  }};
  as_run([&] {
    journal_.emplace(open());
    run_ = start_run(host_, *journal_, {.observer = std::move(observer)},
                     [this](const std::exception_ptr& failure) {
                       stopped_ = true;
                       failure_ = failure;
                     });
  });
}

void Process::step() {
  count_one("step");
  as_run([this] { agenda_.step(); });
}

void Process::wind_down() {
  happened("wind-down", session_);
  winding_down_ = true;
  as_run([this] { run_->wind_down(); });
}

void Process::freeze() {
  happened("owner frozen", session_);
  stale_ = true;
  Machine::revoke(journal_->owner());
}

bool Process::is_succeeded() const {
  const std::optional<Head> head = machine_->store().head(session_);
  return head && head->epoch > journal_->owner().epoch;
}

void Process::as_run(const std::function<void()>& work) {
  perform([&](Host&) { work(); });
  if (stopped_) {
    judge_ending();
    run_.reset();
    journal_.reset();
  }
}

void Process::judge_ending() {
  if (struck_ != Mishap::none) {
    require(failure_ != nullptr, "a run reports a failed commit");
  } else if (stale_) {
    if (failure_ && is_kind(failure_, Error::Kind::owned)) {
      happened("stale owner refused", session_);
    }
  } else {
    require(!failure_, "a run fails only for a cause", failure_ ? message_of(failure_) : "");
    require(winding_down_ || referee_->stored().lifecycle.run_state.status != Status::running,
            "a session with nothing to wait for has stopped, and says why");
  }
}

// Its surroundings.

Handle Process::after(Milliseconds delay, std::function<void()> callback) {
  return agenda_.add({{delay, std::move(callback)}});
}

// The job is done at once, and the loop hears of it in a later round.
Handle Process::job(const std::function<void()>& work, std::function<void()> done) {
  const bool was_sound = struck_ == Mishap::none;
  work();
  auto untold = std::make_shared<int>();
  if (was_sound && struck_ != Mishap::none) {
    failed_job_ = untold;
  }
  return after(0, [untold = std::move(untold), done = std::move(done)]() mutable {
    untold.reset();
    done();
  });
}

void Process::run_until(const std::function<bool()>& finished) {
  while (!finished()) {
    agenda_.step();
  }
}

std::unique_ptr<ToolRunner> Process::tools() { return std::make_unique<Tools>(*this); }

Handle Process::send(HttpRequest request, std::function<void(HttpResponse)> done,
                     HttpClient::OnBytes on_bytes) {
  if (is_failure_untold()) {
    return after(0, [] {});  // It went out beside its commit, and no answer comes in time.
  }
  require(struck_ == Mishap::none, "no request is sent after a failed commit");
  if (!request.url.ends_with("/chat/completions")) {
    return after(world_->script.latency(),
                 [done = std::move(done), response = side_response(request)] { done(response); });
  }
  std::string body = *request.body;
  const bool is_summary = body.find(R"("tools":[)") == std::string::npos;
  trace(is_summary ? "  request for a summary" : "  request");
  // A stale owner may still retry the request that it had recorded.
  if (!stale_ && is_summary) {
    RequestReferee::asked_for_summary(referee_->stored(), body);
  } else if (!stale_) {
    referee_->requests.asked(referee_->stored(), referee_->entries(), body);
  }
  return after(world_->script.latency(), [this, is_summary, body = std::move(body),
                                          done = std::move(done), on_bytes = std::move(on_bytes)] {
    cross(Boundary::before_effect);
    const HttpResponse response = completion_response(answer_to(body, is_summary), body);
    const std::string_view bytes = response.body;
    on_bytes(response, bytes.substr(0, bytes.size() / 2));
    on_bytes(response, bytes.substr(bytes.size() / 2));
    done(response);
  });
}

Answer Process::answer_to(const std::string& request, bool is_summary) {
  Script& script = world_->script;
  if (is_summary) {
    return script.summary(request);
  }
  Answer answer = next_of(script.answers, [&] { return script.answer(referee_->stored()); });
  if (!stale_) {
    referee_->requests.served(answer.trouble == Answer::Trouble::none ? std::optional(answer.reply)
                                                                      : std::nullopt);
  }
  return answer;
}

// Its writes.

void Process::cross(Boundary boundary) {
  if (struck_ == Mishap::crash) {
    throw Crash();
  }
  require(struck_ == Mishap::none || !run_ || boundary >= Boundary::before_effect,
          "a run commits nothing after a failed commit");
  if (const Mishap mishap =
          struck_ == Mishap::none ? world_->script.mishap_at(boundary) : Mishap::none;
      mishap != Mishap::none) {
    strike(boundary, mishap);
  }
}

void Process::strike(Boundary boundary, Mishap mishap) {
  constexpr std::array crashes = {"crash before a commit", "crash after a commit",
                                  "crash before an effect", "crash after an effect"};
  struck_ = mishap;
  ++world_->mishaps;
  if (mishap == Mishap::crash) {
    happened(crashes.at(static_cast<std::size_t>(boundary)));
    if (const std::string workspace = machine_->workspace_of(session_);
        std::filesystem::exists(workspace)) {
      left_at_crash_ = files_in(workspace);
    }
    throw Crash();
  }
  if (boundary == Boundary::before_commit) {
    happened("commit failed");
    throw Error(Error::Kind::failed, "no space left on device");
  }
  happened("commit failed, yet was stored");
  throw Error(Error::Kind::unavailable, "the connection to the database was lost");
}

void Process::before_removal() {
  if (struck_ == Mishap::crash) {
    throw Crash();
  }
}

void Process::committed(const Write& write) {
  happened("commit", session_);
  ++world_->commits;
  require(!stale_, "4. a stale owner commits nothing");
  require(write.owner->session == session_, "4. a process commits only to its own session");
  for (const Batch& batch : write.commit->batches) {
    chronicle.fingerprint = checksum(batch.bytes, chronicle.fingerprint);
    require(decompress(batch.bytes).find(secret) == std::string::npos, "5. no secret is stored");
  }
  if (referee_ != nullptr && !write.commit->summary.empty()) {
    referee_->committed(open_log(machine_->store(), session_).value(),
                        journal_ ? &journal_->session() : nullptr);
  }
}

void Process::posted(const InboxEntry& letter) {
  trace("  posted", letter.bytes);
  require(letter.bytes.find(secret) == std::string::npos, "5. no secret is posted");
  referee_->posted(decode_event(parse_stored_json(letter.bytes)));
}

}  // namespace perdure::sim
