#include "referees/effect_referee.hpp"

#include <algorithm>

#include "referees/chronicle.hpp"
#include "support/json.hpp"

namespace perdure::sim {
namespace {

using enum Truth::Report;

// A subagent's session is named PARENT:CALL.
bool is_under(const Truth& truth, const std::string& call) {
  return (truth.session + ':').find(':' + call + ':') != std::string::npos;
}

bool is_same_call(const Tool& tool, const Arguments& one, const Arguments& other) {
  return tool.key.empty() ? one == other : same_key(tool, one, other);
}

}  // namespace

Arguments arguments_in(const std::string& json) {
  Arguments arguments;
  const Json given = parse_stored_json(json);
  for (const auto& [name, value] : given.members()) {
    arguments[name] = as_text(value);
  }
  return arguments;
}

bool same_key(const Tool& tool, const Arguments& one, const Arguments& other) {
  return std::ranges::all_of(
      tool.key, [&](const std::string& name) { return one.at(name) == other.at(name); });
}

std::string batch_of(const Call& call) { return call.undoes ? "undo " + call.step : call.step; }

std::string root_call(const std::string& call, const Truth& truth) {
  const std::size_t start = truth.session.find(':') + 1;
  return start == 0 ? call : truth.session.substr(start, truth.session.find(':', start) - start);
}

void EffectReferee::started(const Start& start) {
  const Invocation& invocation = *start.invocation;
  const bool is_once = start.tool->effect == Effect::once;
  const Arguments arguments = arguments_in(invocation.arguments);
  const auto arrived = arrived_since_start_.extract(invocation.call);
  for (auto& [id, earlier] : truths_) {
    if (is_once && earlier.is_once && earlier.tool == start.tool->name && id != invocation.call &&
        earlier.places.contains(start.place) &&
        !(arrived && arrived.mapped().contains({id, start.place}))) {
      check_repeat(start, arguments, id, earlier);
    }
  }
  // A call without an effect can start and then be lost with its commit, which frees its id.
  Truth& truth = truths_[invocation.call];
  require(!truth.is_once || truth.session == invocation.session, "1. no two sessions share a call",
          invocation.call);
  truth = {.session = invocation.session,
           .tool = start.tool->name,
           .arguments = arguments,
           .batch = start.batch,
           .is_once = is_once,
           .acts = truth.is_once ? truth.acts : 0,
           .report = nothing,
           .places = {start.place}};
}

void EffectReferee::check_repeat(const Start& start, const Arguments& arguments,
                                 const std::string& id, Truth& earlier) {
  const Tool& tool = *start.tool;
  const Kinship kinship = start.kinship(id, earlier);
  if (kinship == Kinship::stranger || !same_key(tool, arguments, earlier.arguments)) {
    return;
  }
  if (!start.batch.empty() && start.batch == earlier.batch &&
      !is_same_call(tool, arguments, earlier.arguments)) {
    return;
  }
  if (was_shown(start.invocation->call, id, earlier)) {
    happened("repeat approved", id);
    earlier.is_overridden = true;
    return;
  }
  const std::string pair = start.invocation->call + " after " + id;
  require(earlier.report != nothing || !start.can_be_settled(id, earlier),
          "1. a call waits while a like one of its family is running or in doubt", pair);
  if (earlier.is_overridden || !is_same_call(tool, arguments, earlier.arguments)) {
    return;
  }
  if (earlier.report == failure) {
    require(tool.check.words.empty() || earlier.is_ruled_out,
            "1. a call that failed is checked before it is repeated", pair);
  } else if (earlier.acts > 0 && !was_shown_its_like(start.invocation->call, tool, earlier)) {
    require(kinship == Kinship::own_past, "1. only a person repeats what another branch did", pair);
    require(tool.key.empty(), "1. only a person repeats a key that has taken effect", pair);
  }
}

bool EffectReferee::was_shown(const std::string& call, const std::string& id,
                              const Truth& earlier) const {
  const auto shown = shown_.find(call);
  return shown != shown_.end() && std::ranges::any_of(shown->second, [&](const std::string& name) {
           return name == id || earlier.aliases.contains(name) || is_under(earlier, name);
         });
}

// Of several equal effects, it is enough that the person was told of one.
bool EffectReferee::was_shown_its_like(const std::string& call, const Tool& tool,
                                       const Truth& earlier) const {
  return std::ranges::any_of(truths_, [&](const auto& known) {
    const auto& [id, like] = known;
    return like.acts > 0 && like.tool == earlier.tool &&
           is_same_call(tool, like.arguments, earlier.arguments) && was_shown(call, id, like);
  });
}

void EffectReferee::acted(const std::string& call) {
  Truth& truth = truths_.at(call);
  require(++truth.acts == 1 || !truth.is_once, "1. a `once` call acts at most once", call);
}

void EffectReferee::gave(const std::string& call, const std::string& output) {
  truths_[call].outputs.insert(output);
}

Finding EffectReferee::check(const std::string& call) {
  Truth& truth = truths_[call];
  if (truth.acts == 0) {
    truth.is_ruled_out = true;
    return {Finding::Verdict::not_happened};
  }
  truth.outputs.insert("found");
  return {Finding::Verdict::happened, "found"};
}

void EffectReferee::finished(const Session& stored, const Call& call, const CallFinished& result) {
  const Tool* tool = find_tool(stored.config.agent, call.tool);
  if (!result.earlier.empty()) {
    check_reuse(*tool, call, result);
    return;
  }
  if (tool != nullptr && tool->kind == ToolKind::agent) {
    check_subagent(call, result);
    return;
  }
  Truth& truth = truths_[call.id];
  const bool was_tried = call.started_at != 0 || truth.is_once;  // A client's is never started.
  if (!was_tried || (tool != nullptr && tool->kind == ToolKind::runtime)) {
    return;
  }
  if (result.outcome == Outcome::unknown) {
    count_one("outcome unknown");
    return;
  }
  truth.report = result.outcome == Outcome::failed ? failure : verdict;
  if (result.outcome == Outcome::succeeded) {
    require(truth.acts > 0, "1. a call that is reported to have succeeded has acted", call.id);
    require(truth.outputs.contains(result.output), "2. a result is stored byte for byte", call.id);
  } else if (truth.acts > 0 && (truth.is_once || call.effect != Effect::none)) {
    // A tool that acts and then says that it failed has only itself to blame.
    require(result.outcome == Outcome::failed &&
                (!truth.is_once || truth.outputs.contains(result.output)),
            "1. a call that is reported to have had no effect has had none", call.id);
  }
}

void EffectReferee::check_reuse(const Tool& tool, const Call& call, const CallFinished& result) {
  // A call that was given a result may have had an attempt of its own before, which did not act.
  auto source = std::ranges::find_if(
      truths_, [&](const auto& known) { return known.second.aliases.contains(result.earlier); });
  if (source == truths_.end()) {
    source = truths_.find(result.earlier);
  }
  require(source != truths_.end() && source->second.acts > 0 && source->second.tool == call.tool &&
              source->second.arguments == arguments_in(call.arguments),
          "1. an earlier result is that of the same call, which did act", call.id);
  Truth& earlier = source->second;
  require(result.output.empty() || earlier.outputs.contains(result.output),
          "2. an earlier result is given byte for byte", call.id);
  if (earlier.report == failure) {
    happened("failed call found to have acted", source->first);
    earlier.report = verdict;
  }
  require(!tool.key.empty() || !tool.check.words.empty(),
          "2. a call without a key is not taken for an earlier one", call.id);
  happened("earlier result given", call.id);
  earlier.aliases.insert(call.id);
}

void EffectReferee::check_subagent(const Call& call, const CallFinished& result) const {
  if (result.outcome == Outcome::unknown) {
    happened("subagent left a doubt", call.id);
    return;
  }
  for (const auto& [id, truth] : truths_) {
    if (truth.is_once && is_under(truth, call.id)) {
      require(truth.report != nothing, "1. a subagent's doubt is its parent's", id);
      require(result.outcome == Outcome::succeeded || truth.acts == 0 || truth.is_undone ||
                  truth.report == failure,
              "1. a subagent that is reported to have had no effect has had none", id);
    }
  }
}

void EffectReferee::cleared(const std::string& call) {
  if (const auto found = truths_.find(call); found != truths_.end()) {
    found->second.report = verdict;
  }
}

void EffectReferee::approved(const std::string& call, const std::set<std::string>& shown) {
  shown_[call] = shown;
}

void EffectReferee::settled(const Settled& verdict_given) {
  gave(verdict_given.call, verdict_given.result);
  for (auto& [id, truth] : truths_) {
    if (truth.report == nothing &&
        (id == verdict_given.call || is_under(truth, verdict_given.call))) {
      truth.report = verdict;
    }
  }
}

bool EffectReferee::has_acted(const std::string& call) const {
  return std::ranges::any_of(truths_, [&](const auto& known) {
    const auto& [id, truth] = known;
    return truth.acts > 0 && (id == call || (truth.is_once && is_under(truth, call)));
  });
}

void EffectReferee::carry(const std::string& from, const std::string& to) {
  for (auto& [id, truth] : truths_) {
    if (truth.places.contains(from) && truth.places.insert(to).second) {
      for (auto& [call, arrived] : arrived_since_start_) {
        arrived.emplace(id, to);
      }
    }
  }
}

void EffectReferee::forget(const std::string& place) {
  for (auto& [id, truth] : truths_) {
    truth.places.erase(place);
  }
}

}  // namespace perdure::sim
