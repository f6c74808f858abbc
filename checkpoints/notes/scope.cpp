#include "checkpoints/notes/scope.hpp"

#include <set>
#include <tuple>

#include <boost/algorithm/hex.hpp>

#include "checkpoints/notes/postings.hpp"
#include "checkpoints/notes/vectors.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A path need not be UTF-8, and JSON has to be.
std::string origin_hash(std::string_view origin) { return short_hash(to_utf8(origin)); }

std::string stamp_key(const std::string& prefix, const std::string& origin) {
  return prefix + "f/" + origin_hash(origin);
}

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

bool is_of_session(const Note& note) { return note.origin.starts_with(session_origin("")); }

class Editor {
 public:
  Editor(Transaction& transaction, const std::string& scope)
      : transaction_(&transaction),
        scope_(scope),
        prefix_(prefix_of(scope)),
        postings_(prefix_ + "p/") {
    watch_scope(transaction, scope);
    totals_ = read_totals(transaction, scope);
  }

  // Gets in two round trips the notes that the changes may remove or replace.
  void prefetch(std::span<const NoteChange> changes) const {
    std::vector<KeyRange> ids;
    std::vector<KeyRange> rest;
    for (const NoteChange& change : changes) {
      for (const std::string& id : change.removed) {
        ids.push_back(only(id_key(id)));
      }
      for (const NewNote& added : change.added) {
        ids.push_back(only(id_key(added.note.id)));
      }
      if (change.clears) {
        rest.push_back(under(origin_prefix(prefix_, change.origin)));
      }
    }
    transaction_->prefetch(ids);
    for (const KeyRange& id : ids) {
      if (const NoteNumber number = number_at(*transaction_, id.first); number > 0) {
        rest.push_back(only(note_key(prefix_, number)));
      }
    }
    transaction_->prefetch(rest);
  }

  std::size_t clear(const std::string& origin) {
    const std::string links = origin_prefix(prefix_, origin);
    const std::vector<std::string> numbers = names_under(*transaction_, links);
    std::vector<KeyRange> notes;
    notes.reserve(numbers.size());
    for (const std::string& number : numbers) {
      notes.push_back(only(note_key(prefix_, number_after("", number))));
    }
    transaction_->prefetch(notes);
    const std::size_t before = gone_.size();
    for (const std::string& number : numbers) {
      erase(number_after("", number));
    }
    if (!numbers.empty()) {
      transaction_->erase_range(under(links));
    }
    transaction_->erase(stamp_key(prefix_, origin));
    return gone_.size() - before;
  }

  bool remove(const std::string& id) {
    const std::optional<NoteNumber> number = number_of(id);
    if (number) {
      const std::string origin = erase(*number);
      if (transaction_->get(stamp_key(prefix_, origin))) {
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
      // A session can have the id of one that has expired, and then names its notes alike.
      if (old && old->note.origin.starts_with(kept_origin("")) && is_of_session(note)) {
        relabel(*old, note.id + '@' + std::to_string(old->note.time), old->note.origin);
      } else {
        erase(*number);
      }
    }
    const std::string thread = added.thread.empty() ? "" : short_hash(added.thread);
    const bool follows = !thread.empty() && thread == totals_.thread;
    go_on_from(totals_.last + (follows ? 1 : unrelated_distance), thread);
    insert(added, totals_.last);
    return true;
  }

  void adopt(const std::string& id, const std::string& origin) {
    const std::optional<NoteNumber> number = number_of(id);
    if (const auto old = number ? sound_note(*number) : std::nullopt;
        old && is_of_session(old->note)) {
      relabel(*old, id, origin);
    }
  }

  void insert(const NewNote& added, NoteNumber number) {
    ++totals_.notes;
    totals_.length += added.terms.length;
    put_note(added, number);
    postings_.add(number, added.terms);
  }

  void go_on_from(NoteNumber last, const std::string& thread) {
    totals_.last = last;
    totals_.thread = thread;
  }

  // An origin with neither notes nor a stamp is not kept.
  void stamp(const std::string& origin, const std::string& text) {
    if (text.empty() && !any_in(*transaction_, under(origin_prefix(prefix_, origin)))) {
      transaction_->erase(stamp_key(prefix_, origin));
    } else {
      put_stamp(*transaction_, prefix_, origin, text);
    }
  }

  void write() {
    if (totals_.notes == 0 && !any_in(*transaction_, under(prefix_ + "f/"))) {
      erase_scope(*transaction_, scope_);
      return;
    }
    postings_.write(*transaction_);
    erase_vectors(*transaction_, prefix_, gone_);
    put_checked(*transaction_, totals_key(scope_),
                number_bytes(totals_.notes) + number_bytes(totals_.length) +
                    number_bytes(totals_.last) + totals_.thread);
    mark_changed(*transaction_, prefix_);
  }

 private:
  [[nodiscard]] std::string id_key(const std::string& id) const {
    return prefix_ + "i/" + short_hash(id);
  }
  [[nodiscard]] std::string origin_key(const std::string& origin, NoteNumber number) const {
    return origin_prefix(prefix_, origin) + number_bytes(number);
  }

  void put_note(const NewNote& added, NoteNumber number) {
    put_checked(*transaction_, note_key(prefix_, number), record_of(added));
    put_checked(*transaction_, id_key(added.note.id), number_bytes(number));
    if (!added.note.origin.empty()) {
      transaction_->put(origin_key(added.note.origin, number), {});
    }
  }

  // Its number stays, and with that its postings and vectors.
  void relabel(NewNote stored, const std::string& id, const std::string& origin) {
    transaction_->erase(id_key(stored.note.id));
    transaction_->erase(origin_key(stored.note.origin, stored.note.number));
    stored.note.id = id;
    stored.note.origin = origin;
    put_note(stored, stored.note.number);
  }

  // A damaged note leaves its id behind when its origin is cleared.
  [[nodiscard]] std::optional<NoteNumber> number_of(const std::string& id) const {
    auto bytes = get_checked(*transaction_, id_key(id));
    const NoteNumber number = bytes ? take_number(*bytes) : 0;
    return number > 0 && transaction_->get(note_key(prefix_, number)) ? std::optional(number)
                                                                      : std::nullopt;
  }

  [[nodiscard]] std::optional<NewNote> sound_note(NoteNumber number) const {
    const auto bytes = get_if_sound(*transaction_, note_key(prefix_, number));
    return bytes ? std::optional(from_record(*bytes, number)) : std::nullopt;
  }

  // Returns the note's origin. Deleting must get past damage.
  std::string erase(NoteNumber number) {
    if (!transaction_->get(note_key(prefix_, number))) {
      return {};
    }
    const std::optional<NewNote> old = sound_note(number);
    transaction_->erase(note_key(prefix_, number));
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

NoteCounts carry_out(Editor& editor, const NoteChange& change) {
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
  for (const std::string& id : change.adopted) {
    editor.adopt(id, change.origin);
  }
  return counts;
}

}  // namespace

// Users choose names, and must not be able to make one collide with another's.
std::string short_hash(std::string_view name) {
  return boost::algorithm::unhex(digest(name).substr(0, 24));
}

std::string totals_key(const std::string& scope) { return "m/" + scope; }
std::string prefix_of(const std::string& scope) { return "n/" + short_hash(scope) + '/'; }

std::string note_key(const std::string& prefix, NoteNumber number) {
  return prefix + "n/" + number_bytes(number);
}

std::string origin_prefix(const std::string& prefix, const std::string& origin) {
  return prefix + "o/" + origin_hash(origin);
}

void watch_scope(Transaction& transaction, const std::string& scope) {
  transaction.watch({totals_key(scope), prefix_of(scope) + 'r'});
}

void mark_changed(Transaction& transaction, const std::string& prefix) {
  transaction.put(prefix + 'r', random_name(13));
}

ScopeTotals read_totals(const Transaction& transaction, const std::string& scope) {
  auto bytes = get_checked(transaction, totals_key(scope));
  if (!bytes) {
    return {};
  }
  return {take_number(*bytes), take_number(*bytes), take_number(*bytes), std::string(*bytes)};
}

std::optional<Note> read_note(const Transaction& transaction, const std::string& prefix,
                              NoteNumber number) {
  const std::optional<std::string_view> bytes = get_checked(transaction, note_key(prefix, number));
  return bytes ? std::optional(from_record(*bytes, number).note) : std::nullopt;
}

std::map<std::string, std::string> read_stamps(const Transaction& transaction,
                                               const std::string& prefix) {
  std::map<std::string, std::string> stamps;
  for (const Row& row : transaction.rows(under(prefix + "f/"))) {
    const Json pair = parse_stored_json(checked(row));
    stamps[pair.items().at(0).text()] = pair.items().at(1).text();
  }
  return stamps;
}

NoteCounts change_scope(Transaction& transaction, std::span<const NoteChange> changes) {
  const std::string& scope = changes.front().scope;
  Editor editor(transaction, scope);
  editor.prefetch(changes);
  NoteCounts counts;
  for (const NoteChange& change : changes) {
    PERDURE_CHECK(change.scope == scope);
    counts += carry_out(editor, change);
  }
  editor.write();
  return counts;
}

void restore_notes(Transaction& transaction, const std::string& scope,
                   const std::vector<NewNote>& notes, const ScopeTotals& end) {
  Editor editor(transaction, scope);
  for (const NewNote& added : notes) {
    editor.insert(added, added.note.number);
  }
  editor.go_on_from(end.last, end.thread);
  editor.write();
}

void put_stamp(Transaction& transaction, const std::string& prefix, const std::string& origin,
               const std::string& stamp) {
  put_checked(transaction, stamp_key(prefix, origin), serialize(Json::Array{origin, stamp}));
}

void erase_scope(Transaction& transaction, const std::string& scope) {
  transaction.erase_range(under(prefix_of(scope)));
  transaction.erase(totals_key(scope));
}

}  // namespace perdure
