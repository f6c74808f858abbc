// The commands that record something about a session without running it.

#include "runtime/cli/commands.hpp"
#include "runtime/cli/reports.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/operations/inbox.hpp"
#include "runtime/operations/session_report.hpp"

namespace perdure {
namespace {

int post(const Options& options, Event decision, const std::string& what) {
  const Place place = open_place(options.store, Intent::change);
  post_decision(place, options.input.id, std::move(decision));
  return acknowledge(options, find_session(place, options.input.id), what);
}

}  // namespace

int acknowledge(const Options& options, const Log& log, const std::string& what) {
  const Json session = show_session(log);
  if (options.json) {
    print_json(session);
  } else {
    print(Stream::err, what + "\n" + next_steps_text(session, options.store));
  }
  return exit_done;
}

int approve_command(const Options& options) {
  return post(options, Approved{options.call, 0, options.text}, "Approved.");
}

int answer_command(const Options& options) {
  return post(options, Answered{options.call, typed_text(options.text, "an answer")}, "Answered.");
}

int send_command(const Options& options) {
  const Input input = input_of(options);
  if (input.message.empty()) {
    throw bad_input("the message is empty");
  }
  const Place place = open_place(options.store, Intent::change);
  post_message(place, input);
  return acknowledge(options, find_session(place, input.id), "Queued.");
}

int deny_command(const Options& options) {
  return post(options, Denied{options.call, options.text}, "Denied.");
}

int settle_command(const Options& options) {
  return post(options, Settled{options.call, options.happened, options.text}, "Settled.");
}

int cancel_command(const Options& options) { return post(options, Cancelled{}, "Cancelled."); }

int pin_command(const Options& options) {
  const Place place = open_place(options.store, Intent::change);
  const std::string& id = options.input.id;
  const Pinned pin{typed_text(options.text, "a pin")};
  if (const Refusal refusal = objection({}, pin)) {
    throw bad_input(*refusal);  // Before the pin that it replaces is gone.
  }
  if (!options.item.empty()) {
    unpin(place, id, options.item);
  }
  post_decision(place, id, pin);
  return acknowledge(options, find_session(place, id), "Pinned.");
}

int unpin_command(const Options& options) {
  const Place place = open_place(options.store, Intent::change);
  unpin(place, options.input.id, options.item);
  return acknowledge(options, find_session(place, options.input.id), "Unpinned.");
}

int exclude_command(const Options& options) {
  const Place place = open_place(options.store, Intent::change);
  exclude(place, options.input.id, options.item);
  return acknowledge(options, find_session(place, options.input.id), "Excluded.");
}

}  // namespace perdure
