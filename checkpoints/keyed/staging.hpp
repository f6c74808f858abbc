#pragma once

// Large writes that are atomic, and yet keep no other writer waiting for long, on a database that
// takes one writer at a time. The edits of such a write are worked out beforehand, and stored aside
// in short transactions. One more makes them all visible, and then they are moved into place, again
// in short ones.
//
//   j/r/WRITE KEY   an edit, as in overlay.hpp
//   j/s/WRITE       empty: its edits are being stored, and none has been swept away
//   j/v/WRITE       empty: its edits are visible. There is at most one such row.
//
// So the rows that a large write can change must only be used through this class.

#include <functional>
#include <string>

#include "checkpoints/keys.hpp"

namespace perdure {

struct PlannedWrite;

class StagingKeys final : public OrderedKeys {
 public:
  explicit StagingKeys(OrderedKeys& keys) : keys_(&keys) {}  // They outlive it.

  void read(const std::function<void(const Transaction&)>& body) override;
  void write(const std::function<void(Transaction&)>& body) override;

  // A write that its rivals keep overtaking is made in one transaction after all.
  void write_large(const std::function<void(Transaction&)>& body) override;

  // Moves the visible edits into place, and removes all others. These are what a process leaves
  // when it dies. A write that is still under way starts again.
  void settle();

 private:
  [[nodiscard]] bool try_to_write(const PlannedWrite& planned);
  [[nodiscard]] bool stage(const std::string& name, const PlannedWrite& planned);
  [[nodiscard]] bool reveal(const std::string& name, const PlannedWrite& planned);
  void move_into_place();
  void sweep(const std::string& name);
  void in_steps(const std::function<bool(Transaction&)>& step);

  OrderedKeys* keys_;
};

// What the keys of the visible edits start with; empty if there are none.
[[nodiscard]] std::string visible_edits(const Transaction& transaction);

}  // namespace perdure
