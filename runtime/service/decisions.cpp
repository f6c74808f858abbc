#include "runtime/service/decisions.hpp"

#include <algorithm>

#include <boost/describe/enum_to_string.hpp>
#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/service/steering.hpp"
#include "runtime/sessions/inbox.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// An id is the call's, this mark, the kind's first letter, and the start of the call's version.
constexpr char decision_mark = '.';

char letter_of(DecisionKind kind) { return boost::describe::enum_to_string(kind, "")[0]; }

std::vector<update::DecisionNeeded> open_decisions(const OpenCalls& calls) {
  std::vector<update::DecisionNeeded> all;
  const auto add = [&](const CallView& call, DecisionKind kind) {
    const std::string asked = letter_of(kind) + call.version.substr(0, 8);
    all.push_back({call, kind, call.call + decision_mark + asked});
  };
  for (const CallView& call : calls_to_decide(calls)) {
    add(call, call.question ? DecisionKind::question : DecisionKind::approval);
  }
  for (const CallView& call : calls.unknown) {
    add(call, DecisionKind::doubt);
  }
  return all;
}

DecideRequest request_for(const update::DecisionNeeded& needed, const Verdict& verdict) {
  const std::string& id = verdict.session;
  if (needed.kind == DecisionKind::doubt) {
    return SettleRequest{id, needed.call, verdict.yes, verdict.text, needed.version};
  }
  if (!verdict.yes) {
    return DenyRequest{id, needed.call, verdict.text, needed.version};
  }
  if (needed.kind == DecisionKind::approval) {
    return ApproveRequest{id, needed.call, verdict.arguments, needed.version};
  }
  if (trim(verdict.text).empty()) {
    throw bad_input(fmt::format("call {} asks a question, so it needs an answer", needed.call));
  }
  return AnswerRequest{id, needed.call, verdict.text, needed.version};
}

// What people have said to the request that this verdict is about, if anything.
std::optional<bool> said_before(Store& store, const Verdict& verdict) {
  const std::optional<DecisionKind> kind = kind_of_decision(verdict.call);
  const std::string call = verdict.call.substr(0, verdict.call.rfind(decision_mark));
  std::optional<bool> said;
  const auto note = [&](const Event& event) {
    const auto* settled = std::get_if<Settled>(&event);
    if (said != verdict.yes && call_in(event) == call && !std::holds_alternative<Woken>(event) &&
        (!kind || (kind == DecisionKind::doubt) == (settled != nullptr))) {
      said = settled != nullptr ? settled->happened : !std::holds_alternative<Denied>(event);
    }
    return true;
  };
  for (const std::string& member : family_of(store, verdict.session)) {
    if (const std::optional<Log> log = open_log(store, member)) {
      scan(*log, {1, log->head.seq},
           [&](const Entry& entry, std::size_t) { return note(entry.event); },
           {Approved::type, Denied::type, Answered::type, Settled::type});
      std::ranges::for_each(inbox_events(*log), note);
    }
  }
  return said;
}

}  // namespace

std::vector<update::DecisionNeeded> decisions_needed(const SessionView& session) {
  const bool waits =
      session.status == SessionStatus::waiting || session.status == SessionStatus::sleeping;
  return waits ? open_decisions(session) : std::vector<update::DecisionNeeded>();
}

std::optional<DecisionKind> kind_of_decision(const std::string& id) {
  const std::size_t mark = id.rfind(decision_mark);
  for (const auto kind : {DecisionKind::approval, DecisionKind::question, DecisionKind::doubt}) {
    if (mark != std::string::npos && id[mark + 1] == letter_of(kind)) {
      return kind;
    }
  }
  return std::nullopt;
}

void respond(const Requester& who, const Verdict& verdict) {
  for (const update::DecisionNeeded& needed :
       open_decisions(view_session(who, {verdict.session}))) {
    if (verdict.call == needed.id || verdict.call == needed.call) {
      Requester unkeyed = who;  // One request may bring several verdicts.
      unkeyed.key.clear();
      record_decision(unkeyed, request_for(needed, verdict));
      return;
    }
  }
  if (verdict.may_be_late) {
    return;
  }
  if (const std::optional<bool> said = said_before(*who.storage.store, verdict);
      said != verdict.yes) {
    const std::string name = brief(verdict.call, 80);
    throw bad_input(said ? fmt::format("'{}' has already been decided the other way", name)
                         : fmt::format("nothing waits for a decision on '{}'", name));
  }
}

}  // namespace perdure
