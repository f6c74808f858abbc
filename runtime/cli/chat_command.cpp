// `perdure chat`: a line is a message, unless it is one of the commands below.

#include <fmt/format.h>

#include "runtime/cli/foreground.hpp"
#include "runtime/service/views/session_view.hpp"
#include "runtime/sessions/input.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view help =
    "/pin TEXT, /pins, /unpin N and /exclude REF change what requests hold. /mode NAME and /preset "
    "NAME apply to the next message. Ctrl-D leaves.";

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

bool has_begun(const Requester& who, const std::string& id) {
  return who.storage.store->head(id).has_value();
}

// Returns whether the line was a command. `next` is the request that the next message will be.
bool obey(const Requester& who, const std::string& line, StartRequest& next) {
  const std::string verb = line.substr(0, line.find(' '));
  const std::string rest(trim(std::string_view(line).substr(verb.size())));
  const bool begun = has_begun(who, next.id);
  if (verb == "/pin" && !begun) {
    next.pins.push_back(rest);
  } else if (verb == "/pin") {
    record_decision(who, PinRequest{next.id, rest});
  } else if (verb == "/pins") {
    print_pins(begun ? view_session(who, {next.id}).pins : next.pins);
  } else if (verb == "/unpin" && !begun) {
    forget_pin(next.pins, rest);
  } else if (verb == "/unpin") {
    record_decision(who, UnpinRequest{next.id, rest});
  } else if (verb == "/exclude") {
    record_decision(who, ExcludeRequest{next.id, ref_in(rest)});
  } else if (verb == "/mode") {
    next.mode = rest;
  } else if (verb == "/preset") {
    next.preset = rest;
  } else if (verb == "/help") {
    print_line(Stream::err, help);
  } else {
    return false;
  }
  return true;
}

}  // namespace

int chat_command(const Options& options) {
  StartRequest next{settings_of(options), message_of(options)};
  const OpenStore storage = open_store(options.store, Intent::create);
  const Requester who{storage};
  next.id = new_session_id(who, options.new_id);
  Foreground foreground(options, storage);
  if (!has_begun(who, next.id)) {
    // A mistake in the file should not wait until a first message has been typed.
    const Definition definition = read_definition(input_of(who, next.id, next), next.variables);
    static_cast<void>(scope_values_for(definition.agent, next.variables));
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
      if (!line->empty() && !obey(who, checked_text(*line, "a line"), next)) {
        next.message = *line;
        status = foreground.run_to_a_stop(journal_of(has_begun(who, next.id)
                                                         ? resume_session(who, as_resumption(next))
                                                         : start_session(who, next)));
        next = {Settings{.agent = next.agent, .model = next.model}, UserMessage(), next.id};
      }
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::bad_input || !is_interactive()) {
        throw;
      }
      print_line(Stream::err, error_text(error), Style::bad);  // A slip should not end the chat.
      static_cast<UserMessage&>(next) = {.images = next.images};
    }
  }
  const std::optional<int> signal = foreground.signal();
  return signal ? exit_by_signal + *signal : status;
}

}  // namespace perdure
