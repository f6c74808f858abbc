#include "memory_store.hpp"

#include <map>
#include <mutex>
#include <ranges>

#include "checkpoints/keyed/store.hpp"
#include "checkpoints/keys.hpp"

namespace perdure {
namespace {

class MemoryKeys final : public OrderedKeys, private Transaction {
 public:
  void read(const std::function<void(const Transaction&)>& body) override {
    const std::scoped_lock lock(mutex_);
    body(*this);
  }

  void write(const std::function<void(Transaction&)>& body) override {
    const std::scoped_lock lock(mutex_);
    undo_.clear();
    try {
      body(*this);
    } catch (...) {
      for (const auto& [key, value] : undo_ | std::views::reverse) {
        records_.erase(key);
        if (value) {
          records_[key] = *value;
        }
      }
      throw;
    }
  }

 private:
  [[nodiscard]] std::optional<std::string_view> get(std::string_view key) const override {
    const auto found = records_.find(key);
    return found != records_.end() ? std::optional<std::string_view>(found->second) : std::nullopt;
  }

  [[nodiscard]] std::vector<Row> rows(const KeyRange& range, std::size_t limit) const override {
    std::vector<Row> found;
    for (auto row = records_.lower_bound(range.first);
         row != records_.end() && row->first < range.end && found.size() < limit; ++row) {
      found.push_back({row->first, row->second});
    }
    return found;
  }

  void put(std::string_view key, std::string_view value) override {
    undo_.push_back({std::string(key), std::optional<std::string>(get(key))});
    records_[std::string(key)] = value;
  }

  void erase_range(const KeyRange& range) override {
    for (auto row = records_.lower_bound(range.first);
         row != records_.end() && row->first < range.end; row = records_.erase(row)) {
      undo_.push_back({row->first, std::move(row->second)});
    }
  }

  std::mutex mutex_;
  std::map<std::string, std::string, std::less<>> records_;
  std::vector<IndexChange> undo_;
};

class MemoryStore final : public KeyedStore {
 public:
  MemoryStore() : KeyedStore(std::make_shared<MemoryKeys>()) {}

  bool is_owned(const std::string& session) override {
    const std::scoped_lock lock(mutex_);
    return !locks_[session].expired();
  }

 private:
  std::shared_ptr<void> try_lock(const std::string& session) override {
    const std::scoped_lock lock(mutex_);
    if (!locks_[session].expired()) {
      return nullptr;
    }
    auto held = std::make_shared<int>();
    locks_[session] = held;
    return held;
  }

  std::mutex mutex_;
  std::map<std::string, std::weak_ptr<void>> locks_;
};

}  // namespace

std::unique_ptr<Store> memory_store() { return std::make_unique<MemoryStore>(); }

}  // namespace perdure
