#include "checkpoints/keyed/overlay.hpp"

#include <algorithm>

namespace perdure {

std::string edit_to(std::string_view value) { return std::string("=").append(value); }

std::optional<std::string_view> value_after(std::string_view edit) {
  return edit.empty() ? std::nullopt : std::optional(edit.substr(1));
}

void make_edit(Transaction& transaction, Row edit) {
  if (const auto value = value_after(edit.value)) {
    transaction.put(edit.key, *value);
  } else {
    transaction.erase(edit.key);
  }
}

// In pages, since any number of the rows may have been erased.
std::vector<Row> edited_rows(const RowSource& rows, const RowSource& edits, KeyRange range,
                             std::size_t limit) {
  const std::size_t page = std::clamp<std::size_t>(limit, 16, 256);
  std::vector<Row> found;
  while (found.size() < limit && range.first < range.end) {
    std::string known_to = range.end;
    const auto next_of = [&](const RowSource& source) {
      std::vector<Row> next = source({range.first, known_to}, page);
      if (next.size() == page) {
        known_to = only(next.back().key).end;
      }
      return next;
    };
    std::map<std::string_view, std::optional<std::string_view>> values;
    for (const auto& [key, value] : next_of(rows)) {
      values[key] = value;
    }
    for (const auto& [key, edit] : next_of(edits)) {
      values[key] = value_after(edit);
    }
    for (const auto& [key, value] : values) {
      if (value && key < known_to && found.size() < limit) {
        found.push_back({key, *value});
      }
    }
    range.first = std::move(known_to);
  }
  return found;
}

std::optional<std::string_view> Overlay::get(std::string_view key) const {
  const std::optional<std::string_view> edit = stored_->get(prefix_ + std::string(key));
  return edit ? value_after(*edit) : stored_->get(key);
}

std::vector<Row> Overlay::rows(const KeyRange& range, std::size_t limit) const {
  const auto edits = [this](const KeyRange& part, std::size_t count) {
    std::vector<Row> found = stored_->rows(edits_of(part), count);
    for (Row& edit : found) {
      edit.key.remove_prefix(prefix_.size());
    }
    return found;
  };
  return edited_rows(std::bind_front(&Transaction::rows, stored_), edits, range, limit);
}

void Overlay::put(std::string_view key, std::string_view value) {
  const std::string edit = prefix_ + std::string(key);
  writable_->put(key, value);
  writable_->erase(edit);
}

void Overlay::erase_range(const KeyRange& range) {
  writable_->erase_range(range);
  writable_->erase_range(edits_of(range));
}

KeyRange Overlay::edits_of(const KeyRange& range) const {
  return {prefix_ + range.first, prefix_ + range.end};
}

}  // namespace perdure
