// What a process does to the world: its tools' calls, and its requests to the model.

#include <algorithm>
#include <filesystem>
#include <utility>

#include "checkpoints/family.hpp"
#include "referees/chronicle.hpp"
#include "world/model_server.hpp"
#include "world/process.hpp"
#include "world/workspace_files.hpp"

namespace perdure::sim {
namespace {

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
  } else if (attempt.result.ending == failed) {
    happened(attempt.acts ? "tool failed after acting" : "tool failed");
  } else if (attempt.result.ending == asked || attempt.result.ending == needs_login) {
    happened(attempt.result.ending == asked ? "tool asked a question" : "tool lacked a login");
  } else if (attempt.result.ending != succeeded) {
    happened(attempt.result.ending == unsent ? "tool never began" : "tool postponed");
  }
}

bool runs_among_its_batch(const Session& stored, const std::string& id) {
  const Call* call = find_call(stored, id);
  const Step* step = call != nullptr ? find_step(stored.work.plan, call->step) : nullptr;
  return step != nullptr && step->at_once > 1 &&
         std::ranges::all_of(stored.calls.open, [&](const Call& other) {
           return other.state != CallState::running || are_of_one_batch(*call, other);
         });
}

}  // namespace

// A call takes two moves: one to act, and one to report.
class Process::Tools final : public ToolRunner {
 public:
  explicit Tools(Process& process) : process_(&process), world_(process.world_) {}

  Handle run(const Tool& tool, const Invocation& invocation,
             std::function<void(ToolResult)> done) override {
    process_->require_alive();
    trace("  start in " + invocation.session, invocation.call);
    judge_start(tool, invocation);
    const auto result = std::make_shared<ToolResult>();
    return under_way(
        {{world_->script.latency(), [=, this] { *result = attempt(tool, invocation); }},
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
  [[nodiscard]] bool is_stale() const {
    const std::shared_ptr<Lease> lease = process_->acting_.lock();
    return lease && !lease->lock;
  }

  void judge_start(const Tool& tool, const Invocation& invocation) const {
    const std::string& call = invocation.call;
    const std::shared_ptr<Lease> lease = process_->acting_.lock();
    require(lease && lease->session == invocation.session && lease->lock,
            "4. only an owner that has confirmed its lease starts a call", call);
    world_->referees.started(process_->machine_->place(), tool, invocation);
    CallReferee& calls = world_->referees.of(invocation.session).calls;
    if (tool.effect != Effect::none) {
      require(!lease->has_failed, "1. no effect starts after a failed commit", call);
      if (!lease->calls.expired()) {
        require(runs_among_its_batch(world_->referees.of(invocation.session).stored(), call),
                "1. a call with an effect runs alone, or beside the other items of its step", call);
        count_one("effects side by side");
      }
    } else if (calls.is_recorded(call) && !lease->has_failed && lease->has_committed) {
      calls.take_start(call);
    } else {
      count_one("call without an effect before its commit");
      lease->early_calls.push_back({call});
    }
  }

  Handle under_way(std::deque<Agenda::Move> moves) {
    const std::shared_ptr<Lease> lease = process_->acting_.lock();
    if (!lease) {
      return process_->plan(std::move(moves));  // An export waits for the end of a call.
    }
    std::weak_ptr<void>& calls = lease->calls;
    const Handle any = calls.expired() ? std::make_shared<int>() : calls.lock();
    calls = any;
    return std::make_shared<std::pair<Handle, Handle>>(any, process_->plan(std::move(moves)));
  }

  ToolResult attempt(const Tool& tool, const Invocation& invocation) {
    if (is_stale()) {
      return {ToolResult::Ending::lost};
    }
    process_->cross(Boundary::before_effect, {});
    Attempt chosen = next_of(world_->script.attempts, world_->script.attempt);
    count_trouble(chosen);
    if (chosen.acts) {
      act(tool, invocation);
    }
    world_->referees.effects.gave(invocation.call, chosen.result.output);
    process_->cross(Boundary::after_effect, {});
    return std::move(chosen.result);
  }

  void act(const Tool& tool, const Invocation& invocation) {
    trace("  act", invocation.call);
    const int acts = ++world_->acts[tool.name];
    world_->referees.effects.acted(invocation.call);
    const WorkspaceSet& workspace =
        world_->referees.of(root_of(invocation.session)).stored().config.workspace;
    if (!workspace.named || tool.effect == Effect::none) {
      return;
    }
    if (acts % 4 == 0) {
      std::filesystem::remove(workspace.path + "/" + tool.name);
    } else {
      write_files(workspace.path, {{tool.name, invocation.call}, {secret_file, secret}});
    }
  }

  Finding check(const std::string& call) {
    process_->cross(Boundary::before_effect, {});
    if (is_stale() || !world_->script.check_can_tell()) {
      happened("check could not tell", call);
      return {};
    }
    return world_->referees.effects.check(call);
  }

  Process* process_;
  World* world_;
};

std::unique_ptr<ToolRunner> Process::tools() { return std::make_unique<Tools>(*this); }

Handle Process::send(HttpRequest request, std::function<void(HttpResponse)> done,
                     HttpClient::OnBytes on_bytes) {
  require_alive();
  if (!request.url.ends_with("/chat/completions")) {
    return after(world_->script.latency(),
                 [done = std::move(done), response = side_response(request)] { done(response); });
  }
  std::string body = *request.body;
  // A summary is asked for apart, without tools, or by a notice after the conversation.
  const bool is_summary = body.find(R"("tools":[)") == std::string::npos ||
                          body.find("Set the task aside for this reply") != std::string::npos;
  require(!acting_.expired(), "4. only an owner asks a model");
  judge_request(*acting_.lock(), body, is_summary);
  return after(world_->script.latency(), [this, is_summary, body = std::move(body),
                                          done = std::move(done), on_bytes = std::move(on_bytes)] {
    cross(Boundary::before_effect, {});
    const Answer answer = answer_to(*acting_.lock(), body, is_summary);
    const HttpResponse response = completion_response(answer, body);
    const std::string_view bytes = response.body;
    on_bytes(response, bytes.substr(0, bytes.size() / 2));
    on_bytes(response, bytes.substr(bytes.size() / 2));
    done(response);
  });
}

void Process::judge_request(Lease& lease, const std::string& request, bool is_summary) {
  trace(is_summary ? "  request for a summary" : "  request", lease.session);
  if (!lease.lock) {
    return;  // A stale owner may still retry the request that it had recorded.
  }
  Referee& referee = world_->referees.of(lease.session);
  if (is_summary) {
    RequestReferee::asked_for_summary(referee.stored(), request);
  } else if (lease.has_committed && referee.requests.is_recorded(referee.stored(), request)) {
    referee.requests.asked(referee.stored(), referee.entries(), request);
  } else {
    lease.early_requests.push_back({request});
  }
}

Answer Process::answer_to(const Lease& lease, const std::string& request, bool is_summary) {
  Script& script = world_->script;
  if (is_summary) {
    return script.summary(request);
  }
  if (!lease.early_requests.empty()) {
    count_one("reply before its request's commit");
  }
  Referee& referee = world_->referees.of(lease.session);
  Answer answer = next_of(script.answers, [&] { return script.answer(referee.stored()); });
  if (answer.trouble == Answer::Trouble::none && lease.lock) {
    referee.requests.served(answer.reply);
  }
  return answer;
}

}  // namespace perdure::sim
