#pragma once

// A path names a variable or a part of one, as in r.lines[0].sku or r["unit price"]. A variable's
// name may hold dots itself, so the longest name that starts a path is the one that it means.

#include <map>
#include <string>
#include <string_view>

#include "state/definition/variables.hpp"
#include "support/error.hpp"
#include "support/json.hpp"

namespace perdure {

inline constexpr std::size_t longest_placeholder = 200;  // In bytes, with its braces.

[[nodiscard]] bool is_path(std::string_view text);

// Whether `path` is the variable `name`, or leads into it.
[[nodiscard]] bool starts_at(std::string_view path, std::string_view name);

// Null if no name starts the path.
[[nodiscard]] const Variable* variable_of(std::string_view path, const Variables& variables);

// The name that a path most likely means, for a message about one that no variable starts.
[[nodiscard]] std::string first_name(std::string_view path);

// Finds values by their paths, and parses each variable once. Both lists outlive it, and `local` is
// looked in first. An instance is for one thread.
class PathFinder {
 public:
  PathFinder(const Variables& variables, const Variables& local)
      : variables_(&variables), local_(&local) {}

  struct Found {
    const Json* value = nullptr;  // It lasts as long as the finder.
    std::string fault;            // Why there is no value.
  };
  [[nodiscard]] Found find(std::string_view path);

 private:
  const Json& opened(const Json& value);

  const Variables* variables_;
  const Variables* local_;
  std::map<const Variable*, Json> parsed_;
  std::map<const Json*, Json> decoded_;  // Strings that hold an object or a list.
};

}  // namespace perdure
