#include "checkpoints/postgres/values.hpp"

#include <algorithm>

#include <libpq-fe.h>

#include "checkpoints/records.hpp"

namespace perdure {
namespace {

constexpr std::size_t array_length_at = 12;

std::string int4_bytes(std::uint64_t number) { return number_bytes(number).substr(4); }

}  // namespace

SqlValue::SqlValue(std::int64_t number)
    : bytes_(number_bytes(static_cast<std::uint64_t>(number))) {}

SqlValue::SqlValue(std::uint64_t number)
    : bytes_(number_bytes(std::min<std::uint64_t>(number, INT64_MAX))) {}

Columns::Columns(const std::vector<SqlType>& types) {
  for (const SqlType type : types) {
    // Dimensions, flags, the items' type, their number, and the first index.
    std::string& array = arrays_.emplace_back();
    for (const std::uint32_t field : {1U, 0U, static_cast<std::uint32_t>(type), 0U, 1U}) {
      array += int4_bytes(field);
    }
  }
}

void Columns::add(const Parameters& row) {
  PERDURE_CHECK(row.size() == arrays_.size());
  for (std::size_t column = 0; column < row.size(); ++column) {
    const std::optional<std::string>& item = row[column].bytes();
    arrays_[column] += int4_bytes(item ? item->size() : UINT32_MAX);
    arrays_[column] += item ? std::string_view(*item) : "";
  }
  ++rows_;
}

void Columns::move_to(Parameters& parameters) {
  for (std::string& array : arrays_) {
    array.replace(array_length_at, 4, int4_bytes(rows_));
    parameters.emplace_back(std::move(array));
  }
  arrays_.clear();
}

Rows::Rows(pg_result* result) : result_(result, PQclear) {}

int Rows::size() const { return PQntuples(result_.get()); }

bool Rows::is_null(int row, int column) const {
  return PQgetisnull(result_.get(), row, column) != 0;
}

std::string_view Rows::bytes(int row, int column) const {
  PERDURE_CHECK(row < size() && column < PQnfields(result_.get()));
  return {PQgetvalue(result_.get(), row, column),
          static_cast<std::size_t>(PQgetlength(result_.get(), row, column))};
}

std::int64_t Rows::number(int row, int column) const {
  std::uint64_t number = 0;
  for (const char byte : bytes(row, column)) {
    number = number << 8U | static_cast<unsigned char>(byte);
  }
  return static_cast<std::int64_t>(number);
}

}  // namespace perdure
