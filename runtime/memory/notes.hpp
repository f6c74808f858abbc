#pragma once

// Making notes, and reading those that users write as JSON.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "checkpoints/note_store.hpp"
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

}  // namespace perdure
