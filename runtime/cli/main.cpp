// The process: its signals, and the exit status for each kind of error.

#include <csignal>

#include "checkpoints/lmdb/faults.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"

namespace perdure {
namespace {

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
  report_store_faults("perdure: " + error_text(store_fault()) + '\n');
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
