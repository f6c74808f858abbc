// The note store and its vectors, against a map.

#include "runtime/memory/notes.hpp"

#include <algorithm>
#include <cmath>
#include <map>

#include <fmt/format.h>

#include "dice.hpp"
#include "runtime/memory/ranking.hpp"
#include "shelf.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::vector<std::string> colours() { return {"red", "green", "blue", "black"}; }

using Notes = std::map<std::string, Note>;  // By id.

NoteChange random_change(Dice& dice, Notes& expected) {
  NoteChange change{"scope", dice.word({"", "a", "b"})};
  change.clears = !change.origin.empty() && dice.percent(30);
  std::erase_if(expected, [&](const auto& old) {
    return change.clears && old.second.origin == change.origin;
  });
  for (std::size_t count = dice.below(20); count > 0; --count) {
    expected.erase(change.removed.emplace_back(std::to_string(dice.below(200))));
  }
  for (std::size_t count = dice.below(150); count > 0; --count) {
    const Note note{.id = std::to_string(dice.below(200)),
                    .text = join({dice.word(colours()), dice.word(colours())}, " "),
                    .origin = change.origin};
    change.added.push_back(new_note(expected[note.id] = note, dice.word({"", "thread"})));
  }
  return change;
}

// A note's vector is its text, at one size.
std::string vector_of(const Note& note) { return fmt::format("{:12}", note.text); }

void embed_some(NoteStore& store, std::size_t count) {
  const NoteNumber after = store.embedded("scope", "model");
  std::vector<Embedded> batch;
  for (const Note& note : store.notes("scope", after, count)) {
    batch.push_back({note, vector_of(note)});
  }
  store.add_vectors("scope", "model", after, batch);
  store.add_vectors("scope", "model", after, batch);  // As another process might.
}

void check_indexes(NoteStore& store, const Notes& expected) {
  const std::vector<std::string> words = colours();
  std::map<std::string, std::string> texts;
  std::vector<std::vector<NoteNumber>> holders(words.size());
  std::vector<std::pair<NoteNumber, std::string>> vectors;
  for (const Note& note : store.notes("scope", 0, SIZE_MAX)) {
    REQUIRE(texts.emplace(note.id, note.text).second);
    REQUIRE(expected.at(note.id).text == note.text);
    for (std::size_t word = 0; word < words.size(); ++word) {
      if (note.text.find(words[word]) != std::string::npos) {
        holders[word].push_back(note.number);
      }
    }
    if (note.number <= store.embedded("scope", "model")) {
      vectors.emplace_back(note.number, vector_of(note));
    }
  }
  const Postings postings = store.postings("scope", words);
  REQUIRE(texts.size() == expected.size());
  REQUIRE(postings.texts == expected.size());
  REQUIRE(postings.length == 2 * expected.size());
  for (std::size_t word = 0; word < words.size(); ++word) {
    REQUIRE(std::ranges::equal(postings.lists[word], holders[word], {}, &Posting::number));
  }
  std::vector<std::pair<NoteNumber, std::string>> scanned;
  store.scan_vectors("scope", "model", [&](NoteNumber number, std::string_view vector) {
    scanned.emplace_back(number, vector);
  });
  REQUIRE(scanned == vectors);
  REQUIRE(store.scope_damage("scope").empty());
}

}  // namespace

TEST_CASE("after any changes, postings, totals and vectors agree with the notes", "[stores]") {
  const Backend backend = GENERATE(from_range(backends_and_memory()));
  const Seeds seeds = chosen_seeds(2);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    const Shelf shelf(backend);
    Dice dice(seed);
    Notes expected;
    for (int round = 0; round < 50; ++round) {
      shelf.store().notes().change(random_change(dice, expected));
      embed_some(shelf.store().notes(), dice.below(150));
      check_indexes(shelf.store().notes(), expected);
    }
  }
}

TEST_CASE("a vector is not given to another note that has come to have its number", "[stores]") {
  const Shelf shelf(GENERATE(from_range(backends_and_memory())));
  NoteStore& notes = shelf.store().notes();
  notes.change({.scope = "scope", .added = {new_note({"1", "old"}, {})}});
  const Note old = notes.notes("scope", 0, 1).at(0);
  notes.remove_scope("scope");
  notes.change({.scope = "scope", .added = {new_note({"1", "new"}, {})}});

  notes.add_vectors("scope", "model", 0, {{old, vector_of(old)}});

  CHECK(notes.embedded("scope", "model") == 0);
}

TEST_CASE("a stored vector keeps its cosine, at any length and scale") {
  for (const std::size_t size : {3U, 32U, 100U, 8192U}) {
    Vector wide(size, 1e30F);
    Vector half(size, 1e-30F);
    const std::size_t zeros = size / 2;
    std::fill_n(half.begin(), zeros, 0.0F);
    const float expected = std::sqrt(static_cast<float>(size - zeros) / static_cast<float>(size));

    CHECK(std::abs(QueryVector(wide).cosine(quantize(half)) - expected) < 0.001F);
    CHECK(std::abs(QueryVector(wide).cosine(quantize(wide)) - 1) < 0.001F);
    CHECK(QueryVector(Vector(size)).cosine(quantize(wide)) == 0);
  }
}

}  // namespace perdure
