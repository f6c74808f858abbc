#include "checkpoints/keyed/staging.hpp"

#include <chrono>
#include <set>
#include <thread>

#include <fmt/format.h>

#include "checkpoints/keyed/dry_run.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// A step takes a few milliseconds, and a row costs about as much as this many bytes.
constexpr std::size_t bytes_a_step = std::size_t{512} << 10U;
constexpr std::size_t bytes_for_a_row = 512;
constexpr std::size_t most_bytes_unstaged = 4 * bytes_a_step;
constexpr int most_dry_runs = 2;
constexpr std::size_t write_name_bytes = 12;

// A writer in another process has to wake up before it can take its turn.
constexpr std::chrono::microseconds pause_between_steps(200);

std::string edits_prefix(const std::string& name) { return "j/r/" + name; }
std::string staging_key(const std::string& name) { return "j/s/" + name; }
std::string visible_key(const std::string& name) { return "j/v/" + name; }

std::string first_name_under(const Transaction& transaction, const std::string& prefix,
                             const std::string& from = {}) {
  const std::vector<Row> first = transaction.rows({prefix + from, under(prefix).end}, 1);
  return first.empty() ? "" : std::string(first[0].key.substr(prefix.size(), write_name_bytes));
}

std::size_t weight_of(Row row) { return row.value.size() + bytes_for_a_row; }

// The end of as many edits as have this weight.
Edits::const_iterator end_of_step(Edits::const_iterator edit, const Edits& edits,
                                  std::size_t most) {
  for (std::size_t weight = 0; edit != edits.end() && weight < most; ++edit) {
    weight += weight_of({edit->first, edit->second});
  }
  return edit;
}

// Erases a step's worth of a write's edits, and gives them.
Edits take_step(Transaction& transaction, const std::string& name) {
  const std::string prefix = edits_prefix(name);
  Edits taken;
  KeyRange rest = under(prefix);
  for (std::size_t weight = 0; weight < bytes_a_step && rest.first < rest.end;) {
    const std::vector<Row> rows = transaction.rows(rest, 8);
    for (const Row& row : rows) {
      taken.emplace_hint(taken.end(), row.key.substr(prefix.size()), row.value);
      weight += weight_of(row);
    }
    rest.first = rows.empty() ? rest.end : only(rows.back().key).end;
  }
  transaction.erase_range({prefix, rest.first});
  return taken;
}

template <class Stored, class Body>
void with_visible_edits(Stored& transaction, const Body& body) {
  if (std::string prefix = visible_edits(transaction); !prefix.empty()) {
    Overlay overlay(transaction, std::move(prefix));
    body(overlay);
  } else {
    body(transaction);
  }
}

}  // namespace

std::string visible_edits(const Transaction& transaction) {
  const std::string name = first_name_under(transaction, visible_key(""));
  return name.empty() ? "" : edits_prefix(name);
}

void StagingKeys::read(const std::function<void(const Transaction&)>& body) {
  keys_->read([&](const Transaction& transaction) { with_visible_edits(transaction, body); });
}

void StagingKeys::write(const std::function<void(Transaction&)>& body) {
  keys_->write([&](Transaction& transaction) { with_visible_edits(transaction, body); });
}

void StagingKeys::write_large(const std::function<void(Transaction&)>& body) {
  for (int runs = 0; runs < most_dry_runs; ++runs) {
    if (const std::optional<PlannedWrite> planned = dry_run(*this, body);
        planned && try_to_write(*planned)) {
      return;
    }
  }
  write(body);
}

bool StagingKeys::try_to_write(const PlannedWrite& planned) {
  const Edits& edits = planned.edits;
  bool is_made = false;
  if (end_of_step(edits.begin(), edits, most_bytes_unstaged) == edits.end()) {
    write([&](Transaction& transaction) {
      is_made = still_holds(transaction, planned);
      for (auto edit = edits.begin(); is_made && edit != edits.end(); ++edit) {
        make_edit(transaction, {edit->first, edit->second});
      }
    });
    return is_made;
  }
  const std::string name = random_name(write_name_bytes);
  // Whether the write has happened is decided by then, so a failure here must not say otherwise.
  const auto clear_up = [&] {
    try {
      move_into_place();
      sweep(name);
    } catch (const Error& error) {
      log_warning(fmt::format("the store keeps some spare rows until gc: {}", error.what()));
    }
  };
  try {
    is_made = stage(name, planned) && reveal(name, planned);
  } catch (const Error&) {
    clear_up();
    throw;
  }
  clear_up();
  return is_made;
}

bool StagingKeys::stage(const std::string& name, const PlannedWrite& planned) {
  const Edits& edits = planned.edits;
  const std::string prefix = edits_prefix(name);
  bool goes_on = true;
  for (auto first = edits.begin(); goes_on && first != edits.end();) {
    const auto end = end_of_step(first, edits, bytes_a_step);
    keys_->write([&](Transaction& transaction) {
      if (first == edits.begin()) {
        transaction.put(staging_key(name), {});
      }
      goes_on = transaction.get(staging_key(name)).has_value();
      for (auto edit = first; goes_on && edit != end; ++edit) {
        transaction.put(prefix + edit->first, edit->second);
      }
    });
    first = end;
    std::this_thread::sleep_for(pause_between_steps);
  }
  return goes_on;
}

bool StagingKeys::reveal(const std::string& name, const PlannedWrite& planned) {
  bool is_revealed = false;
  for (bool is_next = false; !is_next;) {
    move_into_place();
    keys_->write([&](Transaction& transaction) {
      is_next = visible_edits(transaction).empty();
      is_revealed =
          is_next && transaction.get(staging_key(name)) && still_holds(transaction, planned);
      if (is_revealed) {
        transaction.erase(staging_key(name));
        transaction.put(visible_key(name), {});
      }
    });
  }
  return is_revealed;
}

// This changes nothing that can be seen, so anyone may do it, for any write.
void StagingKeys::move_into_place() {
  const std::string name = keys_->query([](const Transaction& transaction) {
    return first_name_under(transaction, visible_key(""));
  });
  if (name.empty()) {
    return;
  }
  in_steps([&](Transaction& transaction) {
    const Edits edits = take_step(transaction, name);
    for (const auto& [key, edit] : edits) {
      make_edit(transaction, {key, edit});
    }
    if (edits.empty()) {
      transaction.erase(visible_key(name));
    }
    return !edits.empty();
  });
}

void StagingKeys::sweep(const std::string& name) {
  in_steps([&](Transaction& transaction) {
    transaction.erase(staging_key(name));
    return !transaction.get(visible_key(name)) && !take_step(transaction, name).empty();
  });
}

void StagingKeys::settle() {
  std::set<std::string> names;
  keys_->read([&](const Transaction& transaction) {
    for (std::string name = first_name_under(transaction, edits_prefix("")); !name.empty();
         name = first_name_under(transaction, edits_prefix(""), under(name).end)) {
      names.insert(name);
    }
  });
  for (const std::string& name : names) {
    sweep(name);
  }
  move_into_place();
}

// For as long as `step` returns true.
void StagingKeys::in_steps(const std::function<bool(Transaction&)>& step) {
  for (bool has_more = true; has_more;) {
    keys_->write([&](Transaction& transaction) { has_more = step(transaction); });
    std::this_thread::sleep_for(pause_between_steps);
  }
}

}  // namespace perdure
