// What the events in the life of a call do.

#include <algorithm>

#include "state/transitions.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t remembered_deeds = 20;

Call& call_named(Session& s, const std::string& id) {
  return *std::ranges::find(s.calls, id, &Call::id);
}

std::string canonical_arguments(const std::string& text) {
  return canonical(parse_json(text).value_or(text));
}

void release(Call& call, Veto veto) {
  if (call.stage == Stage::waiting) {
    call.stage = Stage::proposed;
  }
  call.veto = veto;
  call.reason.clear();
}

void note_decision(Session& s) {
  s.standing.decided = awaits_decision(s.standing);
  if (s.standing.decided && std::ranges::count(s.calls, Stage::waiting, &Call::stage) == 0) {
    s.standing.reason = "a person has decided, and it can be resumed";
  }
}

void remember_deed(Session& s, const Call& call, Outcome outcome) {
  s.deeds.push_back({call.id, call.tool + " " + brief(call.arguments, 160), outcome, s.seq,
                     call.step.empty() ? s.last_reply : 0});
  if (s.deeds.size() > remembered_deeds) {
    s.deeds.erase(s.deeds.begin());
    ++s.older_deeds;
  }
}

// The model is not shown the result of a step's call.
void remember_effect(Session& s, std::uint64_t key, Seq ref, const std::string& step) {
  remember(s, {key, ref, step.empty() ? ref : 0});
}

void remember_key(Session& s, const Call& call, Outcome outcome) {
  const std::optional<std::uint64_t> key = declared_key(s.agent, call);
  if (!key) {
    return;
  }
  const auto known = std::ranges::find(s.keyed_effects, *key, &KeyedEffect::key);
  if (outcome == Outcome::succeeded) {
    remember_effect(s, *key, s.seq, call.step);
  } else if (known != s.keyed_effects.end() && call.veto == Veto::none && call.step.empty() &&
             is_untold(s, *known)) {
    known->told_at = s.seq;  // This result is the warning.
  }
}

void settle_unknown(Session& s, const Settled& e) {
  const Unknown subject = *find_unknown(s, e.call);
  if (subject.step.empty() || e.happened) {
    s.settlements.push_back({subject, e});
  }
  const std::optional<std::uint64_t> key =
      declared_key(s.agent, {.tool = subject.tool, .arguments = subject.arguments});
  if (key && e.happened) {
    remember_effect(s, *key, subject.since, subject.step);
  }
  // The gate looks at these calls again.
  for (Call& call : s.calls) {
    if (call.stage != Stage::waiting || !may_repeat(s, call, subject)) {
      continue;
    }
    // The model's repeat is refused. A step cannot be told, so a person has to choose.
    const bool is_same =
        key ? declared_key(s.agent, call) == key
            : canonical_arguments(call.arguments) == canonical_arguments(subject.arguments);
    if (e.happened && !call.step.empty() && is_same) {
      call.gated = true;
      call.reason = "it would repeat call " + subject.call + ", which did happen";
    } else if (e.happened || !call.gated) {
      release(call, Veto::none);
    }
  }
  note_decision(s);
  std::erase_if(s.unknowns, [&](const Unknown& unknown) { return unknown.call == e.call; });
  for (CompletedEffect& deed : s.deeds) {
    if (deed.call == e.call) {
      deed.outcome = e.happened ? Outcome::succeeded : Outcome::failed;
    }
  }
}

}  // namespace

void remember(Session& s, const KeyedEffect& made) {
  std::erase_if(s.keyed_effects, [&](const KeyedEffect& known) { return known.key == made.key; });
  s.keyed_effects.insert(std::ranges::upper_bound(s.keyed_effects, made.ref, {}, &KeyedEffect::ref),
                         made);
  if (s.keyed_effects.size() > remembered_keys) {
    s.keyed_effects.erase(s.keyed_effects.begin());
  }
}

void unpause(Session& s) {
  for (Call& call : s.calls) {
    if (call.stage == Stage::paused || call.stage == Stage::stalled) {
      call.stage = Stage::interrupted;
    }
  }
}

void on(Session& s, const Cancelled&) {
  interrupt(s);
  unpause(s);
  for (Call& call : s.calls) {
    release(call, Veto::cancelled);
  }
  s.standing = {.status = Status::cancelled};
}

void on(Session& s, const StepCalled& e) {
  s.calls.push_back({.id = e.call,
                     .tool = find_step(s.plan, e.step)->tool,
                     .arguments = e.arguments,
                     .step = e.step});
  ++s.counters.calls;
}

void on(Session& s, const ApprovalAsked& e) {
  Call& call = call_named(s, e.call);
  call.stage = Stage::waiting;
  call.reason = e.reason;
  call.gated = e.gated;
}

void on(Session& s, const Approved& e) {
  Call& call = call_named(s, e.call);
  release(call, Veto::none);
  call.approved_at = e.seen > 0 ? e.seen : s.seq;
  if (!e.arguments.empty()) {
    // The model's reply stays as it was sent, so it has to be told.
    if (call.step.empty()) {
      s.queue.push_back({Speaker::runtime,
                         "[Runtime] A person changed the arguments of your call " + call.tool +
                             " " + brief(call.arguments, 200) + " to " + brief(e.arguments, 4000)});
    }
    call.arguments = e.arguments;
  }
  note_decision(s);
}

void on(Session& s, const Answered& e) {
  Call& call = call_named(s, e.call);
  release(call, Veto::none);
  call.settled_result = e.text;
  note_decision(s);
}

void on(Session& s, const CallPaused& e) {
  Call& call = call_named(s, e.call);
  call.stage = e.failed ? Stage::stalled : Stage::paused;
  call.at_limit = e.at_limit;
  call.reason = e.reason;
}

void on(Session& s, const Denied& e) {
  Call& call = call_named(s, e.call);
  release(call, Veto::denied);
  call.reason = e.reason;
  note_decision(s);
}

void on(Session& s, const CallStarted& e) {
  Call& call = call_named(s, e.call);
  call.stage = Stage::started;
  call.started_at = s.updated;
  const Tool& tool = *find_tool(s.agent, call.tool);
  call.effect = std::max(call.effect, tool.effect);
  call.timeout = std::max(call.timeout, tool.timeout);
}

void on(Session& s, const CallLost& e) {
  Call& call = call_named(s, e.call);
  call.stage = Stage::interrupted;
  call.lost_output = e.output;
  ++call.losses;
}

void on(Session& s, const InvestigationBegan& e) {
  call_named(s, e.call).stage = Stage::investigating;
}

void on(Session& s, const CallCleared& e) {
  Call& call = call_named(s, e.call);
  call.stage = Stage::proposed;
  call.may_have_happened = e.may_have_happened;
}

void on(Session& s, const CallFinished& e) {
  const Call call = call_named(s, e.call);
  std::erase_if(s.calls, [&](const Call& open) { return open.id == e.call; });
  if (call.effect == Effect::once && e.outcome != Outcome::not_run) {
    remember_deed(s, call, e.outcome);
  }
  remember_key(s, call, e.outcome);
  spend(s, e.usage);
  if (e.outcome == Outcome::unknown) {
    const std::string_view cause =
        trim(std::string_view(e.output).substr(std::min(e.output.find('\n'), e.output.size())));
    s.unknowns.push_back(
        {call.id, call.tool, call.arguments, call.step, s.seq, brief(tail(cause, 300), 300)});
    for (Call& other : s.calls) {
      if (other.stage == Stage::waiting && may_repeat(s, other, s.unknowns.back())) {
        other.reason = repeat_warning(s.unknowns.back());
      }
    }
  }
  if (call.step.empty()) {
    const std::string arguments = canonical_arguments(call.arguments);
    s.counters.this_turn += checksum(e.output, checksum(call.tool + arguments));
  } else if (Step* step = find_step(s.plan, call.step);
             step != nullptr && call.veto != Veto::cancelled &&
             (e.outcome == Outcome::failed || e.outcome == Outcome::not_run)) {
    step->failure = "call " + call.id + ": " + clip(trim(e.output), 2000, s.seq);
  }
}

void on(Session& s, const Settled& e) {
  if (find_unknown(s, e.call) != nullptr) {
    settle_unknown(s, e);
    return;
  }
  Call& call = call_named(s, e.call);
  call.stage = Stage::proposed;
  call.may_have_happened = false;
  call.settled_result = e.happened ? std::optional(e.result) : std::nullopt;
}

}  // namespace perdure
