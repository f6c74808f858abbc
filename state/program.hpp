#pragma once

// A session that an outside program drives. It has neither a model nor steps: the program proposes
// each call under a key of its own, and finds it under that key when it runs again.

#include <cstdint>
#include <string>
#include <string_view>

namespace perdure {

// A program has brought a new message, such as a chat's next. It is only shown.
struct ProgramOpened {
  static constexpr std::string_view type = "program_opened";
  std::string message;
  bool operator==(const ProgramOpened&) const = default;
};

struct ProgramCalled {
  static constexpr std::string_view type = "program_called";
  std::string call_key;
  std::string call;
  std::string tool;
  std::string arguments;
  bool operator==(const ProgramCalled&) const = default;
};

// The program is there for an open call again, and so can carry it out. Or it no longer wants the
// call, whose key is then free again unless the call succeeds all the same.
struct ProgramAsked {
  static constexpr std::string_view type = "program_asked";
  std::string call;
  bool dropped = false;
  bool operator==(const ProgramAsked&) const = default;
};

struct ProgramReturned {
  static constexpr std::string_view type = "program_returned";
  std::string output;
  bool operator==(const ProgramReturned&) const = default;
};

struct ProgramState {
  std::uint64_t message = 0;  // A checksum of the latest.
  std::string output;
  bool operator==(const ProgramState&) const = default;
};

}  // namespace perdure
