#include "runtime/service/views/turn_marks.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/loop/reasons.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using MaybeMark = std::optional<TurnMark>;

TurnMark new_mark(MarkKind kind, const std::string& detail, const std::string& call = {}) {
  TurnMark mark{kind, brief(detail, 200)};
  if (!call.empty()) {
    mark.call = call;
  }
  return mark;
}

std::string by_whom(const std::string& name) { return name.empty() ? "" : " by " + name; }

MaybeMark mark_for(const auto&) { return std::nullopt; }

MaybeMark mark_for(const ItemFailed& e) { return new_mark(MarkKind::failure, e.reason); }
MaybeMark mark_for(const StepCompleted& e) { return new_mark(MarkKind::step, e.id); }
MaybeMark mark_for(const FellBack& e) { return new_mark(MarkKind::fallback, e.reason); }
MaybeMark mark_for(const Forked& e) { return new_mark(MarkKind::fork, e.parent); }

MaybeMark mark_for(const Imported& e) {
  return new_mark(MarkKind::import, e.copy ? "a copy" : "moved here");
}

MaybeMark mark_for(const Moved& e) {
  return new_mark(MarkKind::move, "it moved " + (e.to.empty() ? "away from here" : "to " + e.to));
}

MaybeMark mark_for(const Reclaimed&) { return new_mark(MarkKind::move, "it was taken back"); }

MaybeMark mark_for(const Folded& e) {
  if (std::ranges::none_of(e.spans, [](Span span) { return span.first <= span.last; })) {
    return std::nullopt;
  }
  return new_mark(MarkKind::fold, e.reason);
}

MaybeMark mark_for(const Stopped& e) {
  if (e.status == Status::failed || e.cause == StopCause::outage) {
    return new_mark(MarkKind::failure, describe_failure(e));
  }
  if (e.status == Status::interrupted && e.cause == StopCause::none) {
    return new_mark(MarkKind::crash, "its process ended while it ran");
  }
  return std::nullopt;
}

MaybeMark mark_for(const Released&) {
  return new_mark(MarkKind::pause, "its process was asked to let it go");
}

MaybeMark mark_for(const Cancelled& e) {
  return new_mark(MarkKind::cancel, fmt::format("it was cancelled{}{}", by_whom(e.decided_by),
                                                e.undo ? ", with its steps to be undone" : ""));
}

MaybeMark mark_for(const Withdrawn&) {
  return new_mark(MarkKind::withdrawal, "a queued message was withdrawn");
}

MaybeMark mark_for(const StepCalled& e) {
  if (e.attempt > 1) {
    const std::string delay = e.delay > 0 ? ", after " + format_duration(e.delay) : "";
    return new_mark(MarkKind::retry, fmt::format("attempt {}{}", e.attempt, delay), e.call);
  }
  if (!e.undo.empty()) {
    return new_mark(MarkKind::undo, fmt::format("it undoes step '{}'", e.step), e.call);
  }
  return std::nullopt;
}

MaybeMark mark_for(const ApprovalAsked& e) {
  if (e.hold <= Hold::answer) {
    return new_mark(MarkKind::approval, describe_hold(e), e.call);
  }
  const std::string limit = format_duration(e.limit);
  if (e.hold == Hold::time) {
    return new_mark(MarkKind::wait, "it sleeps for " + limit, e.call);
  }
  return new_mark(MarkKind::wait,
                  fmt::format("it waits for the event '{}'{}", e.detail,
                              e.limit > 0 ? ", for at most " + limit : ""),
                  e.call);
}

MaybeMark mark_for(const TimeUp& e) {
  return new_mark(MarkKind::wait, e.deadline ? "its deadline passed" : "its time was up", e.call);
}

MaybeMark mark_for(const Signalled& e) {
  return new_mark(MarkKind::signal, fmt::format("the event '{}' came", e.name));
}

MaybeMark mark_for(const Elicited& e) {
  return new_mark(MarkKind::approval, "its server asks a question", e.call);
}

MaybeMark mark_for(const Approved& e) {
  return new_mark(MarkKind::approval, "approved" + by_whom(e.decided_by), e.call);
}

MaybeMark mark_for(const Answered& e) {
  return new_mark(MarkKind::approval, "answered" + by_whom(e.decided_by), e.call);
}

MaybeMark mark_for(const Denied& e) {
  const std::string reason = e.reason.empty() ? "" : ": " + e.reason;
  return new_mark(MarkKind::approval, "denied" + by_whom(e.decided_by) + reason, e.call);
}

MaybeMark mark_for(const Settled& e) {
  return new_mark(MarkKind::approval,
                  fmt::format("settled{}: it {}{}", by_whom(e.decided_by),
                              e.happened ? "happened" : "did not happen",
                              e.result.empty() ? "" : ", with the result " + e.result),
                  e.call);
}

MaybeMark mark_for(const CallCleared& e) {
  return new_mark(MarkKind::recovery,
                  e.may_have_happened ? "it was interrupted, and is safe to run again"
                                      : "it was interrupted, and found not to have happened",
                  e.call);
}

MaybeMark mark_for(const CheckEnded& e) {
  const char* finding = "could not tell what became of it";
  if (e.verdict == CheckVerdict::happened) {
    finding = "found that it had happened";
  } else if (e.verdict == CheckVerdict::not_happened) {
    finding = "found that it had not happened";
  }
  return new_mark(MarkKind::recovery,
                  fmt::format("a check of the earlier call {} {}", e.earlier, finding), e.call);
}

// For a call that its investigation has ended.
TurnMark mark_for_finding(const CallFinished& e) {
  const char* finding = "it was not run again";
  if (e.outcome == Outcome::succeeded) {
    finding = "a check found that it had happened";
  } else if (e.outcome == Outcome::unknown) {
    finding = "nothing could tell whether it happened";
  }
  return new_mark(MarkKind::recovery, fmt::format("it gave no result, and {}", finding), e.call);
}

}  // namespace

std::optional<TurnMark> Marker::mark_of(const Event& event) {
  if (const auto* began = std::get_if<InvestigationBegan>(&event)) {
    investigated_.insert(began->call);
  } else if (const auto* cleared = std::get_if<CallCleared>(&event)) {
    investigated_.erase(cleared->call);
  } else if (const auto* settled = std::get_if<Settled>(&event)) {
    investigated_.erase(settled->call);
  } else if (const auto* finished = std::get_if<CallFinished>(&event);
             finished != nullptr && investigated_.erase(finished->call) > 0) {
    return mark_for_finding(*finished);
  }
  return std::visit([](const auto& held) { return mark_for(held); }, event);
}

}  // namespace perdure
