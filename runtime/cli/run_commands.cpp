// The commands that run a session.

#include <algorithm>
#include <chrono>
#include <cmath>
#include <csignal>
#include <iterator>
#include <map>
#include <thread>

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/cli/progress.hpp"
#include "runtime/cli/reports.hpp"
#include "runtime/cli/typed_input.hpp"
#include "runtime/operations/inbox.hpp"
#include "runtime/operations/memory.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/takeover.hpp"
#include "support/files.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json::Object assignments(const std::vector<std::string>& written, std::string_view option) {
  Json::Object members;
  for (const std::string& text : written) {
    const std::size_t equals = text.find('=');
    if (equals == std::string::npos) {
      throw bad_input(fmt::format("{} takes NAME=VALUE, and '{}' has no =", option, text));
    }
    members.push_back({text.substr(0, equals), typed_text(text.substr(equals + 1), option)});
  }
  return members;
}

enum class Asked { undecided, decided, interrupted };

// Nothing on Ctrl-C, and a Resumed for a decision that is put off.
std::optional<Event> ask_about(const Json& call) {
  const std::string& id = call["call"].text();
  const bool is_question = call["question"].is_true();
  const std::optional<std::string> reply = ask_person(
      call_text(call),
      is_question ? "Your answer, or Enter to answer later: "
                  : "Run it? y(es), n(o) [REASON], e(dit) JSON, or Enter to decide later: ");
  if (!reply) {
    return std::nullopt;
  }
  if (is_question && !reply->empty()) {
    return Answered{id, typed_text(*reply, "an answer")};
  }
  const std::size_t end = std::min(reply->find_first_of(" ,:"), reply->size());
  const std::string verb = fold_case(reply->substr(0, end));
  const std::string rest(trim(reply->substr(std::min(end + 1, reply->size()))));
  if (rest.empty() ? verb == "y" || verb == "yes" : verb == "e" || verb == "edit") {
    return Approved{id, 0, rest};
  }
  return verb == "n" || verb == "no" ? Event(Denied{id, rest}) : Resumed();
}

Asked ask_for_decisions(const Place& place, const Json& session) {
  Asked asked = Asked::undecided;
  const Json::Array& waiting = session["waiting"].items();
  for (auto call = waiting.begin(); call != waiting.end();) {
    if (std::ranges::count(session["unknown"].items(), *call) > 0) {
      ++call;
      continue;
    }
    std::optional<Event> decision = ask_about(*call);
    if (!decision || !is_decision(*decision)) {
      return decision ? asked : Asked::interrupted;
    }
    const auto* approved = std::get_if<Approved>(&*decision);
    try {
      post_decision(place, session["id"].text(), *decision);
    } catch (const Error& error) {
      if (approved == nullptr || approved->arguments.empty()) {
        throw;
      }
      print_line(Stream::err, error.what(), Style::bad);  // A slip in an edit can be put right.
      continue;
    }
    asked = Asked::decided;
    ++call;
  }
  return asked;
}

Image read_image(const std::string& path) {
  std::optional<Image> image = image_from(read_file(path, max_image_bytes));
  if (!image) {
    throw bad_input(path + " is not a PNG, JPEG, GIF or WebP image");
  }
  return std::move(*image);
}

// Nothing if another process has the session.
std::optional<Journal> try_to_resume(const Place& place, const Input& input) {
  try {
    return resume_session(place, input);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned || !place.store->is_owned(input.id)) {
      throw;
    }
    return std::nullopt;
  }
}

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

Journal resume_after_outage(const Place& place, const std::string& id) {
  constexpr int tries = 600;
  for (int tried = 1;; ++tried) {
    std::this_thread::sleep_for(std::chrono::seconds(1));
    try {
      return resume_session(place, {.id = id});
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unavailable || tried == tries) {
        throw;
      }
    }
  }
}

// To the session, a lease that ran out while the database was away is a crash.
std::optional<int> drive_through_outages(Host& host, std::optional<Journal>& journal,
                                         const RunOptions& options) {
  const std::string id = journal->id();
  for (Seq input = journal->session().seq;; input = 0) {
    try {
      return drive(host, *journal, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unavailable || journal->committed() < input) {
        throw;
      }
      log_warning(fmt::format("{}; waiting for the database", error.what()));
    }
    journal.reset();
    journal = resume_after_outage(*host.place, id);
  }
}

// What was posted as the run was ending would otherwise wait for the next.
bool has_news(const Log& log) {
  return std::ranges::any_of(inbox_events(log), [](const Event& event) {
    return std::holds_alternative<Queued>(event) || std::holds_alternative<Approved>(event) ||
           std::holds_alternative<Denied>(event) || std::holds_alternative<Answered>(event);
  });
}

int report(const Options& options, const Json& session, bool answer_on_screen) {
  const std::string& status = session["status"].text();
  const std::string& answer = session["answer"].text();
  if (options.json) {
    print_json(session);
  } else if (status == "done" && !answer.empty() && !answer_on_screen) {
    print_data(answer.ends_with('\n') ? answer : answer + '\n');
  }
  if (status != "done") {
    if (!answer.empty() && !answer_on_screen) {
      print_line(Stream::err, answer);
    }
    const std::string& reason = session["reason"].text();
    print_line(
        Stream::err,
        fmt::format("Session {} {} {}{}{}", session["id"].text(), status == "failed" ? "has" : "is",
                    status, reason.empty() ? "." : ": ", reason),
        status == "failed" ? Style::bad : Style::attention);
  }
  print(Stream::err, next_steps_text(session, options.store));
  if (status == "done") {
    return exit_done;
  }
  return status == "waiting" ? exit_waiting : exit_failed;
}

}  // namespace

std::string typed_text(const std::string& text, std::string_view what) {
  if (!is_utf8(text) || text.size() > max_message_bytes) {
    throw bad_input(fmt::format("{} must be UTF-8, and at most 16 MiB", what));
  }
  return text;
}

Input input_of(const Options& options) {
  Input input = options.input;
  input.keeps_chosen_model = false;  // A command that names the file says all that it wants.
  if (input.message == "-") {
    input.message = as_typed(read_all(STDIN_FILENO, "the message", max_message_bytes));
    input.message.erase(input.message.find_last_not_of('\n') + 1);
    if (trim(input.message).empty()) {
      throw bad_input("standard input holds no message");
    }
  }
  input.message = trim(input.message).empty() ? "" : typed_text(input.message, "a message");
  for (const auto& [name, value] : assignments(options.assignments, "--var")) {
    assign(input.variables, {{name, serialize(value)}});
  }
  std::ranges::transform(options.images, std::back_inserter(input.images), read_image);
  if (!options.metadata.empty()) {
    input.labels.metadata = serialize(assignments(options.metadata, "--meta"));
  }
  if (!options.type.empty()) {
    input.labels.kind =
        std::map<std::string, MessageKind>{{"instruction", MessageKind::instruction},
                                           {"data", MessageKind::data},
                                           {"chatter", MessageKind::chatter}}
            .at(options.type);
  }
  if (options.importance) {
    input.labels.importance = static_cast<int>(std::lround(*options.importance * 100));
  }
  return input;
}

// Gives the session up before it reports or asks, so that others can act on it meanwhile.
int run_to_a_stop(const Options& options, Host& host, const std::shared_ptr<Toolbox>& toolbox,
                  Journal first) {
  const Place& place = *host.place;
  const std::string id = first.id();
  Progress progress(id);
  index_now(host);  // What an earlier process left, if it was killed.
  for (std::optional<Journal> journal = std::move(first);;) {
    std::optional<int> signal =
        drive_through_outages(host, journal, {progress.observer(), options.input, toolbox});
    const Log log = find_session(place, id);
    journal.reset();
    progress.end_line();

    Json session = show_session(log);
    const Asked asked = !signal && is_interactive() && !options.json
                            ? ask_for_decisions(place, session)
                            : Asked::undecided;
    if (asked == Asked::interrupted) {
      signal = SIGINT;
      session = show_session(find_session(place, id));
    } else if (asked == Asked::decided || (!signal && has_news(find_session(place, id)))) {
      journal = try_to_resume(place, {.id = id});
    }
    if (journal) {
      continue;
    }
    const int status =
        report(options, session, progress.streamed_reply() && is_terminal(Stream::out));
    if (!signal) {
      index_now(host);
    }
    return signal ? exit_by_signal + *signal : status;
  }
}

Journal resume_with(const Place& place, Input input) {
  if (post_answer(place, input)) {
    input.message.clear();
  }
  if (input.message.empty()) {
    return resume_session(place, input);
  }
  if (std::optional<Journal> journal = try_to_resume(place, input)) {
    return std::move(*journal);
  }
  if (!input.agent_file.empty() || !input.workspace.empty() || !input.variables.empty() ||
      !input.pins.empty() || input.model != ModelOverride()) {
    throw Error(Error::Kind::owned,
                fmt::format("session {} is busy, so it takes a message alone; nothing was queued",
                            input.id));
  }
  post_message(place, input);
  // Its owner may have left meanwhile.
  if (std::optional<Journal> journal = try_to_resume(place, {.id = input.id})) {
    return std::move(*journal);
  }
  throw Error(
      Error::Kind::owned,
      fmt::format("session {} is busy, so the message is queued; the process that is running "
                  "it will deliver it after the current turn. Do not send it again",
                  input.id));
}

int run_command(const Options& options) {
  Input input = input_of(options);
  const Place place = open_place(options.store, Intent::create);
  if (options.detach) {
    return queue(options, place, begin_session(place, std::move(input)));
  }
  Host host(place);
  return run_to_a_stop(options, host, std::make_shared<Toolbox>(),
                       begin_session(place, std::move(input)));
}

int resume_command(const Options& options) {
  const Input input = input_of(options);
  const Place place = open_place(options.store, Intent::change);
  Host host(place);
  return run_to_a_stop(options, host, std::make_shared<Toolbox>(), resume_with(place, input));
}

}  // namespace perdure
