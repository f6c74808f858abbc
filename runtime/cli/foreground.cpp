#include "runtime/cli/foreground.hpp"

#include <csignal>

#include <fmt/core.h>

#include "runtime/cli/asking.hpp"
#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/progress.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/resuming.hpp"
#include "runtime/service/views/session_report.hpp"

namespace perdure {
namespace {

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

// Gives the session up before it reports or asks, so that others can act on it meanwhile.
int Foreground::run_to_a_stop(Journal first) {
  const Options& options = *options_;
  const OpenStore& storage = *host_.storage;
  const std::string id = first.id();
  Progress progress(id);
  index_now(host_);  // What an earlier process left, if it was killed.
  for (std::optional<Journal> journal = std::move(first);;) {
    std::optional<int> signal =
        drive_through_outages(host_, journal, {progress.observer(), options.input, toolbox_});
    const Log log = find_session(storage, id);
    bool is_cut_short = journal->session().lifecycle.run_state.status == Status::running;
    journal.reset();
    progress.end_line();

    Json session = show_session(log);
    const Asked asked = !signal && is_interactive() && !options.json
                            ? ask_for_decisions(storage, session)
                            : Asked::undecided;
    if (asked == Asked::interrupted) {
      signal = SIGINT;
      is_cut_short = true;
      session = show_session(find_session(storage, id));
    } else if (asked == Asked::decided || (!signal && has_news(find_session(storage, id)))) {
      journal = try_to_resume(storage, {.id = id});
    }
    if (journal) {
      continue;
    }
    const int status =
        report(options, session, progress.streamed_reply() && is_terminal(Stream::out));
    if (!signal) {
      index_now(host_);
    }
    signal_ = signal;
    return signal && is_cut_short ? exit_by_signal + *signal : status;
  }
}

}  // namespace perdure
