#pragma once

// A plain value that the state and the HTTP client share without including each other.

#include <string>

namespace perdure {

// A name with a value: a field of an HTTP message, or a variable in an environment.
struct Header {
  std::string name;
  std::string value;
  bool operator==(const Header&) const = default;
};

}  // namespace perdure
