#include "checkpoints/verify.hpp"

#include <algorithm>
#include <iterator>
#include <set>

#include <fmt/format.h>

#include "checkpoints/note_store.hpp"
#include "checkpoints/packing.hpp"
#include "checkpoints/reader.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// Whether the snapshot of that turn is sound, and of another version.
bool is_outdated(const Log& log, int turn) {
  bool outdated = false;
  static_cast<void>(damage_in([&] {
    const std::optional<Snapshot> snapshot = log.store->snapshot(log.id, turn);
    outdated = snapshot && !is_current_snapshot(decompress(snapshot->bytes));
  }));
  return outdated;
}

class Verifier {
 public:
  explicit Verifier(Store& store) : store_(&store) {}

  Soundness verify(const std::string& id) {
    std::optional<Log> log;
    const Refusal in_head = damage_in([&] { log = open_log(*store_, id); });
    if (in_head) {
      log = open_remains(*store_, id);
    }
    const Refusal in_log = damage_in([&] {
      if (log) {
        scan(*log, {1, log->head.seq},
             [&](const Entry& entry, std::size_t) { return check(*log, entry), true; });
        static_cast<void>(inbox_events(*log));
      }
    });
    if (const Refusal& damage = in_head ? in_head : in_log) {
      found_.damage.push_back(*damage);
    }
    std::ranges::move(store_->notes().session_damage(id), std::back_inserter(found_.damage));
    return std::move(found_);
  }

 private:
  void check(const Log& log, const Entry& entry) {
    apply_without_messages(session_, entry);
    found_.events = entry.seq;
    if (const auto* recorded = std::get_if<FilesRecorded>(&entry.event)) {
      for (const FileEntry& file : recorded->changed) {
        check_file(file, entry.turn);
      }
      for (const FileEntry& part : recorded->repositories) {
        check_file(part, entry.turn);
      }
    }
    if (std::holds_alternative<TurnEnded>(entry.event) && files_are_whole_) {
      found_.last_good_turn = entry.turn;
    }
    if (entry.seq == session_.snapshot_point && !is_outdated(log, entry.turn)) {
      const std::optional<Session> snapshot = read_snapshot(log, entry.turn);
      if (!snapshot || encode(*snapshot) != encode(session_)) {
        found_.damage.push_back(fmt::format(
            "the snapshot of turn {} is damaged; the log stands in for it", entry.turn));
      }
    }
  }

  void check_file(const FileEntry& file, int turn) {
    for (const std::string& hash : file.chunks) {
      bool matches = true;
      const Refusal damage =
          checked_.insert(hash).second
              ? damage_in([&] { matches = digest(decompress(store_->blob(hash))) == hash; })
              : Refusal();
      if (damage || !matches) {
        files_are_whole_ = false;
        found_.damage.push_back(fmt::format("the content of {} in turn {} is damaged: {}",
                                            file.path, turn,
                                            damage.value_or("it does not match its hash")));
      }
    }
  }

  Store* store_;
  Session session_;
  std::set<std::string> checked_;
  bool files_are_whole_ = true;
  Soundness found_;
};

}  // namespace

Soundness verify_session(Store& store, const std::string& id) { return Verifier(store).verify(id); }

}  // namespace perdure
