#include "support/log.hpp"

#include <cstdint>
#include <cstdio>
#include <cstdlib>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

enum class LogLevel : std::uint8_t { debug, warning, off };

// A name that is not known counts as the default, since a typo must not hide warnings.
LogLevel wanted_level() {
  const char* setting = std::getenv("PERDURE_LOG");
  const std::string name = fold_case(setting != nullptr ? setting : "");
  if (name == "trace" || name == "debug") {
    return LogLevel::debug;
  }
  const bool silent = name == "err" || name == "error" || name == "critical" || name == "off";
  return silent ? LogLevel::off : LogLevel::warning;
}

// A line is one write, so that those of two threads do not mix.
void write_log_line(LogLevel level, std::string_view label, std::string_view message) {
  static const LogLevel wanted = wanted_level();
  if (level >= wanted) {
    const std::string line = fmt::format("perdure: {}: {}\n", label, printable(message));
    std::fwrite(line.data(), 1, line.size(), stderr);
  }
}

}  // namespace

void log_debug(std::string_view message) { write_log_line(LogLevel::debug, "debug", message); }

void log_warning(std::string_view message) {
  write_log_line(LogLevel::warning, "warning", message);
}

}  // namespace perdure
