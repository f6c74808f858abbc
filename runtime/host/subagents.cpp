#include "runtime/host/subagents.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/loop/waits.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "state/definition/template.hpp"
#include "state/items.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Children that run side by side must not have more together than their parent has left.
Limits child_limits(const Session& parent, const Subagent& subagent) {
  const auto siblings = std::ranges::count_if(parent.calls.open, [&](const Call& call) {
    return find_subagent(parent.config.agent, call.tool) != nullptr;
  });
  const double share = subagent.share / 100.0;
  const auto cut = []<class Amount>(Amount own, Amount limit, Amount spent, double part) {
    const auto given =
        static_cast<Amount>(static_cast<double>(limit - std::min(limit, spent)) * part);
    const Amount at_least_one = std::max<Amount>(given, 1);
    if (limit == 0) {
      return own;
    }
    return own == 0 ? at_least_one : std::min(own, at_least_one);
  };
  const double shared = std::min(share, 1.0 / static_cast<double>(siblings));
  const Limits& whole = parent.config.agent.limits;
  Limits limits = subagent.definition.agent.limits;
  limits.tokens = cut(limits.tokens, whole.tokens, parent.usage.counters.tokens, shared);
  limits.cost = cut(limits.cost, whole.cost, parent.usage.counters.cost, shared);
  limits.time = cut(limits.time, whole.time, parent.usage.counters.time, share);
  return limits;
}

Input child_input(const OpenStore& storage, const Session& parent, const Invocation& invocation) {
  const Call& call = *find_call(parent, invocation.call);
  const Subagent& subagent = *find_subagent(parent.config.agent, call.tool);
  Input input{.id = child_id(invocation.session, invocation.call),
              .definition = definition_under(parent.config.agent, subagent),
              .scope_values = parent.config.scope_values,
              .is_woken = call.is_woken};
  Agent& agent = input.definition->agent;
  agent.limits = child_limits(parent, subagent);
  bool has_task = false;
  std::string user;
  if (const std::optional<Log> log = open_log(*storage.store, input.id)) {
    const Session child = load_state(*log);
    has_task = find_variable(child.work.variables, "task") != nullptr;
    user = child.work.user;
    const Limits& given = child.config.agent.limits;
    agent.limits.tokens = given.tokens;
    agent.limits.cost = given.cost;
    agent.limits.time = given.time;
  }
  const Json task = parse_stored_json(invocation.arguments)["task"];
  input.message = agent.model ? task.text() : "";
  if (!has_task && (!agent.model || uses_variable(placeholders_of(*input.definition), "task"))) {
    input.variables = {{"task", serialize(task)}};
  }
  if (user != parent.work.user) {
    input.variables.push_back({"user", serialize(parent.work.user)});
  }
  return input;
}

std::string summary_of(const std::string& tool, const std::string& arguments) {
  return tool + " " + brief(arguments, 200);
}

// A person may have denied an undo. The counts do not say whose, so all of that step's then stand.
bool is_undone(const Session& child, const Call& call) {
  if (child.lifecycle.run_state.cause != StopCause::undone || !has_undo(child, call)) {
    return false;
  }
  const Step* step = find_step(child.work.plan, call.step);
  return call.undoes ||
         (step != nullptr && step->progress.tally.undone >= step->progress.tally.done);
}

// The latest calls that took effect. An idempotent one counts, as a new child gives it a new id.
std::vector<std::string> acts_of(const Log& log, const Session& child) {
  constexpr std::size_t most_told = 20;
  std::vector<std::string> acts;
  for_each_success(log, [&](const Call& call) {
    if (is_undone(child, call)) {
      return;
    }
    // A call that never started may have found that an earlier one acted before it failed.
    if (call.effect != Effect::none ||
        std::ranges::count(call.checks, CheckVerdict::happened, &CheckEnded::verdict) > 0) {
      acts.push_back(summary_of(call.tool, call.arguments));
    }
    if (acts.size() > most_told) {
      acts.erase(acts.begin());
    }
  });
  return acts;
}

// What a child that is over has done, with its own children that were still at work.
struct Traces {
  std::vector<std::string> acts;
  std::vector<std::string> doubts;
  Usage usage;
};

void add_traces(Traces& traces, const Log& log, const Session& child) {
  std::ranges::move(acts_of(log, child), std::back_inserter(traces.acts));
  traces.usage = traces.usage + child.usage.total;
  for (const Call& unknown : child.calls.in_doubt) {
    traces.doubts.push_back(summary_of(unknown.tool, unknown.arguments));
  }
  for (const Call& call : child.calls.open) {
    if (const std::optional<Log> below = open_log(*log.store, child_id(log.id, call.id))) {
      add_traces(traces, *below, current_state(*below));
    } else if (call.effect != Effect::none) {
      traces.doubts.push_back(summary_of(call.tool, call.arguments));
    }
  }
}

// Its doubts then become those of its parent's call, so that the parent can give its answer too.
bool has_answered(const Session& child) {
  const Stopped& run_state = child.lifecycle.run_state;
  return run_state.status == Status::done || run_state.cause == StopCause::in_doubt;
}

// A child that has failed can be resumed, unless it has undone its steps. But if it has done
// nothing, a step that says what its failure means gets to hear of it.
bool has_failed_for_good(const Log& log, const Session& child, bool is_failure_handled) {
  const Stopped& run_state = child.lifecycle.run_state;
  if (run_state.status != Status::failed || run_state.cause == StopCause::undone) {
    return run_state.status == Status::failed;
  }
  Traces traces;
  if (is_failure_handled) {
    add_traces(traces, log, child);
  }
  return is_failure_handled && traces.acts.empty() && traces.doubts.empty();
}

bool handles_failure(const Session& parent, const std::string& id) {
  const Call& call = *find_call(parent, id);
  const Step* step = call.origin == Origin::step ? find_step(parent.work.plan, call.step) : nullptr;
  return step != nullptr && (step->retry.attempts > 1 || step->on_failure != OnFailure::wait);
}

ToolResult result_of(const Log& log, const Session& child, Veto veto,
                     bool is_failure_handled = false) {
  using enum ToolResult::Ending;
  const Stopped& run_state = child.lifecycle.run_state;
  const bool has_failed = has_failed_for_good(log, child, is_failure_handled);
  const bool is_ended = has_failed || run_state.status == Status::cancelled;
  if (!has_answered(child) && !is_ended) {
    const std::string reason = describe_stop(child);
    const auto waiting = run_state.limit == Limit::none ? paused : at_limit;
    return {.ending = run_state.status == Status::failed ? stalled : waiting,
            .output = reason.empty() ? "it was interrupted" : reason,
            .waits = waits_of(child)};
  }
  std::string why = veto == Veto::overdue ? "Error: the subagent was ended at its deadline."
                                          : "Error: a person cancelled the subagent.";
  if (has_failed) {
    why = "Error: the subagent failed: " + describe_stop(child);
  }
  ToolResult result{is_ended ? failed : succeeded,
                    is_ended ? why : answer_of(child).text(),
                    {},
                    child.usage.total};
  if (!is_ended && child.calls.in_doubt.empty()) {
    return result;
  }
  Traces traces;
  add_traces(traces, log, child);
  const auto& [made, doubts, usage] = traces;
  result.usage = usage;
  if (!doubts.empty()) {
    result.output +=
        "\nThese calls of the subagent may or may not have taken effect: " + join(doubts, "; ");
  }
  // Another call would start a new child, so whoever allows that has to know.
  if (!made.empty()) {
    result.output +=
        "\nAnother try would repeat its calls that did take effect, the latest being: " +
        join(made, "; ");
  }
  result.ending = doubts.empty() && made.empty() ? failed : in_doubt;
  return result;
}

Finding finding_on_ended(const OpenStore& storage, const std::string& id, Veto veto) try {
  const std::optional<Log> log = open_log(*storage.store, id);
  if (!log) {
    return {Finding::Verdict::not_happened};
  }
  // It never runs again, even if it began too late to be told.
  Session child = current_state(*log);
  if (!has_answered(child)) {
    if (veto == Veto::overdue && status_of(child) != Status::cancelled) {
      post_decision(storage, id, Cancelled{});  // So that it is not shown as waiting.
    }
    child.lifecycle.run_state = {Status::cancelled};
  }
  return {.result = result_of(*log, child, veto)};
} catch (const std::exception& error) {
  return {.result = ToolResult{ToolResult::Ending::in_doubt, error.what()}};
}

// What a child is opened with, and its ledger needs of a root. Each item of a list has such a copy,
// so it leaves out what grows with the list or the conversation.
Session outline_of(const Session& parent) {
  Session outline{.provenance = parent.provenance, .config = parent.config, .usage = parent.usage};
  outline.work.user = parent.work.user;
  outline.work.undoing.cause = parent.work.undoing.cause;
  outline.calls.open = parent.calls.open;
  outline.calls.in_doubt = parent.calls.in_doubt;
  return outline;
}

// A child that is at work when its parent turns back is cancelled, and undoes its own steps.
Journal open_for(const OpenStore& storage, const Session& parent, const Invocation& invocation) {
  const Input input = child_input(storage, parent, invocation);
  const std::string& workspace =
      parent.config.agent.is_program ? input.definition->workspace : parent.config.workspace.path;
  Journal journal =
      open_child(storage, input, {workspace}, parent.provenance.trust != Trust::local_agent);
  const Session& child = journal.session();
  if (is_rolled_back(parent.work) && !find_call(parent, invocation.call)->undoes &&
      !is_rolled_back(child.work) && !has_answered(child)) {
    record_checked(journal, Cancelled{.undo = true});
  }
  return journal;
}

}  // namespace

// One call of a subagent. Its session is opened on the pool, run, and then read and let go there.
class Subagents::Child {
 public:
  Child(const Subagents& family, Invocation invocation, std::function<void(ToolResult)> done)
      : family_(&family),
        host_(family.host_),
        invocation_(std::move(invocation)),
        done_(std::move(done)),
        is_failure_handled_(handles_failure(family.parent_->session(), invocation_.call)) {
    open();
  }

  void nudge() {
    if (run_) {
      run_->nudge();
    }
  }

  void wind_down() {
    winding_down_ = true;
    if (run_) {
      run_->wind_down();
    }
  }

 private:
  void open() {
    pending_ = host_->store_pool.run_borrowing(
        [this, parent = outline_of(family_->parent_->session())] {
          journal_.emplace(open_for(*host_->storage, parent, invocation_));
          // The child may have been taken under a new lease, after the parent's ran out.
          host_->storage->store->confirm(family_->parent_->owner());
          journal_->set_root(
              is_child(invocation_.session)
                  ? current_state(find_session(*host_->storage, root_of(journal_->id())))
                  : parent);
        },
        [this](std::future<void> opened) {
          try {
            opened.get();
            start();
          } catch (const std::exception&) {
            close(std::current_exception());
          }
        });
  }

  void start() {
    const RunOptions& parent = *family_->options_;
    RunOptions options{.observer = parent.observer.for_child
                                       ? parent.observer.for_child(journal_->id())
                                       : Observer(),
                       .parent = &parent.toolbox->site,
                       .record_files = family_->record_files_,
                       .root_signals = family_->root_signals_};
    run_ = start_run(*host_, *journal_, std::move(options),
                     [this](const std::exception_ptr& failure) { close(failure); });
    if (winding_down_) {
      run_->wind_down();
    }
  }

  void close(const std::exception_ptr& failure) {
    run_.reset();
    const auto read_result = [this, failure] {
      const std::optional<Journal> journal = std::exchange(journal_, {});
      if (failure) {
        std::rethrow_exception(failure);
      }
      return result_of(find_session(*host_->storage, journal->id()), journal->session(),
                       Veto::cancelled, is_failure_handled_);
    };
    pending_ = host_->store_pool.run_borrowing(read_result, [this](std::future<ToolResult> read) {
      ToolResult result{ToolResult::Ending::stalled};
      try {
        result = read.get();
      } catch (const Shortage&) {
        pending_ = host_->loop.after(shortage_pause, [this] { open(); });
        return;
      } catch (const std::exception& error) {
        result.output = error.what();
      }
      std::exchange(done_, {})(std::move(result));
    });
  }

  const Subagents* family_;
  Host* host_;
  Invocation invocation_;
  std::function<void(ToolResult)> done_;
  bool is_failure_handled_;
  bool winding_down_ = false;
  std::optional<Journal> journal_;
  std::unique_ptr<Run> run_;
  Handle pending_;
};

Handle Subagents::run(const Invocation& invocation, std::function<void(ToolResult)> done) {
  auto child = std::make_shared<Child>(*this, invocation, std::move(done));
  std::erase_if(children_, [](const auto& other) { return other.expired(); });
  children_.push_back(child);
  return child;
}

Handle Subagents::investigate(const Invocation& invocation,
                              std::function<void(Finding)> done) const {
  const Veto veto = find_call(parent_->session(), invocation.call)->veto;
  if (veto != Veto::cancelled && veto != Veto::overdue) {
    return host_->loop.after(0, [done = std::move(done)] { done({Finding::Verdict::resumable}); });
  }
  return host_->pool.run(
      [storage = host_->storage, id = child_id(invocation.session, invocation.call), veto] {
        return finding_on_ended(*storage, id, veto);
      },
      [done = std::move(done)](std::future<Finding> found) { done(found.get()); });
}

void Subagents::nudge() {
  for (const auto& child : children_) {
    if (const auto live = child.lock()) {
      live->nudge();
    }
  }
}

void Subagents::wind_down() {
  for (const auto& child : children_) {
    if (const auto live = child.lock()) {
      live->wind_down();
    }
  }
}

}  // namespace perdure
