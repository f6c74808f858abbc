#pragma once

// Values on their way to and from PostgreSQL, in its binary form. Rows own their bytes, and
// copies of them may be read on any thread.

#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

struct pg_result;

namespace perdure {

// One parameter of a statement, or one item of an array. It converts implicitly, so that
// parameters can be written as a list.
class SqlValue {
 public:
  SqlValue(std::int64_t number);
  SqlValue(std::uint64_t number);  // Stops at the largest `bigint`, which is past any real one.
  SqlValue(int number) : SqlValue(std::int64_t{number}) {}
  SqlValue(bool flag) : bytes_(std::string(1, flag ? '\1' : '\0')) {}
  SqlValue(std::string bytes) : bytes_(std::move(bytes)) {}  // A `bytea`, or `text` in UTF-8.
  SqlValue(std::nullopt_t) {}
  SqlValue(const char*) = delete;  // It would become a boolean.

  [[nodiscard]] const std::optional<std::string>& bytes() const { return bytes_; }

 private:
  std::optional<std::string> bytes_;
};

using Parameters = std::vector<SqlValue>;

// By PostgreSQL's numbers for them.
enum class SqlType : std::uint32_t { boolean = 16, bytea = 17, bigint = 20, text = 25 };

// Rows that travel as one array for each column, which `unnest` turns into rows again.
class Columns {
 public:
  explicit Columns(const std::vector<SqlType>& types);

  void add(const Parameters& row);
  void move_to(Parameters& parameters);

 private:
  std::vector<std::string> arrays_;
  std::uint32_t rows_ = 0;
};

template <class Range>
[[nodiscard]] SqlValue array_of(SqlType type, const Range& items) {
  Columns column({type});
  for (const auto& item : items) {
    column.add({item});
  }
  Parameters array;
  column.move_to(array);
  return std::move(array.front());
}

// A statement's result. A null reads as empty, 0 or false.
class Rows {
 public:
  Rows() = default;
  explicit Rows(pg_result* result);

  [[nodiscard]] int size() const;
  [[nodiscard]] bool is_null(int row, int column) const;
  [[nodiscard]] std::string_view bytes(int row, int column) const;
  [[nodiscard]] std::int64_t number(int row, int column) const;
  [[nodiscard]] std::uint64_t count(int row, int column) const {
    return static_cast<std::uint64_t>(number(row, column));
  }
  [[nodiscard]] bool flag(int row, int column) const { return number(row, column) != 0; }

 private:
  std::shared_ptr<pg_result> result_;
};

}  // namespace perdure
