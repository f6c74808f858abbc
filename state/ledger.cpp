#include "state/ledger.hpp"

#include <algorithm>
#include <iterator>

#include "support/hash.hpp"
#include "support/json.hpp"

namespace perdure {
namespace {

using Entries = std::vector<LedgerEntry>;

// The name of one more sum in a Fingerprint. "1.1" and "1.10" may be one key, so they hold each
// other up. They may also be two, so neither gets the other's result.
constexpr std::uint64_t exact_spelling = 0;

// The call that is being ruled on.
struct Candidate {
  const Session* session;
  const Call* call;
  const Tool* tool;
  Fingerprint arguments;
};

// A person who approved the call knew of that earlier one.
bool is_overridden(const Call& call, const std::string& earlier) {
  return std::ranges::any_of(call.precedents, [&](const Precedent& precedent) {
    return precedent.call == earlier && precedent.asked_at <= call.approved_at;
  });
}

// Without a key, any call of the tool may. A part of the key that one of the two lacks may have had
// another name, or a default, so it rules nothing out.
bool may_repeat(const Candidate& next, const Fingerprint& earlier) {
  const auto differs = [&](const ArgumentSum& part) {
    const auto now = std::ranges::find(next.arguments, part.name, &ArgumentSum::name);
    return now != next.arguments.end() && now->value != part.value;
  };
  return next.tool->key.empty() || std::ranges::none_of(identity_of(*next.tool, earlier), differs);
}

// A model may reword a call that it repeats, but an item's arguments come from its list. So among
// siblings, all arguments serve as the key of a tool that has none. If the earlier call's tool is
// gone, any other with an effect may be it under a new name.
bool may_repeat(const Candidate& next, const Call& earlier) {
  if (earlier.tool == next.call->tool) {
    const Fingerprint arguments = fingerprint_of(next.tool, earlier.arguments);
    return next.tool->key.empty() && are_siblings(*next.call, earlier)
               ? identity_of(*next.tool, arguments) == identity_of(*next.tool, next.arguments)
               : may_repeat(next, arguments);
  }
  return next.tool->effect != Effect::none &&
         find_tool(next.session->config.agent, earlier.tool) == nullptr;
}

// A parameter of the key that the earlier call lacks may have had another name. Then its value is
// among that call's arguments.
bool is_same_call(const Candidate& next, const Fingerprint& identity, const Fingerprint& earlier) {
  const Fingerprint shared = identity_of(*next.tool, earlier);
  const auto was_given = [&](const ArgumentSum& part) {
    return std::ranges::count(shared, part.name, &ArgumentSum::name) > 0 ||
           (!next.tool->key.empty() &&
            std::ranges::count(earlier, part.value, &ArgumentSum::value) > 0);
  };
  return std::ranges::includes(identity, shared) && std::ranges::all_of(identity, was_given);
}

Ruling hold_for(Hold hold, const Entries& entries) {
  Ruling ruling{Ruling::Kind::hold, hold};
  for (const LedgerEntry& entry : entries) {
    ruling.precedents.push_back(entry.call);
  }
  return ruling;
}

// The first row of the table: calls whose outcome is not known yet.
Ruling rule_on_unsettled(const Candidate& next, const Entries& entries) {
  const Calls& calls = next.session->calls;
  Ruling held{Ruling::Kind::hold, Hold::in_doubt};
  for (const Call& earlier : calls.in_doubt) {
    if (may_repeat(next, earlier) && !is_overridden(*next.call, earlier.id)) {
      held.precedents.push_back(earlier.id);
    }
  }
  bool is_running = false;
  for (const LedgerEntry& entry : entries) {
    if (entry.state <= EntryState::in_doubt && may_repeat(next, entry.arguments)) {
      is_running = is_running || entry.state == EntryState::running;
      if (entry.state == EntryState::in_doubt && !is_overridden(*next.call, entry.call)) {
        held.precedents.push_back(entry.call);
      }
    }
  }
  if (!held.precedents.empty()) {
    return held;
  }
  const auto is_news = [&](const Settlement& told) {
    return told.verdict.happened && may_repeat(next, told.subject) &&
           !is_overridden(*next.call, told.subject.id);
  };
  if (next.call->origin == Origin::model && std::ranges::any_of(calls.settlements, is_news)) {
    return {Ruling::Kind::confirmed};
  }
  return {is_running ? Ruling::Kind::wait : Ruling::Kind::run};
}

// The model has read that the call was made earlier, can still see that, and makes it again.
bool insists(const Candidate& next, const LedgerEntry& entry) {
  const Session& session = *next.session;
  return next.call->origin == Origin::model && entry.state == EntryState::reused && entry.is_own &&
         entry.ref < session.conversation.last_reply &&
         !contains(session.context.window.folded, entry.ref);
}

// Another agent of the family made it, with a tool that has the same name and runs something else.
bool is_namesake(const Candidate& next, const LedgerEntry& entry) {
  return !entry.is_own && entry.implementation != 0 &&
         entry.implementation != implementation_of(next.session->config.agent, next.tool);
}

// The rows for calls that succeeded. `made` has those with the call's key, or else its arguments.
Ruling rule_on_successes(const Candidate& next, const Entries& made, const Ledger& ledger) {
  const auto any = [&](const auto& holds) { return std::ranges::any_of(made, holds); };
  if (any(&LedgerEntry::other_branch)) {
    return hold_for(Hold::other_branch, made);
  }
  // It was held for a call in doubt, which has turned out to have happened.
  if (any([&](const LedgerEntry& entry) {
        return std::ranges::count(next.call->precedents, entry.call, &Precedent::call) > 0 &&
               entry.arguments == next.arguments;
      })) {
    return hold_for(Hold::repeat, made);
  }
  // A subagent that takes another's place does not know what that one has done.
  if (made.empty() || next.tool->key.empty()) {
    return any(&LedgerEntry::is_cut_short) ? hold_for(Hold::repeat, made) : Ruling();
  }
  if (any([](const LedgerEntry& entry) { return entry.may_be_undone && !entry.is_own; })) {
    return hold_for(Hold::repeat, made);
  }
  if (any(&LedgerEntry::is_renamed)) {
    return hold_for(Hold::renamed, made);
  }
  if (any([&](const LedgerEntry& entry) { return entry.arguments != next.arguments; })) {
    return hold_for(Hold::same_key, made);
  }
  if (any([&](const LedgerEntry& entry) { return is_namesake(next, entry); })) {
    return hold_for(Hold::namesake, made);
  }
  const LedgerEntry& latest = *std::ranges::max_element(made, {}, &LedgerEntry::ref);
  std::optional<EarlierCall> earlier = ledger.look_up(latest);
  if (!earlier || any([&](const LedgerEntry& entry) { return insists(next, entry); })) {
    return hold_for(Hold::repeat, made);
  }
  // What a user has taken out of the prompt must not come back this way.
  if (next.call->origin == Origin::model && any([&](const LedgerEntry& entry) {
        return entry.is_own &&
               std::ranges::count(next.session->context.window.excluded, entry.ref) > 0;
      })) {
    earlier->output.clear();
  }
  return {.kind = Ruling::Kind::reuse, .earlier = std::move(*earlier)};
}

// The session has made the call since, or found that it acted. Its row says so too, unless it is
// from before a fork or a move.
bool is_made_good(const LedgerEntry& failed, const Entries& made) {
  return failed.is_own && std::ranges::any_of(made, [&](const LedgerEntry& entry) {
           return entry.is_own && entry.state == EntryState::succeeded && entry.ref > failed.ref;
         });
}

// The row for a call that failed, where the tool has a check: it may have acted first.
Ruling rule_on_failure(const Candidate& next, const LedgerEntry& failed, const Ledger& ledger) {
  // A check may read the workspace, and each branch has one of its own.
  if (failed.is_renamed || is_namesake(next, failed) ||
      (failed.other_branch && failed.has_other_files)) {
    return hold_for(Hold::unverified, {failed});
  }
  const auto checked = std::ranges::find(next.call->checks, failed.call, &CheckEnded::earlier);
  if (checked == next.call->checks.end()) {
    std::optional<EarlierCall> earlier = ledger.look_up(failed);
    return earlier ? Ruling{.kind = Ruling::Kind::check, .earlier = std::move(*earlier)}
                   : hold_for(Hold::unverified, {failed});
  }
  if (checked->verdict != CheckVerdict::happened) {
    return checked->verdict == CheckVerdict::not_happened ? Ruling()
                                                          : hold_for(Hold::unverified, {failed});
  }
  if (failed.other_branch || failed.arguments != next.arguments) {
    return hold_for(failed.other_branch ? Hold::other_branch : Hold::same_key, {failed});
  }
  return {.kind = Ruling::Kind::reuse, .earlier = {.id = failed.call, .output = checked->output}};
}

// A model that retries may write 17 as "17", or null for what it left out.
Json as_meant(const Json& value) {
  if (value.is_string()) {
    return parse_json(value.text()).value_or(value);
  }
  if (value.is_array()) {
    Json::Array items;
    std::ranges::transform(value.items(), std::back_inserter(items), as_meant);
    return items;
  }
  Json::Object members;
  for (const auto& [name, member] : value.members()) {
    if (!member.is_null()) {
      members.push_back({name, as_meant(member)});
    }
  }
  return value.is_object() ? Json(std::move(members)) : value;
}

}  // namespace

Fingerprint fingerprint_of(const Tool* tool, const std::string& arguments) {
  Json given = parse_json(arguments).value_or(Json());
  if (tool != nullptr && given.is_object() &&
      tool->parameters.find("default") != std::string::npos) {
    const Json schema = parse_json(tool->parameters).value_or(Json());
    for (const auto& [name, parameter] : schema["properties"].members()) {
      if (given[name].is_null()) {
        given.set(name, parameter["default"]);
      }
    }
  }
  Fingerprint sums = {{exact_spelling, 0}};
  for (const auto& [name, value] : given.members()) {
    if (!value.is_null()) {
      sums.push_back({checksum(name), checksum(canonical(as_meant(value)))});
      sums.front().value += checksum(canonical(value), checksum(name));
    }
  }
  std::ranges::sort(sums);
  return sums;
}

std::uint64_t implementation_of(const Agent& agent, const Tool* tool) {
  if (tool == nullptr || tool->kind == ToolKind::runtime) {
    return 0;
  }
  const Command& command = tool->command;
  std::uint64_t sum = checksum_of_all({tool->url, tool->server, tool->remote_name}, 0);
  for (std::size_t i = 0; i < command.words.size(); ++i) {
    const AgentFile* script = command.script == i ? find_file(agent, command.words[i]) : nullptr;
    sum = checksum(script != nullptr ? script->content : command.words[i], sum);
  }
  const Subagent* subagent = find_subagent(agent, tool->name);
  return subagent != nullptr ? checksum(subagent->definition.agent.name, sum) : sum;
}

Fingerprint identity_of(const Tool& tool, const Fingerprint& arguments) {
  Fingerprint identity = arguments;
  std::erase_if(identity, [&](const ArgumentSum& argument) {
    const auto names_it = [&](const std::string& name) { return checksum(name) == argument.name; };
    return tool.key.empty() ? argument.name == exact_spelling
                            : std::ranges::none_of(tool.key, names_it);
  });
  return identity;
}

// A model behind a program may reword a call, so one whose outcome is not known is no sibling.
bool are_siblings(const Call& call, const Call& other) {
  if (call.origin == Origin::program) {
    return other.state < CallState::interrupted || other.effect == Effect::none;
  }
  return call.origin == Origin::step && other.origin == Origin::step && call.step == other.step &&
         call.undoes == other.undoes;
}

bool may_repeat(const Session& session, const Call& call, const Tool& tool, const Call& earlier) {
  return may_repeat({&session, &call, &tool, fingerprint_of(&tool, call.arguments)}, earlier);
}

Ruling rule_on(const Session& session, const Call& call, const Tool& tool, const Ledger& ledger) {
  const bool is_once = tool.effect == Effect::once;
  if (!is_once && session.calls.in_doubt.empty() && session.calls.settlements.empty()) {
    return {};
  }
  const Candidate next{&session, &call, &tool, fingerprint_of(&tool, call.arguments)};
  const Entries entries = is_once ? ledger.entries_for(call) : Entries();
  Ruling ruling = rule_on_unsettled(next, entries);
  if (ruling.kind != Ruling::Kind::run || is_built_in(&tool)) {
    return ruling;
  }

  const Fingerprint identity = identity_of(tool, next.arguments);
  Entries made;
  Entries failed;
  for (const LedgerEntry& entry : entries) {
    if (entry.state > EntryState::in_doubt && is_same_call(next, identity, entry.arguments) &&
        !is_overridden(call, entry.call)) {
      (entry.state == EntryState::failed ? failed : made).push_back(entry);
    }
  }
  ruling = rule_on_successes(next, made, ledger);
  // A check that finds an effect ends the call, and the row of the session's own latest failure
  // with it.
  std::ranges::stable_sort(failed, std::greater(),
                           [](const LedgerEntry& entry) { return entry.is_own ? entry.ref : 0; });
  for (const LedgerEntry& entry : failed) {
    if (ruling.kind == Ruling::Kind::run && has_check(tool) && !is_made_good(entry, made)) {
      ruling = rule_on_failure(next, entry, ledger);
    }
  }
  return ruling;
}

}  // namespace perdure
