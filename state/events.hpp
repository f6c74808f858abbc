#pragma once

// Everything that can change a session. Member names and `type`s are the storage format.

#include <string_view>
#include <variant>

#include "state/calls.hpp"
#include "state/configuration.hpp"
#include "state/context_events.hpp"
#include "state/conversation.hpp"
#include "state/graph.hpp"
#include "state/lifecycle.hpp"
#include "state/memory_events.hpp"
#include "state/provenance.hpp"
#include "state/waits.hpp"
#include "state/work.hpp"
#include "support/time.hpp"

namespace perdure {

using EventVariant =
    std::variant<Began, WorkspaceSet, WorkspaceSeen, AgentSet, Resumed, Imported, Moved, Reclaimed,
                 Forked, FilesRecorded, Quoted, GraphCheckpointed, GraphWritten, GraphPruned,
                 Trusted, Cancelled, Stopped, StepsPlanned, StepCompleted, VariablesSet, Pinned,
                 MessageAdded, Queued, Unpinned, Folded, Unfolded, Excluded, Retrieved,
                 SummaryBegan, Summarized, Billed, Counted, WindowLearned, Overflowed, ModelAsked,
                 ModelReplied, TurnEnded, StepCalled, ApprovalAsked, Approved, Denied, CallStarted,
                 CallLost, InvestigationBegan, CallCleared, CallFinished, Settled, CallPaused,
                 Answered, ToolsListed, FellBack, Withheld, Exchanged, Remembered, Concluded,
                 Consulted, CallWithdrawn, CheckBegan, CheckEnded, Elicited, StepBegan, ItemSkipped,
                 ItemFailed, Reviewed, ProgramOpened, ProgramCalled, ProgramAsked, ProgramReturned,
                 Woken, TimeUp, ClockSetBack, Signalled, SignalTaken, ToolsOffered, AgentsMdRead,
                 SkillLoaded, MoveAsked, Released, Withdrawn>;

// This only moves the variant's special members out of line. They have a case for each event, and
// every file that held an event would otherwise compile them again.
struct Event : EventVariant {
  using EventVariant::EventVariant;
  Event();
  Event(const Event& other);
  Event(Event&& other) noexcept;
  Event& operator=(const Event& other);
  Event& operator=(Event&& other) noexcept;
  ~Event();
  bool operator==(const Event& other) const;
};

[[nodiscard]] std::string_view type_of(const Event& event);

// Whether a person can post it to a session's inbox.
[[nodiscard]] bool is_decision(const Event& event);

// An event in a session's log. Order comes from `seq` alone; clocks differ between machines.
struct Entry {
  Seq seq = 0;
  int turn = 0;  // The turn that it is part of, or follows.
  Milliseconds time = 0;
  Event event;
  bool operator==(const Entry&) const = default;
};

}  // namespace perdure
