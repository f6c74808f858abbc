#pragma once

// A session's past: its log as rows, and what it had after each turn. Only the part that is asked
// for is read, and a turn that has not finished is bad input.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/session_view.hpp"

namespace perdure {

struct LogRequest {
  std::string session;
  Seq after = 0;  // A seq, or for a list of turns, a turn.
  std::size_t limit = 100;
};
BOOST_DESCRIBE_STRUCT(LogRequest, (), (session, after, limit))

struct EntryView {
  Seq seq = 0;
  int turn = 0;
  Milliseconds time = 0;
  Json::Object event;  // In the stored format.
};
BOOST_DESCRIBE_STRUCT(EntryView, (), (seq, turn, time, event))

// A page also ends once it holds a mebibyte.
[[nodiscard]] Paged<EntryView, Seq> list_events(const Requester& who, const LogRequest& request);

BOOST_DEFINE_ENUM_CLASS(CheckpointKind, delta, snapshot)

struct CheckpointRow {
  Seq seq = 0;
  int turn = 0;
  CheckpointKind kind = CheckpointKind::delta;
  std::size_t bytes = 0;  // Before compression.
  std::string event;
};
BOOST_DESCRIBE_STRUCT(CheckpointRow, (), (seq, turn, kind, bytes, event))

// The limit counts events, and not the snapshots among them.
[[nodiscard]] Paged<CheckpointRow, Seq> list_checkpoints(const Requester& who,
                                                         const LogRequest& request);

struct ZoneTokens {
  std::size_t role = 0;
  std::size_t knowledge = 0;
  std::size_t history = 0;
};
BOOST_DESCRIBE_STRUCT(ZoneTokens, (), (role, knowledge, history))

struct TurnUsage {
  std::size_t input_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t output_tokens = 0;
};
BOOST_DESCRIBE_STRUCT(TurnUsage, (), (input_tokens, cached_tokens, output_tokens))

struct TurnCall {
  std::string call;
  std::string tool;
  std::string arguments;
  Omittable<std::string> outcome;
  Omittable<std::string> result;
};
BOOST_DESCRIBE_STRUCT(TurnCall, (), (call, tool, arguments, outcome, result))

BOOST_DEFINE_ENUM_CLASS(MarkKind, snapshot, crash, fold, step, approval, failure, fallback, fork,
                        import, move, pause, cancel, withdrawal, retry, undo, wait, signal,
                        recovery)

// Something that happened to the session before or during a turn.
struct TurnMark {
  MarkKind kind = MarkKind::snapshot;
  std::string detail;
  Seq seq = 0;
  Omittable<std::string> call;  // The one that it is about.
};
BOOST_DESCRIBE_STRUCT(TurnMark, (), (kind, detail, seq, call))

// Its texts are shortened.
struct TurnRow {
  int turn = 0;
  std::string time;
  Seq first_seq = 0;
  Seq last_seq = 0;
  std::string mode;
  std::size_t budget = 0;
  ZoneTokens tokens;
  std::size_t shared_tokens = 0;
  TurnUsage usage;
  std::string input;
  std::string text;
  std::vector<TurnCall> calls;
  std::vector<TurnMark> marks;
  Omittable<bool> open;
};
BOOST_DESCRIBE_STRUCT(TurnRow, (),
                      (turn, time, first_seq, last_seq, mode, budget, tokens, shared_tokens, usage,
                       input, text, calls, marks, open))

[[nodiscard]] Paged<TurnRow, int> list_turns(const Requester& who, const LogRequest& request);

struct FindRequest {
  std::string session;
  std::string text;
  static constexpr std::array required = {"text"};
};
BOOST_DESCRIBE_STRUCT(FindRequest, (), (session, text))

struct FoundTurns {
  std::vector<int> turns;  // Ascending.
};
BOOST_DESCRIBE_STRUCT(FoundTurns, (), (turns))

// Those of list_turns() that have the text, in any case, in a whole message, reply, call, result or
// mark. It reads all of the log.
[[nodiscard]] FoundTurns find_turns(const Requester& who, const FindRequest& request);

struct DiffRequest {
  std::string session;
  int from = 0;
  int to = 0;
  bool patch = false;
  static constexpr std::array required = {"from", "to"};
};
BOOST_DESCRIBE_STRUCT(DiffRequest, (), (session, from, to, patch))

BOOST_DEFINE_ENUM_CLASS(ChangeKind, added, removed, changed)

struct StepDiff {
  std::string id;
  ChangeKind change = ChangeKind::added;
  std::optional<StepView> from;
  std::optional<StepView> to;
};
BOOST_DESCRIBE_STRUCT(StepDiff, (), (id, change, from, to))

struct VariableDiff {
  std::string name;
  ChangeKind change = ChangeKind::added;
  std::optional<Json> from;
  std::optional<Json> to;
};
BOOST_DESCRIBE_STRUCT(VariableDiff, (), (name, change, from, to))

struct FileDiff {
  std::string path;
  ChangeKind change = ChangeKind::added;
  std::optional<FileEntry> from;
  std::optional<FileEntry> to;
};
BOOST_DESCRIBE_STRUCT(FileDiff, (), (path, change))

struct TurnDiff {
  std::string id;
  int from = 0;
  int to = 0;
  std::vector<StepDiff> steps;
  std::vector<VariableDiff> variables;
  std::vector<FileDiff> files;
  Omittable<std::string> patch;  // If it was asked for.
};
BOOST_DESCRIBE_STRUCT(TurnDiff, (), (id, from, to, steps, variables, files, patch))

[[nodiscard]] TurnDiff diff_turns(const Requester& who, const DiffRequest& request);

struct FileRequest {
  std::string session;
  int turn = 0;
  std::string path;  // As a diff gives it. No file of this machine is read.
  static constexpr std::array required = {"turn", "path"};
};
BOOST_DESCRIBE_STRUCT(FileRequest, (), (session, turn, path))

struct FileView {
  std::string path;
  std::optional<std::uint64_t> size;
  std::optional<std::string> text;  // Nothing if the file is absent, large or binary.
};
BOOST_DESCRIBE_STRUCT(FileView, (), (path, size, text))

[[nodiscard]] FileView view_file(const Requester& who, const FileRequest& request);

}  // namespace perdure
