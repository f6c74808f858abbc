#include "checkpoints/postgres/sql.hpp"

#include <map>

#include <fmt/format.h>

#include "support/error.hpp"

namespace perdure {

const std::string& statement(std::string_view name) {
  static const auto all = [] {
    constexpr std::string_view mark = "-- name: ";
    std::map<std::string_view, std::string> found;
    for (const char* file : {"queries.sql", "from_format_1.sql"}) {
      const std::string_view text = find_sql(file).value();
      for (std::size_t at = text.find(mark); at != std::string_view::npos;) {
        const std::size_t start = at + mark.size();
        const std::size_t body = text.find('\n', start);
        at = text.find(mark, body);
        found[text.substr(start, body - start)] = text.substr(body, at - body);
      }
    }
    return found;
  }();
  PERDURE_CHECK(all.contains(name));
  return all.at(name);
}

std::string call_of(std::string_view function, std::size_t parameters) {
  std::string arguments;
  for (std::size_t number = 1; number <= parameters; ++number) {
    arguments += fmt::format("{}${}", number > 1 ? ", " : "", number);
  }
  return fmt::format("{}({})", function, arguments);
}

}  // namespace perdure
