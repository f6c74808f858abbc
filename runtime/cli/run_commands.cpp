// The commands that run a session.

#include "runtime/cli/foreground.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/service/resuming.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/sessions/starting.hpp"
#include "runtime/sessions/takeover.hpp"

namespace perdure {
namespace {

int queue(const Options& options, const OpenStore& storage, Journal journal) {
  const std::string id = journal.id();
  detach(storage, std::move(journal));
  if (options.json) {
    print_json(show_session(find_session(storage, id)));
  } else {
    print_line(Stream::out, id);
  }
  return exit_done;
}

}  // namespace

int run_command(const Options& options) {
  Input input = input_of(options);
  const OpenStore storage = open_store(options.store, Intent::create);
  if (options.detach) {
    return queue(options, storage, begin_session(storage, std::move(input)));
  }
  return Foreground(options, storage).run_to_a_stop(begin_session(storage, std::move(input)));
}

int resume_command(const Options& options) {
  const Input input = input_of(options);
  const OpenStore storage = open_store(options.store, Intent::change);
  return Foreground(options, storage).run_to_a_stop(resume_or_queue(storage, input));
}

}  // namespace perdure
