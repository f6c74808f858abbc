#include "checkpoints/lmdb/scope.hpp"

#include <set>
#include <tuple>

#include <boost/algorithm/hex.hpp>

#include "checkpoints/lmdb/postings.hpp"
#include "checkpoints/lmdb/records.hpp"
#include "checkpoints/lmdb/vectors.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A path need not be UTF-8, and JSON has to be.
std::string origin_hash(std::string_view origin) { return short_hash(to_utf8(origin)); }

// The terms are kept so that a note can be removed after the stemmer has changed.
std::string record_of(const NewNote& added) {
  const Note& note = added.note;
  Json::Array terms;
  for (const auto& entry : added.terms.counts) {
    terms.emplace_back(entry.first);
  }
  return serialize(Json::Array{note.id, note.text, note.source,
                               Json::Array(note.tags.begin(), note.tags.end()), note.time,
                               note.origin, added.terms.length, std::move(terms)});
}

NewNote from_record(std::string_view bytes, NoteNumber number) {
  const Json record = parse_stored_json(bytes);
  const Json::Array& parts = record.items();
  NewNote found{{parts.at(0).text(),
                 parts.at(1).text(),
                 parts.at(2).text(),
                 {},
                 parts.at(4).integer().value_or(0),
                 parts.at(5).text(),
                 number}};
  found.note.tags = texts_in(parts.at(3));
  found.terms.length = static_cast<std::uint32_t>(parts.at(6).integer().value_or(0));
  for (const Json& term : parts.at(7).items()) {
    found.terms.counts.emplace_hint(found.terms.counts.end(), term.text(), 1);
  }
  return found;
}

class Editor {
 public:
  Editor(Transaction& transaction, const std::string& scope)
      : transaction_(&transaction),
        scope_(scope),
        prefix_(prefix_of(scope)),
        totals_(read_totals(transaction, scope)),
        postings_(prefix_ + "p/") {}

  std::size_t clear(const std::string& origin) {
    const std::string notes = prefix_ + "o/" + origin_hash(origin);
    const std::size_t before = gone_.size();
    for_each_key(*transaction_, notes, [&](const std::string& key) {
      erase(number_after(notes, key));
      transaction_->erase(key);
    });
    transaction_->erase(stamp_key(origin));
    return gone_.size() - before;
  }

  bool remove(const std::string& id) {
    const std::optional<NoteNumber> number = number_of(id);
    if (number) {
      const std::string origin = erase(*number);
      if (transaction_->get(stamp_key(origin))) {
        stamp(origin, "");
      }
    }
    return number.has_value();
  }

  bool add(const NewNote& added) {
    const Note& note = added.note;
    if (const std::optional<NoteNumber> number = number_of(note.id)) {
      const std::optional<NewNote> old = sound_note(*number);
      if (old && std::tie(old->note.text, old->note.source, old->note.tags, old->note.origin) ==
                     std::tie(note.text, note.source, note.tags, note.origin)) {
        return false;
      }
      erase(*number);
    }
    const std::string thread = added.thread.empty() ? "" : short_hash(added.thread);
    totals_.last += !thread.empty() && thread == totals_.thread ? 1 : unrelated_distance;
    totals_ = {totals_.notes + 1, totals_.length + added.terms.length, totals_.last, thread};
    put_checked(*transaction_, note_key(totals_.last), record_of(added));
    put_checked(*transaction_, id_key(note.id), number_bytes(totals_.last));
    if (!note.origin.empty()) {
      transaction_->put(origin_key(note.origin, totals_.last), {});
    }
    postings_.add(totals_.last, added.terms);
    return true;
  }

  // An origin with neither notes nor a stamp is not kept.
  void stamp(const std::string& origin, const std::string& text) {
    const std::string notes = prefix_ + "o/" + origin_hash(origin);
    if (text.empty() && !transaction_->seek(notes, notes)) {
      transaction_->erase(stamp_key(origin));
    } else {
      put_checked(*transaction_, stamp_key(origin), serialize(Json::Array{origin, text}));
    }
  }

  void write() {
    if (totals_.notes == 0 && !transaction_->seek(prefix_ + "f/", prefix_ + "f/")) {
      erase_scope(*transaction_, scope_);
      return;
    }
    postings_.write(*transaction_);
    erase_vectors(*transaction_, prefix_, gone_);
    put_checked(*transaction_, totals_key(scope_),
                number_bytes(totals_.notes) + number_bytes(totals_.length) +
                    number_bytes(totals_.last) + totals_.thread);
  }

 private:
  [[nodiscard]] std::string note_key(NoteNumber number) const {
    return prefix_ + "n/" + number_bytes(number);
  }
  [[nodiscard]] std::string id_key(const std::string& id) const {
    return prefix_ + "i/" + short_hash(id);
  }
  [[nodiscard]] std::string stamp_key(const std::string& origin) const {
    return prefix_ + "f/" + origin_hash(origin);
  }
  [[nodiscard]] std::string origin_key(const std::string& origin, NoteNumber number) const {
    return prefix_ + "o/" + origin_hash(origin) + number_bytes(number);
  }

  // A damaged note leaves its id behind when its origin is cleared.
  [[nodiscard]] std::optional<NoteNumber> number_of(const std::string& id) const {
    auto bytes = get_checked(*transaction_, id_key(id));
    const NoteNumber number = bytes ? take_number(*bytes) : 0;
    return transaction_->get(note_key(number)) ? std::optional(number) : std::nullopt;
  }

  [[nodiscard]] std::optional<NewNote> sound_note(NoteNumber number) const {
    const std::string key = note_key(number);
    const Transaction::Row row{key, transaction_->get(key).value_or("")};
    return is_sound(row) ? std::optional(from_record(checked(row), number)) : std::nullopt;
  }

  // Returns the note's origin. Deleting must get past damage.
  std::string erase(NoteNumber number) {
    if (!transaction_->get(note_key(number))) {
      return {};
    }
    const std::optional<NewNote> old = sound_note(number);
    transaction_->erase(note_key(number));
    gone_.insert(number);
    --totals_.notes;
    if (number == totals_.last) {
      totals_.thread.clear();
    }
    if (!old) {
      postings_.remove_everywhere(*transaction_, number);
      return {};
    }
    for (const auto& entry : old->terms.counts) {
      postings_.remove(number, entry.first);
    }
    totals_.length -= old->terms.length;
    transaction_->erase(id_key(old->note.id));
    transaction_->erase(origin_key(old->note.origin, number));
    return old->note.origin;
  }

  Transaction* transaction_;
  std::string scope_;
  std::string prefix_;
  ScopeTotals totals_;
  PostingEdits postings_;
  std::set<NoteNumber> gone_;
};

}  // namespace

// Users choose names, and must not be able to make one collide with another's.
std::string short_hash(std::string_view name) {
  return boost::algorithm::unhex(digest(name).substr(0, 24));
}

std::string totals_key(const std::string& scope) { return "m/" + scope; }
std::string prefix_of(const std::string& scope) { return "n/" + short_hash(scope) + '/'; }

ScopeTotals read_totals(const Transaction& transaction, const std::string& scope) {
  auto bytes = get_checked(transaction, totals_key(scope));
  if (!bytes) {
    return {};
  }
  return {take_number(*bytes), take_number(*bytes), take_number(*bytes), std::string(*bytes)};
}

std::optional<Note> read_note(const Transaction& transaction, const std::string& prefix,
                              NoteNumber number) {
  const std::string key = prefix + "n/" + number_bytes(number);
  const std::optional<std::string_view> value = transaction.peek(key);
  return value ? std::optional(from_record(checked({key, *value}), number).note) : std::nullopt;
}

std::map<std::string, std::string> read_stamps(const Transaction& transaction,
                                               const std::string& prefix) {
  std::map<std::string, std::string> stamps;
  transaction.scan(prefix + "f/", [&](Transaction::Row row) {
    const Json pair = parse_stored_json(checked(row));
    stamps[pair.items().at(0).text()] = pair.items().at(1).text();
  });
  return stamps;
}

NoteCounts change_scope(Transaction& transaction, const NoteChange& change) {
  Editor editor(transaction, change.scope);
  NoteCounts counts{.removed = change.clears ? editor.clear(change.origin) : 0};
  for (const std::string& id : change.removed) {
    counts.removed += editor.remove(id) ? 1 : 0;
  }
  for (const NewNote& note : change.added) {
    counts.added += editor.add(note) ? 1 : 0;
  }
  if (!change.stamp.empty()) {
    editor.stamp(change.origin, change.stamp);
  }
  editor.write();
  return counts;
}

void erase_scope(Transaction& transaction, const std::string& scope) {
  erase_all(transaction, prefix_of(scope));
  transaction.erase(totals_key(scope));
}

}  // namespace perdure
