#include "support/log.hpp"

#include <cstdlib>

#include <spdlog/logger.h>
#include <spdlog/sinks/stdout_sinks.h>

#include "support/text.hpp"

namespace perdure {
namespace {

// spdlog takes a name that it does not know for "off", and a typo must not hide warnings.
spdlog::level::level_enum wanted_level() {
  const char* setting = std::getenv("PERDURE_LOG");
  const std::string name = fold_case(setting != nullptr ? setting : "");
  const spdlog::level::level_enum level = spdlog::level::from_str(name);
  return level == spdlog::level::off && name != "off" ? spdlog::level::warn : level;
}

void write(spdlog::level::level_enum level, std::string_view message) {
  static spdlog::logger logger = [] {
    spdlog::logger made("perdure", std::make_shared<spdlog::sinks::stderr_sink_mt>());
    made.set_level(wanted_level());
    made.set_pattern("%n: %l: %v");
    return made;
  }();
  if (logger.should_log(level)) {
    logger.log(level, printable(message));
  }
}

}  // namespace

void log_debug(std::string_view message) { write(spdlog::level::debug, message); }
void log_warning(std::string_view message) { write(spdlog::level::warn, message); }

}  // namespace perdure
