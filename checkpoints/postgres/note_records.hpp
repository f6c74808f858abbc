#pragma once

// Notes and terms as the schema's functions take them, and as its tables give them back.

#include <string>
#include <vector>

#include "checkpoints/note_store.hpp"
#include "checkpoints/postgres/values.hpp"
#include "support/json.hpp"

namespace perdure {

// Stands for a name of any length. Users choose names, and must not be able to make two collide.
[[nodiscard]] std::string name_key(std::string_view name);

// `owner` is the scope or the session.
[[nodiscard]] std::int64_t term_key(std::string_view owner, std::string_view term);
[[nodiscard]] std::int64_t text_sum(std::string_view text);

[[nodiscard]] Json change_row(const NoteChange& change);
[[nodiscard]] Json history_row(const std::string& session, const EventTerms& text);

[[nodiscard]] std::string note_place(const std::string& scope);
[[nodiscard]] std::string stamp_place(const std::string& scope);
[[nodiscard]] std::string vector_place(const std::string& scope, std::string_view model_key,
                                       NoteNumber number);

// From the columns number, time and record.
[[nodiscard]] Note note_in(const Rows& rows, int row, const std::string& scope);

// From a row for each term, or one for none: the number of texts, their length, and its postings.
[[nodiscard]] Postings postings_in(const Rows& rows, std::size_t terms);

// Of the columns from the second on: time, length, terms as text, counts, and their checksum.
[[nodiscard]] bool has_sound_terms(const Rows& rows, int row);

}  // namespace perdure
