#include "runtime/cli/foreground.hpp"

#include <algorithm>
#include <csignal>
#include <utility>

#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/host/webhooks.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/updates.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Shows a run on standard error, if that is a terminal: text as it streams, each call, and the
// plan. It outlives its observer.
class Progress {
 public:
  explicit Progress(std::string id) : id_(std::move(id)) {}

  [[nodiscard]] Observer observer() {
    if (!is_terminal(Stream::err)) {
      return {};
    }
    return subscribe(
        [this](const Update& next) { std::visit([this](const auto& held) { show(held); }, next); });
  }

  void end_line() {
    if (std::exchange(mid_line_, false)) {
      print(Stream::err, "\n");
    }
  }

  [[nodiscard]] bool has_shown_reply() const { return has_shown_reply_; }

 private:
  static constexpr std::size_t width = 100;

  void line(const std::string& text, Style style) {
    end_line();
    print_line(Stream::err, text.substr(0, text.find_last_not_of(' ') + 1), style);
  }

  void show(const update::Start& start) {
    line(fmt::format("session {}, in {}", id_, start.workspace), Style::dim);
  }

  void show(const update::Text& text) {
    print(Stream::err, text.text);
    mid_line_ = !text.text.empty() && !text.text.ends_with('\n');
  }

  void show(const update::TextReset& reset) {
    line(reset.text.empty() ? "That reply does not count." : "This is the whole of that reply:",
         Style::attention);
    show(update::Text{reset.text});
  }

  void show(const update::ReplyEnd&) {
    has_shown_reply_ = true;
    end_line();
  }

  void show(const update::CallStart& start) {
    const std::string call = fmt::format("{} {}", start.tool, brief(start.arguments, width));
    if (!start.subagent.empty()) {
      line(fmt::format("  {} > {}", start.subagent, call), Style::dim);
    } else if (start.is_check) {
      line(fmt::format("? {} did not finish; finding out what became of it", call),
           Style::attention);
    } else {
      line("> " + call, Style::bold);
    }
  }

  void show(const update::CallEnd& end) {
    const std::string tool = end.tool.empty() ? "" : end.tool + " ";
    if (end.outcome != CallOutcome::succeeded) {
      const std::string outcome = to_json(end.outcome).text();
      line(fmt::format("  {}{}: {}", tool, replace_all(outcome, "_", " "),
                       brief(end.output, 2 * width)),
           end.outcome == CallOutcome::unknown ? Style::attention : Style::bad);
    } else if (!tool.empty()) {
      line(fmt::format("  {}done: {}", tool, brief(end.output, width)), Style::dim);
    }
  }

  void show(const update::StepChange& step) {
    line(fmt::format("[{}] {}  {}", step.done ? "x" : " ", step.id, brief(step.goal, width)),
         step.done ? Style::good : Style::dim);
  }

  void show(const update::ModelChange& change) {
    line(fmt::format("{}; falling back to {}", change.reason, change.model), Style::attention);
  }

  void show(const auto&) {}  // The report at the end of the run tells the rest.

  std::string id_;
  bool mid_line_ = false;
  bool has_shown_reply_ = false;
};

enum class Asked { undecided, decided, interrupted };

// Asks until the reply is a decision that can be recorded, or puts it off.
Asked ask_about(const Requester& who, const std::string& session, const CallView& call) {
  const std::optional<std::string> reply = ask_person(
      call_text(call),
      call.question ? "Your answer, or Enter to answer later: "
                    : "Run it? y(es), n(o) [REASON], e(dit) JSON, or Enter to decide later: ");
  if (!reply) {
    return Asked::interrupted;
  }
  const std::size_t end = std::min(reply->find_first_of(" ,:"), reply->size());
  const std::string verb = fold_case(reply->substr(0, end));
  const std::string rest(trim(reply->substr(std::min(end + 1, reply->size()))));
  const bool answers = call.question && !reply->empty();
  if (answers || (!rest.empty() && (verb == "e" || verb == "edit"))) {
    try {
      record_decision(who, answers ? DecideRequest(AnswerRequest{session, call.call, *reply})
                                   : ApproveRequest{session, call.call, edited_arguments(rest)});
    } catch (const Error& error) {
      print_line(Stream::err, error_text(error), Style::bad);  // A slip can be put right.
      return ask_about(who, session, call);
    }
  } else if (verb == "n" || verb == "no") {
    record_decision(who, DenyRequest{session, call.call, rest});
  } else if (rest.empty() && (verb == "y" || verb == "yes")) {
    record_decision(who, ApproveRequest{session, call.call});
  } else {
    return Asked::undecided;
  }
  return Asked::decided;
}

// It stops at the first decision that is put off, and at Ctrl-C.
Asked ask_for_decisions(const Requester& who, const SessionView& session) {
  Asked so_far = Asked::undecided;
  for (const CallView& call : calls_to_decide(session)) {
    const Asked asked = ask_about(who, session.id, call);
    if (asked != Asked::decided) {
      return asked == Asked::interrupted ? asked : so_far;
    }
    so_far = asked;
  }
  return so_far;
}

// A session that waits with a call in doubt has still given its answer.
int report(const Options& options, const SessionView& session, bool answer_on_screen) {
  using enum SessionStatus;
  const std::string answer = answer_on_screen ? "" : session.answer.value_or("");
  const bool has_answered =
      session.status == done || (session.status == waiting && !session.unknown.empty());
  if (options.json) {
    print_json(to_json(session));
  } else if (has_answered && !answer.empty()) {
    print_data(answer.ends_with('\n') ? answer : answer + '\n');
  }
  if (!has_answered && !answer.empty()) {
    print_line(Stream::err, answer);
  }
  if (session.status != done) {
    print_line(
        Stream::err,
        fmt::format("Session {} {} {}{}", session.id, session.status == failed ? "has" : "is",
                    cell(to_json(session.status)), session.reason ? ": " + *session.reason : "."),
        session.status == failed ? Style::bad : Style::attention);
  }
  print(Stream::err, next_steps_text(session, options.store));
  if (session.status == done) {
    return exit_done;
  }
  return session.status == waiting ? exit_waiting : exit_failed;
}

}  // namespace

// Gives the session up before it reports or asks, so that others can act on it meanwhile.
int Foreground::run_to_a_stop(Journal first) {
  const Options& options = *options_;
  const Requester who{*host_.storage};
  const std::string id = first.id();
  Progress progress(id);
  const RunOptions running{progress.observer(),
                           {.agent_file = options.settings.agent, .model = options.settings.model},
                           toolbox_};
  index_now(host_);  // What an earlier process left, if it was killed.
  for (std::optional<Journal> journal = std::move(first);;) {
    std::optional<int> signal = drive_through_outages(host_, journal, running);
    const Status left_as = status_of(journal->session());
    bool is_cut_short = left_as == Status::running || left_as == Status::sleeping;
    const Notify notify = journal->session().config.agent.notify;
    journal.reset();
    progress.end_line();
    SessionView session = view_session(who, {id});
    const Asked asked = !signal && is_interactive() && !options.json
                            ? ask_for_decisions(who, session)
                            : Asked::undecided;
    if (asked == Asked::interrupted) {
      signal = SIGINT;
      is_cut_short = true;
      session = view_session(who, {id});
    } else if (asked == Asked::decided || (!signal && has_news(find_session(who.storage, id)))) {
      journal = resume_session(who, {.session = id}).journal;
    } else if (!signal && has_awaited_signal(current_state(find_session(who.storage, id)))) {
      journal = resume_session(who, {.session = id, .is_woken = true}).journal;
    }
    if (journal) {
      continue;
    }
    const int status =
        report(options, session, progress.has_shown_reply() && is_terminal(Stream::out));
    if (!signal) {
      index_now(host_);
      deliver_now(host_, notify);
    }
    signal_ = signal;
    return signal && is_cut_short ? exit_by_signal + *signal : status;
  }
}

}  // namespace perdure
