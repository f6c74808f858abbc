#pragma once

// Makes notes: from the JSON that users write, and from a session's log. Nothing here writes to the
// store; the caller applies the changes. Only next_backlog_step() does I/O, as it reads the log.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/note_store.hpp"
#include "checkpoints/reader.hpp"
#include "support/json.hpp"
#include "support/secrets.hpp"

namespace perdure {

// What is done to all notes that come in together.
struct Intake {
  std::string scope;
  std::vector<std::string> tags;  // Besides their own.
  Secrets secrets;                // Their values are taken out.
};

struct GivenNote {
  Note note;
  std::vector<std::string> replaces;
};

// A tag is indexed as a term that no text has. As with words, its case and form do not count.
[[nodiscard]] std::string tag_term(std::string_view tag);

[[nodiscard]] NewNote new_note(Note note, std::string thread);

// Throws bad input if the scope or a tag is not allowed.
void check_intake(const Intake& intake);

// {id, text, source, tags, replaces}, of which only the text is needed. Throws bad input.
[[nodiscard]] GivenNote note_from(const Json& value, const Intake& intake);

// One a line, in text from saved_text(). Throws bad input that names the line.
[[nodiscard]] std::vector<GivenNote> notes_in_lines(std::string_view text, const Intake& intake);

// Moves them into `change`, but for those that a later one replaces. Those with one source, if they
// name one, are taken to follow each other.
void add_to_change(NoteChange& change, std::span<GivenNote> given);

// The tag of the notes that are messages and answers.
inline constexpr std::string_view turn_tag = "turn";

struct BacklogStep {
  std::vector<NoteChange> changes;
  Seq indexed = 0;
  bool finished = true;
};

// The notes that follow from a bounded stretch of the log after `indexed`. `session` is as of the
// log's end. Their ids are SESSION#SEQ, so making them twice changes nothing.
[[nodiscard]] BacklogStep next_backlog_step(const Log& log, const Session& session, Seq indexed);

// The id of the note that comes from a session's event, and the reverse.
[[nodiscard]] std::string note_id(const std::string& session, Seq ref);
[[nodiscard]] Seq ref_of(const Note& note);

}  // namespace perdure
