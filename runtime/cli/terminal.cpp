#include "runtime/cli/terminal.hpp"

#include <array>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <iostream>
#include <utility>

#include <fmt/format.h>
#include <poll.h>
#include <sys/signalfd.h>
#include <termios.h>
#include <unistd.h>

#include "support/error.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_line_bytes = std::size_t{16} << 20U;

// A run must not fail because nobody is reading its progress any more.
void write_to(Stream stream, std::string_view bytes) {
  if (stream == Stream::out) {
    write_all(STDOUT_FILENO, "to standard output", bytes);
  } else {
    std::cerr << bytes;
  }
}

}  // namespace

bool is_terminal(Stream stream) { return isatty(static_cast<int>(stream)) != 0; }

bool is_interactive() { return is_terminal(Stream::in) && is_terminal(Stream::err); }

void print(Stream stream, std::string_view text, Style style) {
  constexpr std::array codes = {0, 2, 1, 32, 31, 33};
  const bool styled =
      style != Style::plain && is_terminal(stream) && std::getenv("NO_COLOR") == nullptr;
  write_to(stream, styled ? fmt::format("\x1b[{}m{}\x1b[0m", codes.at(static_cast<int>(style)),
                                        printable(text))
                          : printable(text));
}

void print_line(Stream stream, std::string_view text, Style style) {
  if (style == Style::plain) {
    print(stream, fmt::format("{}\n", text));
  } else {
    print(stream, text, style);
    print(stream, "\n");
  }
}

void print_data(std::string_view bytes) {
  if (is_terminal(Stream::out)) {
    print(Stream::out, fmt::format("{}{}", bytes, bytes.ends_with('\n') ? "" : "\n"));
  } else {
    write_to(Stream::out, bytes);
  }
}

// printable() spells characters as JSON escapes, so the value stays the same.
void print_json(const Json& value) { print_line(Stream::out, serialize(value)); }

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

std::optional<std::string> read_line(std::string_view prompt) {
  if (is_interactive()) {
    print(Stream::err, prompt, Style::bold);
  }
  std::string line;
  int next = 0;
  while ((next = std::getchar()) != '\n' && next != EOF) {
    if (line.size() == max_line_bytes) {
      throw bad_input("a line of standard input holds at most 16 MiB");
    }
    line += static_cast<char>(next);
  }
  if (next == EOF && line.empty()) {
    return std::nullopt;
  }
  return std::string(trim(as_typed(line)));
}

std::optional<std::string> ask_person(std::string_view subject, std::string_view question) {
  // A "y" that was typed ahead must not approve what nobody has seen.
  tcflush(STDIN_FILENO, TCIFLUSH);
  sigset_t interrupt;
  sigset_t before;
  sigemptyset(&interrupt);
  sigaddset(&interrupt, SIGINT);
  pthread_sigmask(SIG_BLOCK, &interrupt, &before);
  const Descriptor signals(signalfd(-1, &interrupt, SFD_CLOEXEC | SFD_NONBLOCK));
  print(Stream::err, subject, Style::attention);
  print(Stream::err, question, Style::bold);

  std::array<pollfd, 2> sources = {{{STDIN_FILENO, POLLIN}, {signals.get(), POLLIN}}};
  poll(sources.data(), sources.size(), -1);
  signalfd_siginfo caught;
  const bool interrupted = read(signals.get(), &caught, sizeof caught) > 0;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (interrupted) {
    print(Stream::err, "\n");
    return std::nullopt;
  }
  return read_line("").value_or("");
}

}  // namespace perdure
