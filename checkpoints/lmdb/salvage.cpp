#include "checkpoints/lmdb/salvage.hpp"

#include <csetjmp>
#include <filesystem>
#include <utility>

#include <unistd.h>

#include "checkpoints/lmdb/api.hpp"
#include "checkpoints/lmdb/faults.hpp"

namespace perdure::lmdb {
namespace {

sigjmp_buf* escape = nullptr;  // While LMDB is at work.

[[noreturn]] void leave_lmdb() {
  if (escape == nullptr) {
    _exit(1);
  }
  siglongjmp(*escape, 1);
}

class Walk {
 public:
  Walk(const std::string& directory, const std::function<void(Row)>& visit)
      : length_(std::filesystem::file_size(data_file_in(directory))),
        file_(open_file(directory, MDB_RDONLY | MDB_NOLOCK)),
        visit_(&visit) {
    require(
        mdb_env_set_assert(file_.environment.get(), [](MDB_env*, const char*) { leave_lmdb(); }));
    restart();
  }

  Salvage run() {
    Salvage found{.transaction = mdb_txn_id(transaction_.get())};
    const std::size_t entries = statistics(transaction_.get(), file_.table).ms_entries;
    std::string last;  // Every row up to this key has been taken, or given up.
    for (Outcome outcome = move(MDB_FIRST);; outcome = move(MDB_NEXT)) {
      if (outcome == Outcome::row && key_ > last) {
        last = key_;
        take();
        continue;
      }
      // A damaged page can pass for the end, too.
      const std::optional<std::string> probe = probe_after(last);
      if (!probe && outcome == Outcome::end) {
        break;
      }
      KeyRange& gap = found.gaps.emplace_back(KeyRange{last + '\0', "\xFF"});
      if (!probe) {
        break;
      }
      std::string landed = key_;
      for (outcome = Outcome::row; outcome == Outcome::row && key_ > last && key_ < gap.end;
           outcome = move(MDB_PREV)) {
        gap.end = key_;
        take();
      }
      last = std::move(landed);
      restart();
      move(MDB_SET_RANGE, *probe);
    }
    // A damaged page can hide rows anywhere and leave no other sign.
    if (taken_ == entries) {
      found.gaps.clear();
    } else if (found.gaps.empty()) {
      found.gaps.push_back({"", "\xFF"});
    }
    return found;
  }

 private:
  enum class Outcome { row, end, fault };

  // After a fault, the cursor and its transaction may be in any state.
  void restart() {
    cursor_.reset();
    transaction_.reset();
    transaction_ = begin(file_, MDB_RDONLY);
    cursor_ = open_cursor(transaction_.get(), file_.table);
  }

  // It copies the row at which it arrives, as reading that can fault too.
  Outcome move(MDB_cursor_op how, std::string_view key = {}) {
    sigjmp_buf here;
    // NOLINTNEXTLINE(cert-err52-cpp,modernize-avoid-setjmp-longjmp): no exception leaves a handler.
    if (sigsetjmp(here, 0) != 0) {
      escape = nullptr;
      return Outcome::fault;
    }
    escape = &here;
    const Outcome outcome = copy_row(how, key);
    escape = nullptr;
    return outcome;
  }

  Outcome copy_row(MDB_cursor_op how, std::string_view key) {
    try {
      const std::optional<Row> row = step(cursor_, how, key);
      if (!row || row->value.size() > length_) {
        return row ? Outcome::fault : Outcome::end;
      }
      key_ = row->key;
      value_ = row->value;
    } catch (const Failure&) {
      return Outcome::fault;
    }
    return value_.starts_with(key_checksum(key_)) ? Outcome::row : Outcome::fault;
  }

  // Seeks ever further beyond `last`, and gives the first key that leads to an intact row.
  std::optional<std::string> probe_after(const std::string& last) {
    for (std::string probe = last + '\0'; !probe.empty(); probe.pop_back()) {
      while (probe.back() != '\xFF') {
        probe.back() = static_cast<char>(static_cast<unsigned char>(probe.back()) + 1);
        restart();
        if (move(MDB_SET_RANGE, probe) == Outcome::row && key_ > last) {
          return probe;
        }
      }
    }
    // The probes grow coarse, and may have stepped over the last rows.
    restart();
    return move(MDB_LAST) == Outcome::row && key_ > last ? std::optional(key_) : std::nullopt;
  }

  void take() {
    ++taken_;
    (*visit_)({key_, std::string_view(value_).substr(key_checksum_size)});
  }

  std::size_t length_;
  File file_;
  TransactionHandle transaction_{nullptr, mdb_txn_abort};
  Cursor cursor_{nullptr, mdb_cursor_close};
  const std::function<void(Row)>* visit_;
  std::string key_;
  std::string value_;
  std::size_t taken_ = 0;
};

}  // namespace

Salvage salvage(const std::string& directory, const std::function<void(Row)>& visit) {
  require_data_file(directory);
  struct sigaction action{};
  action.sa_handler = [](int) { leave_lmdb(); };
  action.sa_flags = SA_NODEFER;
  for (const int signal : fault_signals) {
    sigaction(signal, &action, nullptr);
  }
  try {
    return Walk(directory, visit).run();
  } catch (const Failure& failure) {
    throw Error(Error::Kind::damaged, data_file_in(directory) + " is too damaged to open (" +
                                          mdb_strerror(failure.code) + "); use a backup");
  }
}

}  // namespace perdure::lmdb
