#include "runtime/cli/progress_bar.hpp"

#include <iostream>
#include <utility>

#include <fmt/core.h>

#include "runtime/cli/terminal.hpp"

namespace perdure {

OnProgress progress_bar(std::string title) {
  static constexpr std::uint64_t width = 30;
  return [title = std::move(title), visible = is_terminal(Stream::err), shown = UINT64_MAX](
             std::uint64_t done, std::uint64_t all) mutable {
    const std::uint64_t percent = done >= all ? 100 : done * 100 / all;
    if (!visible || std::exchange(shown, percent) == percent) {
      return;
    }
    std::cerr << fmt::format("\r{} [{:<{}}] {:>3}%{}", title,
                             std::string(percent * width / 100, '#'), width, percent,
                             percent == 100 ? "\r\x1b[K" : "");
  };
}

}  // namespace perdure
