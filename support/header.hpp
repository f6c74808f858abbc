#pragma once

#include <string>

namespace perdure {

// A name with a value: a field of an HTTP message, or a variable in an environment.
struct Header {
  std::string name;
  std::string value;
  bool operator==(const Header&) const = default;
};

}  // namespace perdure
