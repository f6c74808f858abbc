#include "checkpoints/notes/vectors.hpp"

#include <algorithm>
#include <map>

namespace perdure {
namespace {

constexpr NoteNumber block_size = 256;
constexpr std::size_t blocks_a_step = 32;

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
  const std::optional<std::string_view> stored = get_if_sound(transaction, key);
  if (!stored) {
    return;
  }
  std::string kept;
  visit_block(*stored, block, vector_bytes, [&](NoteNumber number, std::string_view vector) {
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
  return mark_of(transaction, prefix + "e/" + model).embedded;
}

bool add_vectors_to(Transaction& transaction, const std::string& scope, const std::string& model,
                    NoteNumber after, const std::vector<Embedded>& vectors) {
  const std::string prefix = prefix_of(scope);
  const std::string mark_key = prefix + "e/" + model;
  watch_scope(transaction, scope);
  std::vector<KeyRange> wanted = {only(mark_key)};
  for (const Embedded& one : vectors) {
    wanted.push_back(only(note_key(prefix, one.note.number)));
  }
  transaction.prefetch(wanted);
  Mark mark = mark_of(transaction, mark_key);
  if (mark.embedded != after) {
    return true;
  }
  std::map<NoteNumber, std::string> blocks;
  for (const auto& [note, vector] : vectors) {
    if (mark.vector_bytes != 0 && mark.vector_bytes != vector.size()) {
      return false;
    }
    const std::optional<Note> now = read_note(transaction, prefix, note.number);
    if (now && now->text != note.text) {
      return true;  // The scope was emptied, and numbers its notes anew.
    }
    if (now) {
      append(blocks[note.number / block_size], note.number, vector);
      mark = {note.number, vector.size()};
    }
  }
  for (const auto& [block, bytes] : blocks) {
    const std::string key = prefix + "v/" + model + number_bytes(block);
    put_checked(transaction, key, std::string(get_checked(transaction, key).value_or("")) + bytes);
  }
  if (!blocks.empty()) {
    put_checked(transaction, mark_key,
                number_bytes(mark.embedded) + number_bytes(mark.vector_bytes));
    mark_changed(transaction, prefix);
  }
  return true;
}

// In steps, since a scope need not fit in memory.
void scan_vectors_in(OrderedKeys& keys, const std::string& prefix, const std::string& model,
                     const NoteStore::VectorVisitor& visit) {
  const std::string mark_key = prefix + "e/" + model;
  const std::string blocks = prefix + "v/" + model;
  Mark mark;
  for (NoteNumber first = 0; first * block_size <= mark.embedded; first += blocks_a_step) {
    const KeyRange step = numbered(blocks, {first, first + blocks_a_step - 1});
    keys.read([&](const Transaction& transaction) {
      transaction.prefetch({only(mark_key), step});
      mark = mark_of(transaction, mark_key);
      const std::vector<Row> rows = transaction.rows(step);
      for (std::size_t i = 0; i < rows.size(); ++i) {
        visit_block(checked(rows[i]), number_after(blocks, rows[i].key), mark.vector_bytes, visit,
                    i + 1 < rows.size() ? rows[i + 1].value : "");
      }
    });
  }
}

void erase_vectors(Transaction& transaction, const std::string& prefix,
                   const std::set<NoteNumber>& numbers) {
  if (numbers.empty()) {
    return;
  }
  std::set<NoteNumber> blocks;
  for (const NoteNumber number : numbers) {
    blocks.insert(number / block_size);
  }
  for (const std::string& model : names_under(transaction, prefix + "e/")) {
    if (!get_if_sound(transaction, prefix + "e/" + model)) {
      continue;
    }
    const std::size_t size = mark_of(transaction, prefix + "e/" + model).vector_bytes;
    for (const NoteNumber block : blocks) {
      erase_from_block(transaction, prefix + "v/" + model + number_bytes(block), block, size,
                       numbers);
    }
  }
}

void erase_all_vectors(Transaction& transaction, const std::string& scope) {
  const std::string prefix = prefix_of(scope);
  watch_scope(transaction, scope);
  if (transaction.get(totals_key(scope))) {
    transaction.erase_range(under(prefix + "e/"));
    transaction.erase_range(under(prefix + "v/"));
    mark_changed(transaction, prefix);
  }
}

}  // namespace perdure
