// `perdure chat`: a line is a message, unless it is one of the commands below.

#include <fmt/core.h>

#include "runtime/cli/foreground.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/service/resuming.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/scopes.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view help =
    "/pin TEXT, /pins, /unpin N and /exclude REF change what requests hold. /mode NAME and /preset "
    "NAME apply to the next message. Ctrl-D leaves.";

std::vector<std::string> current_pins(const OpenStore& storage, const std::string& id) {
  const Session session = current_state(find_session(storage, id));
  std::vector<std::string> pins;
  pins.reserve(session.work.pins.size());
  for (const Pinned& pin : session.work.pins) {
    pins.push_back(pin.text);
  }
  return pins;
}

void print_pins(const std::vector<std::string>& pins) {
  for (std::size_t index = 0; index < pins.size(); ++index) {
    print_line(Stream::err, fmt::format("{}. {}", index + 1, pins[index]));
  }
}

// Before the first message, there is no session yet to hold the pins.
void forget_pin(std::vector<std::string>& pins, const std::string& wanted) {
  for (auto pin = pins.begin(); pin != pins.end(); ++pin) {
    if (*pin == wanted || std::to_string(pin - pins.begin() + 1) == wanted) {
      pins.erase(pin);
      return;
    }
  }
  throw bad_input("there is no such pin; /pins numbers them");
}

// Returns whether the line was a command. `next` is the input that the next message will be.
bool obey(const OpenStore& storage, const std::string& line, Input& next) {
  const std::string verb = line.substr(0, line.find(' '));
  const std::string rest(trim(std::string_view(line).substr(verb.size())));
  const bool begun = storage.store->head(next.id).has_value();
  if (verb == "/pin" && !begun) {
    next.pins.push_back(rest);
  } else if (verb == "/pin") {
    post_decision(storage, next.id, Pinned{rest});
  } else if (verb == "/pins") {
    print_pins(begun ? current_pins(storage, next.id) : next.pins);
  } else if (verb == "/unpin" && !begun) {
    forget_pin(next.pins, rest);
  } else if (verb == "/unpin") {
    unpin(storage, next.id, rest);
  } else if (verb == "/exclude") {
    exclude(storage, next.id, rest);
  } else if (verb == "/mode") {
    next.labels.override.mode = rest;
  } else if (verb == "/preset") {
    next.labels.override.preset = rest;
  } else if (verb == "/help") {
    print_line(Stream::err, help);
  } else {
    return false;
  }
  return true;
}

}  // namespace

int chat_command(const Options& options) {
  const Input first = input_of(options);
  const OpenStore storage = open_store(options.store, Intent::create);
  Input next = first;
  next.id = next.id.empty() ? random_name(8) : next.id;
  check_new_id(next.id);
  Foreground foreground(options, storage);
  if (!storage.store->head(next.id)) {
    // A mistake in the file should not wait until a first message has been typed.
    static_cast<void>(
        scope_values_for(read_definition(next, next.variables).agent, next.variables));
  }
  if (is_interactive()) {
    print_line(Stream::err, fmt::format("Chatting in session {}. {}", next.id, help), Style::dim);
  }
  int status = exit_done;
  while (!foreground.signal()) {
    const std::optional<std::string> line = read_line("you> ");
    if (!line) {
      break;
    }
    try {
      if (!line->empty() && !obey(storage, checked_text(*line, "a line"), next)) {
        next.message = *line;
        const bool begun = storage.store->head(next.id).has_value();
        status = foreground.run_to_a_stop(begun ? resume_or_queue(storage, next)
                                                : begin_session(storage, next));
        next = {.id = next.id, .agent_file = first.agent_file, .model = first.model};
      }
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_input || !is_interactive()) {
        throw;
      }
      print_line(Stream::err, error.what(), Style::bad);  // A slip should not end the conversation.
      next.labels = {};
    }
  }
  const std::optional<int> signal = foreground.signal();
  return signal ? exit_by_signal + *signal : status;
}

}  // namespace perdure
