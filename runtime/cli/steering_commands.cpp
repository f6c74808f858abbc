// The commands that start a session, carry it on, or record something for it.

#include <charconv>
#include <utility>

#include "runtime/cli/foreground.hpp"
#include "runtime/cli/reports.hpp"
#include "runtime/sessions/workspace.hpp"

namespace perdure {
namespace {

int record(const Options& options, const std::string& what, const DecideRequest& decision) {
  const OpenStore storage = open_store(options.store, Intent::change);
  record_decision({storage}, decision);
  return acknowledge(options, view_session({storage}, {options.session}), what);
}

}  // namespace

Seq ref_in(std::string_view text) {
  Seq ref = 0;
  return std::from_chars(text.begin(), text.end(), ref).ptr == text.end() ? ref : 0;
}

int run_command(const Options& options) {
  const StartRequest request{settings_of(options), message_of(options), options.new_id};
  const OpenStore storage = open_store(options.store, Intent::create);
  Journal journal = journal_of(start_session({storage}, request));
  if (!options.detach) {
    return Foreground(options, storage).run_to_a_stop(std::move(journal));
  }
  const std::string id = journal.id();
  detach_for_any_machine(storage, std::move(journal));
  return present(options, view_session({storage}, {id}), [&](const auto&) { return id + "\n"; });
}

int resume_command(const Options& options) {
  const ResumeRequest request{settings_of(options), message_of(options), options.session,
                              options.reclaim};
  const OpenStore storage = open_store(options.store, Intent::change);
  return Foreground(options, storage).run_to_a_stop(journal_of(resume_session({storage}, request)));
}

int send_command(const Options& options) {
  const SendRequest request{message_of(options), options.session, {}, options.queue};
  const OpenStore storage = open_store(options.store, Intent::change);
  send_message({storage}, request);
  return acknowledge(options, view_session({storage}, {options.session}), "Queued.");
}

int withdraw_command(const Options& options) {
  return record(options, "Withdrawn.", WithdrawRequest{options.session, options.text});
}

int approve_command(const Options& options) {
  return record(options, "Approved.",
                ApproveRequest{options.session, options.call, edited_arguments(options.text)});
}

int answer_command(const Options& options) {
  return record(options, "Answered.", AnswerRequest{options.session, options.call, options.text});
}

int deny_command(const Options& options) {
  return record(options, "Denied.", DenyRequest{options.session, options.call, options.text});
}

int settle_command(const Options& options) {
  return record(options, "Settled.",
                SettleRequest{options.session, options.call, options.happened, options.text});
}

int signal_command(const Options& options) {
  return record(
      options, "Sent.",
      SignalRequest{options.session, options.event, signal_value(options.text), options.key});
}

// The undos are calls, so this process runs them unless another has the session.
int cancel_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::change);
  const ViewRequest view{options.session};
  record_decision({storage}, CancelRequest{options.session, options.undo});
  if (options.undo && view_session({storage}, view).status != SessionStatus::cancelled) {
    std::optional<Journal> journal =
        resume_session({storage}, {.session = options.session}).journal;
    if (!journal) {
      return acknowledge(options, view_session({storage}, view),
                         "The process that runs it undoes its steps, and then it is cancelled.");
    }
    const int status = Foreground(options, storage).run_to_a_stop(std::move(*journal));
    return view_session({storage}, view).status == SessionStatus::cancelled ? exit_done : status;
  }
  return acknowledge(options, view_session({storage}, view), "Cancelled.");
}

int pin_command(const Options& options) {
  return record(options, "Pinned.", PinRequest{options.session, options.text, options.old_pin});
}

int unpin_command(const Options& options) {
  return record(options, "Unpinned.", UnpinRequest{options.session, options.old_pin});
}

int exclude_command(const Options& options) {
  return record(options, "Excluded.", ExcludeRequest{options.session, ref_in(options.text)});
}

}  // namespace perdure
