// The commands that run a session.

#include "runtime/cli/foreground.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/operations/resuming.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/starting.hpp"
#include "runtime/operations/takeover.hpp"

namespace perdure {
namespace {

int queue(const Options& options, const Place& place, Journal journal) {
  const std::string id = journal.id();
  detach(place, std::move(journal));
  if (options.json) {
    print_json(show_session(find_session(place, id)));
  } else {
    print_line(Stream::out, id);
  }
  return exit_done;
}

}  // namespace

int run_command(const Options& options) {
  Input input = input_of(options);
  const Place place = open_place(options.store, Intent::create);
  if (options.detach) {
    return queue(options, place, begin_session(place, std::move(input)));
  }
  return Foreground(options, place).run_to_a_stop(begin_session(place, std::move(input)));
}

int resume_command(const Options& options) {
  const Input input = input_of(options);
  const Place place = open_place(options.store, Intent::change);
  return Foreground(options, place).run_to_a_stop(resume_or_queue(place, input));
}

}  // namespace perdure
