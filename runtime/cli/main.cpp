// The process: its signals, and the exit status for each kind of error.

#include <csignal>

#include <unistd.h>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"

namespace perdure {
namespace {

// LMDB maps its file, so reading what a truncation removed is a signal and not an error.
void report_truncated_store(int) {
  constexpr std::string_view message =
      "perdure: the store's data.mdb is cut short or unreadable; restore it from a backup\n";
  static_cast<void>(write(STDERR_FILENO, message.data(), message.size()) < 0);
  _exit(exit_failed);
}

int exit_status(Error::Kind kind) {
  if (kind == Error::Kind::bad_input) {
    return exit_bad_input;
  }
  return kind == Error::Kind::owned ? exit_owned : exit_failed;
}

}  // namespace
}  // namespace perdure

int main(int argc, char** argv) {
  using namespace perdure;
  // A closed pipe and a file size limit should be errors that name their cause.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);
  std::signal(SIGBUS, report_truncated_store);
  try {
    return run_command_line(argc, argv);
  } catch (const Error& error) {
    print_line(Stream::err, "perdure: " + error_text(error), Style::bad);
    return exit_status(error.kind());
  } catch (const std::exception& failure) {
    print_line(Stream::err, std::string("perdure: ") + failure.what(), Style::bad);
    return exit_failed;
  }
}
