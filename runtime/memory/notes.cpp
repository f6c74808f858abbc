#include "runtime/memory/notes.hpp"

#include <algorithm>
#include <unordered_map>

#include <fmt/core.h>

#include "runtime/context/search.hpp"
#include "state/memory.hpp"
#include "support/credentials.hpp"
#include "support/hash.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_label_bytes = 1000;
constexpr std::size_t max_labels = 1000;

std::string label_in(const Json& value, std::string_view key) {
  const std::string& text = value.is_number() ? value.digits() : value.text();
  if (!(value.is_null() || value.is_string() || value.is_number()) ||
      text.size() > max_label_bytes) {
    throw bad_input(fmt::format("'{}' must be text of at most {} bytes", key, max_label_bytes));
  }
  return text;
}

// A list, or one alone.
std::vector<std::string> labels_in(const Json& value, std::string_view key) {
  if (value.items().size() > max_labels) {
    throw bad_input(fmt::format("'{}' holds at most {} entries", key, max_labels));
  }
  std::vector<std::string> labels;
  for (const Json& item : value.is_array() ? value.items() : Json::Array{value}) {
    labels.push_back(label_in(item, key));
  }
  std::erase(labels, "");
  return labels;
}

}  // namespace

std::string tag_term(std::string_view tag) {
  return fmt::format("\x01{}", head(fold_forms(tag), max_term_bytes - 1));
}

NewNote new_note(Note note, std::string thread) {
  Terms terms = terms_of(note.text);
  for (const std::string& tag : note.tags) {
    terms.counts[tag_term(tag)] = 1;
  }
  return {std::move(note), std::move(terms), std::move(thread)};
}

void check_intake(const Intake& intake) {
  for (const Refusal& refusal : {check_scope(intake.scope), check_note("any", intake.tags)}) {
    if (refusal) {
      throw bad_input(*refusal);
    }
  }
}

GivenNote note_from(const Json& value, const Intake& intake) {
  if (!value["text"].is_string()) {
    throw bad_input("a note is a JSON object with a string under 'text'");
  }
  Note note{.id = label_in(value["id"], "id"),
            .text = redact(intake.secrets, value["text"].text()),
            .source = redact(intake.secrets, label_in(value["source"], "source")),
            .tags = intake.tags,
            .time = wall_clock()};
  for (const std::string& tag : labels_in(value["tags"], "tags")) {
    if (std::ranges::count(note.tags, tag) == 0) {
      note.tags.push_back(redact(intake.secrets, tag));
    }
  }
  if (const Refusal refusal = check_note(note.text, note.tags)) {
    throw bad_input(*refusal);
  }
  if (holds_private_key(note.text) || holds_secret(intake.secrets, note.id)) {
    throw bad_input("the note holds a private key, or its id a secret");
  }
  if (note.id.empty()) {
    note.id = digest(note.source + '\n' + note.text).substr(0, 16);
  }
  return {std::move(note), labels_in(value["replaces"], "replaces")};
}

std::vector<GivenNote> notes_in_lines(std::string_view text, const Intake& intake) {
  std::vector<GivenNote> notes;
  std::unordered_map<std::string, std::size_t> places;
  read_json_lines(text, "", [&](const Json& value) {
    GivenNote given = note_from(value, intake);
    const auto [place, is_new] = places.try_emplace(given.note.id, notes.size());
    if (is_new) {
      notes.push_back(std::move(given));
    } else if (notes[place->second].note.text != given.note.text) {
      throw bad_input(fmt::format("an earlier line has the id '{}' too", brief(given.note.id, 80)));
    }
  });
  return notes;
}

void add_to_change(NoteChange& change, std::span<GivenNote> given) {
  std::unordered_map<std::string, std::size_t> last_replaced_by;
  for (std::size_t place = 0; place < given.size(); ++place) {
    for (std::string& id : given[place].replaces) {
      last_replaced_by[id] = place;
      change.removed.push_back(std::move(id));
    }
  }
  for (std::size_t place = 0; place < given.size(); ++place) {
    Note& note = given[place].note;
    if (const auto by = last_replaced_by.find(note.id);
        by == last_replaced_by.end() || by->second <= place) {
      note.origin = change.origin;
      std::string thread = note.source;
      change.added.push_back(new_note(std::move(note), std::move(thread)));
    }
  }
}

}  // namespace perdure
