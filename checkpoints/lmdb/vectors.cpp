#include "checkpoints/lmdb/vectors.hpp"

#include <algorithm>
#include <map>

#include <fmt/core.h>

#include "checkpoints/lmdb/records.hpp"
#include "support/error.hpp"

namespace perdure {
namespace {

constexpr NoteNumber block_size = 256;

struct Mark {
  NoteNumber embedded = 0;
  std::size_t vector_bytes = 0;
};

Mark mark_of(const Transaction& transaction, const std::string& key) {
  auto bytes = get_checked(transaction, key);
  return bytes ? Mark{take_number(*bytes), take_number(*bytes)} : Mark();
}

// Waiting for memory takes as long as the arithmetic, so the `next` block is fetched meanwhile.
void visit_block(std::string_view bytes, NoteNumber block, std::size_t vector_bytes,
                 const NoteStore::VectorVisitor& visit, std::string_view next = {}) {
  constexpr std::size_t cache_line = 64;
  std::size_t fetched = 0;
  for (std::size_t at = 0; at + vector_bytes < bytes.size(); at += 1 + vector_bytes) {
    for (; fetched < std::min(at + vector_bytes, next.size()); fetched += cache_line) {
      __builtin_prefetch(next.data() + fetched, 0, 2);
    }
    visit((block * block_size) + static_cast<unsigned char>(bytes[at]),
          bytes.substr(at + 1, vector_bytes));
  }
}

void append(std::string& block, NoteNumber number, std::string_view vector) {
  block.append(1, static_cast<char>(number % block_size)).append(vector);
}

// Damage stays as it is, for `verify` to report, and does not stop a deletion.
void erase_from_block(Transaction& transaction, const std::string& key, NoteNumber block,
                      std::size_t vector_bytes, const std::set<NoteNumber>& numbers) {
  const std::optional<std::string_view> stored = transaction.get(key);
  if (!stored || !is_sound({key, *stored})) {
    return;
  }
  std::string kept;
  visit_block(checked({key, *stored}), block, vector_bytes,
              [&](NoteNumber number, std::string_view vector) {
                if (!numbers.contains(number)) {
                  append(kept, number, vector);
                }
              });
  if (kept.empty()) {
    transaction.erase(key);
  } else {
    put_checked(transaction, key, kept);
  }
}

}  // namespace

NoteNumber embedded_in(const Transaction& transaction, const std::string& prefix,
                       const std::string& model) {
  return mark_of(transaction, prefix + "e/" + short_hash(model)).embedded;
}

void add_vectors_to(Transaction& transaction, const std::string& prefix, const std::string& model,
                    NoteNumber after, const std::vector<Embedded>& vectors) {
  const std::string name = short_hash(model);
  Mark mark = mark_of(transaction, prefix + "e/" + name);
  if (mark.embedded != after) {
    return;
  }
  std::map<NoteNumber, std::string> blocks;
  for (const auto& [note, vector] : vectors) {
    if (mark.vector_bytes != 0 && mark.vector_bytes != vector.size()) {
      throw bad_input(fmt::format("{} gave vectors of another size before", model));
    }
    const std::optional<Note> now = read_note(transaction, prefix, note.number);
    if (now && now->text != note.text) {
      return;  // The scope was emptied, and numbers its notes anew.
    }
    if (now) {
      append(blocks[note.number / block_size], note.number, vector);
      mark = {note.number, vector.size()};
    }
  }
  for (const auto& [block, bytes] : blocks) {
    const std::string key = fmt::format("{}v/{}{}", prefix, name, number_bytes(block));
    put_checked(transaction, key, std::string(get_checked(transaction, key).value_or("")) + bytes);
  }
  if (!blocks.empty()) {
    put_checked(transaction, prefix + "e/" + name,
                number_bytes(mark.embedded) + number_bytes(mark.vector_bytes));
  }
}

void scan_vectors_in(const Transaction& transaction, const std::string& prefix,
                     const std::string& model, const NoteStore::VectorVisitor& visit) {
  const Mark mark = mark_of(transaction, prefix + "e/" + short_hash(model));
  const std::string blocks = prefix + "v/" + short_hash(model);
  std::vector<Transaction::Row> rows;
  transaction.scan(blocks, [&](Transaction::Row row) { rows.push_back(row); });
  for (std::size_t i = 0; i < rows.size(); ++i) {
    visit_block(checked(rows[i]), number_after(blocks, rows[i].key), mark.vector_bytes, visit,
                i + 1 < rows.size() ? rows[i + 1].value : "");
  }
}

void erase_vectors(Transaction& transaction, const std::string& prefix,
                   const std::set<NoteNumber>& numbers) {
  std::set<NoteNumber> blocks;
  for (const NoteNumber number : numbers) {
    blocks.insert(number / block_size);
  }
  for_each_key(transaction, prefix + "e/", [&](const std::string& key) {
    if (!is_sound({key, transaction.get(key).value()})) {
      return;
    }
    const std::string of_model = prefix + "v/" + key.substr(prefix.size() + 2);
    for (const NoteNumber block : blocks) {
      erase_from_block(transaction, of_model + number_bytes(block), block,
                       mark_of(transaction, key).vector_bytes, numbers);
    }
  });
}

void erase_all_vectors(Transaction& transaction, const std::string& prefix) {
  erase_all(transaction, prefix + "e/");
  erase_all(transaction, prefix + "v/");
}

}  // namespace perdure
