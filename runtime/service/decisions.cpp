#include "runtime/service/decisions.hpp"

#include <algorithm>

#include <boost/describe/enum_to_string.hpp>
#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/service/steering.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/input.hpp"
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

bool is_yes(const Event& decision) {
  const auto* settled = std::get_if<Settled>(&decision);
  return settled != nullptr ? settled->happened : !std::holds_alternative<Denied>(decision);
}

// What people have said to the request that this verdict is about.
std::vector<Event> said_before(Store& store, const Verdict& verdict) {
  const std::optional<DecisionKind> kind = kind_of_decision(verdict.call);
  const std::string call = verdict.call.substr(0, verdict.call.rfind(decision_mark));
  std::vector<Event> said;
  const auto note = [&](const Event& event) {
    if (call_in(event) == call && !std::holds_alternative<Woken>(event) &&
        (!kind || (kind == DecisionKind::doubt) == std::holds_alternative<Settled>(event))) {
      said.push_back(event);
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

// A yes to other arguments, or another answer, is another decision.
bool is_same_decision(const Requester& who, const Event& said, const Verdict& verdict) {
  if (is_yes(said) != verdict.yes) {
    return false;
  }
  if (const auto* approved = std::get_if<Approved>(&said)) {
    return approved->arguments == (verdict.arguments ? serialize(*verdict.arguments) : "");
  }
  if (const auto* answered = std::get_if<Answered>(&said)) {
    const Session session = load_state(find_session(who.storage, verdict.session));
    return answered->text ==
           redact(secrets_of(session.config.agent), checked_text(verdict.text, "an answer"));
  }
  return true;
}

void require_same_decision(const Requester& who, const Verdict& verdict) {
  const std::vector<Event> said = said_before(*who.storage.store, verdict);
  if (std::ranges::any_of(
          said, [&](const Event& each) { return is_same_decision(who, each, verdict); })) {
    return;
  }
  const std::string name = brief(verdict.call, 80);
  if (said.empty()) {
    throw bad_input(fmt::format("nothing waits for a decision on '{}'", name));
  }
  std::string_view how = "decided the other way";
  if (is_yes(said.back()) == verdict.yes) {
    how = std::holds_alternative<Approved>(said.back()) ? "approved with other arguments"
                                                        : "given another answer";
  }
  throw bad_input(fmt::format("'{}' has already been {}", name, how));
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
  if (!verdict.may_be_late) {
    require_same_decision(who, verdict);
  }
}

}  // namespace perdure
