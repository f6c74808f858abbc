#include "checkpoints/postgres/note_records.hpp"

#include <algorithm>

#include <boost/algorithm/hex.hpp>
#include <fmt/core.h>

#include "checkpoints/records.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t posting_bytes = 11;

Json as_bytea(const std::string& bytes) { return "\\x" + boost::algorithm::hex(bytes); }

// A path need not be UTF-8, and is the same origin when it comes back from JSON.
Json origin_key(const std::string& origin) { return name_key(to_utf8(origin)); }

std::int64_t terms_sum(Milliseconds time, std::uint64_t length, std::string_view terms,
                       std::string_view counts) {
  return text_sum(fmt::format("{} {} {} {}", time, length, terms, counts));
}

Json terms_row(const std::string& owner, const Terms& terms, Milliseconds time) {
  std::string keys;
  std::string counts;
  for (const auto& [term, count] : terms.counts) {
    keys += fmt::format("{}{}", keys.empty() ? "" : ",", term_key(owner, term));
    counts += static_cast<char>(std::min<std::uint32_t>(count, UINT8_MAX));
  }
  keys = '{' + keys + '}';
  return Json::Object{{"length", terms.length},
                      {"terms", keys},
                      {"counts", as_bytea(counts)},
                      {"terms_sum", terms_sum(time, terms.length, keys, counts)}};
}

// The record leaves the time out, so that equal records are notes that differ in nothing else.
Json note_row(const std::string& scope, const NewNote& added) {
  const Note& note = added.note;
  const std::string record =
      serialize(Json::Array{note.id, note.text, note.source,
                            Json::Array(note.tags.begin(), note.tags.end()), note.origin});
  Json row = terms_row(scope, added.terms, note.time);
  row.set("id", name_key(note.id));
  row.set("origin", note.origin.empty() ? Json() : origin_key(note.origin));
  row.set("thread", added.thread.empty() ? Json() : name_key(added.thread));
  row.set("distance", unrelated_distance);
  row.set("time", note.time);
  row.set("text_sum", text_sum(to_utf8(note.text)));
  row.set("record", as_bytea(with_checksum(note_place(scope), record)));
  return row;
}

}  // namespace

std::string name_key(std::string_view name) { return digest(name).substr(0, 24); }

std::int64_t term_key(std::string_view owner, std::string_view term) {
  return static_cast<std::int64_t>(checksum(term, checksum(owner)));
}

std::int64_t text_sum(std::string_view text) { return static_cast<std::int64_t>(checksum(text)); }

Json change_row(const NoteChange& change) {
  Json::Array removed;
  for (const std::string& id : change.removed) {
    removed.emplace_back(name_key(id));
  }
  Json::Array added;
  for (const NewNote& note : change.added) {
    added.push_back(note_row(change.scope, note));
  }
  Json row;
  row.set("scope", as_bytea(change.scope));
  row.set("origin", origin_key(change.origin));
  row.set("clears", change.clears);
  row.set("removed", std::move(removed));
  row.set("added", std::move(added));
  if (!change.stamp.empty()) {
    const std::string place = stamp_place(change.scope);
    row.set("name", as_bytea(with_checksum(place, to_utf8(change.origin))));
    row.set("stamp", as_bytea(with_checksum(place, change.stamp)));
  }
  return row;
}

Json history_row(const std::string& session, const EventTerms& text) {
  Json row = terms_row(session, text.terms, 0);
  row.set("number", text.seq);
  return row;
}

std::string note_place(const std::string& scope) { return "note " + scope; }
std::string stamp_place(const std::string& scope) { return "stamp " + scope; }

std::string vector_place(const std::string& scope, std::string_view model_key, NoteNumber number) {
  return fmt::format("vector {} {} {}", model_key, number, scope);
}

Note note_in(const Rows& rows, int row, const std::string& scope) {
  const Json record = parse_stored_json(without_checksum(note_place(scope), rows.bytes(row, 2)));
  const Json::Array& parts = record.items();
  Note note{.id = parts.at(0).text(),
            .text = parts.at(1).text(),
            .source = parts.at(2).text(),
            .time = rows.number(row, 1),
            .origin = parts.at(4).text(),
            .number = rows.count(row, 0)};
  note.tags = texts_in(parts.at(3));
  return note;
}

Postings postings_in(const Rows& rows, std::size_t terms) {
  Postings postings;
  postings.lists.resize(terms);
  if (rows.size() == 0) {
    return postings;
  }
  postings.texts = rows.count(0, 0);
  postings.length = rows.count(0, 1);
  for (std::size_t term = 0; term < terms; ++term) {
    std::vector<Posting>& list = postings.lists[term];
    for (std::string_view rest = rows.bytes(static_cast<int>(term), 2);
         rest.size() >= posting_bytes; rest.remove_prefix(posting_bytes)) {
      list.push_back({static_cast<std::uint64_t>(from_big_endian(rest.substr(0, 8))),
                      static_cast<std::uint16_t>(from_big_endian(rest.substr(8, 2))),
                      static_cast<std::uint8_t>(rest[10])});
    }
    std::ranges::sort(list, {}, &Posting::number);
  }
  return postings;
}

bool has_sound_terms(const Rows& rows, int row) {
  return rows.number(row, 5) ==
         terms_sum(rows.number(row, 1), rows.count(row, 2), rows.bytes(row, 3), rows.bytes(row, 4));
}

}  // namespace perdure
