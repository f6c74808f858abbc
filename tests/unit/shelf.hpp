#pragma once

#include <functional>
#include <string>
#include <vector>

#include "runtime/sessions/open_store.hpp"
#include "testing.hpp"

namespace perdure {

class Transaction;

enum class Backend { lmdb, postgres, memory };

// Whether PERDURE_TEST_POSTGRES names a database that the tests may empty. It warns if not.
// tests/e2e/store/test_postgres.py starts one, and runs the tests that are tagged [stores] with it.
[[nodiscard]] bool has_postgres();

// For `GENERATE(from_range(backends()))`.
[[nodiscard]] const std::vector<Backend>& backends();

// Those and the simulation's, which can be neither reopened nor reached from underneath.
[[nodiscard]] std::vector<Backend> backends_and_memory();

[[nodiscard]] Commit one_event(Seq seq, std::string bytes = "event");

enum class Record { head, batch, snapshot, blob };

// An empty store, whose records can also be reached from underneath.
class Shelf {
 public:
  explicit Shelf(Backend backend);

  void open(Intent intent = Intent::create);

  [[nodiscard]] const std::string& location() const { return location_; }
  [[nodiscard]] Store& store() const { return *storage.store; }
  [[nodiscard]] Session loaded(const std::string& id) const;

  // A commit a turn. `opening` comes before the first.
  [[nodiscard]] Session converse(const std::string& id, int turns,
                                 const std::vector<Event>& opening = {}) const;

  // Flips a bit in the session's last record of this kind, or in the last of all blobs.
  void damage(Record record, const std::string& id);

  // Leaves the store closed.
  void set_format(int version);

  // Of the session's own records, and of all blobs.
  [[nodiscard]] std::size_t bytes_of(const std::string& id);

  // Changes with any write.
  [[nodiscard]] std::string contents() const;

  // What psql prints, without the last newline.
  std::string sql(const std::string& statement) const;  // NOLINT(modernize-use-nodiscard)

 private:
  void underneath(const std::function<void(Transaction&)>& change);

  Backend backend_;
  Scratch scratch_;
  std::string location_;

 public:
  OpenStore storage;  // Last, so that it is closed before its folder is removed.
};

}  // namespace perdure
