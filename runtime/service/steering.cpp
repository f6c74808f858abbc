#include "runtime/service/steering.hpp"

#include <algorithm>
#include <chrono>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/request_keys.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/sessions/inbox.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/session_state.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/error_codes.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Session state_of(const Requester& who, const std::string& id) {
  return current_state(find_session(who.storage, id));
}

// Whether a request with this key has been carried out.
bool is_repeat(const Requester& who, const std::string& id) {
  return !who.key.empty() && has_had_request(find_session(who.storage, id), who.key);
}

// A repeated request must not retry a failure or renew a limit. But a session whose tools are the
// requester's functions runs only while the requester is there, so its repeat takes the run up.
bool repeat_goes_on(const Requester& who, const Input& input) {
  return input.caller && state_of(who, input.id).lifecycle.run_state.limit == Limit::none;
}

// A remote client talks only to the agents that are served to it.
bool may_send_to(const Requester& who, const std::string& id) {
  if (who.served == nullptr) {
    return true;
  }
  const Session session = state_of(who, id);
  return is_trusted(session) && who.served->of(session) != nullptr;
}

bool needs_ownership(const Input& input) {
  return names_agent(input) || !input.workspace.empty() || !input.variables.empty() ||
         !input.pins.empty() || input.model != ModelOverride() || input.reclaim || input.caller ||
         input.history;
}

std::optional<Ownership> try_to_own(const Requester& who, const std::string& id) {
  try {
    return who.storage.store->own(id);
  } catch (const Error& error) {
    if (error.kind() != Error::Kind::owned) {
      throw;
    }
    return std::nullopt;
  }
}

Error busy(const std::string& id, std::string_view consequence) {
  return {Error::Kind::owned,
          fmt::format("session {} is busy: another process is running it{}", id, consequence),
          ErrorCode::session_busy,
          {{"session", id}}};
}

// An answer is recorded last, so that a request which is refused leaves none behind.
Journal reopen(const Requester& who, const Ownership& owner, Input input) {
  const std::optional<AddressedAnswer> answer = answer_in(who.storage, input);
  if (answer) {
    input.message.clear();
    input.key.clear();
  }
  Journal journal = who.served != nullptr && !names_agent(input)
                        ? who.served->resume(owner, state_of(who, input.id), input)
                        : resume_owned(who.storage, owner, input);
  if (answer && answer->session == input.id) {
    record_checked(journal, answer->event);
  } else if (answer) {
    post_decision(who.storage, answer->session, answer->event);
  }
  return journal;
}

void post(const Requester& who, const ApproveRequest& request) {
  require_approver(who);
  const std::string arguments = request.arguments ? serialize(*request.arguments) : "";
  post_decision(who.storage, request.session,
                Approved{request.call, 0, arguments, who.key, name_of(who)}, request.version);
}

void post(const Requester& who, const DenyRequest& request) {
  post_decision(who.storage, request.session,
                Denied{request.call, request.reason, who.key, name_of(who)}, request.version);
}

void post(const Requester& who, const AnswerRequest& request) {
  post_decision(who.storage, request.session,
                Answered{request.call, request.text, who.key, name_of(who)}, request.version);
}

void post(const Requester& who, const SettleRequest& request) {
  require_approver(who);
  post_decision(who.storage, request.session,
                Settled{request.call, request.happened, request.result, who.key, name_of(who)},
                request.version);
}

void post(const Requester& who, const SignalRequest& request) {
  post_signal(who.storage, request.session,
              {request.name, serialize(request.value),
               request.key.empty() ? who.key : key_of_user(request.key, who.user)});
}

// Others may have relied on finished work, so not every user can take it back.
void post(const Requester& who, const CancelRequest& request) {
  if (request.undo && !who.may_approve &&
      status_of(state_of(who, request.session)) == Status::done) {
    throw bad_input(
        "a user's token cannot undo a session that is done, unless it was made with `may_approve`",
        ErrorCode::forbidden);
  }
  post_decision(who.storage, request.session, Cancelled{who.key, name_of(who), request.undo});
}

void post(const Requester& who, const WithdrawRequest& request) {
  withdraw_message(who.storage, request.session, {request.queued, who.key});
}

void post(const Requester& who, const PinRequest& request) {
  if (request.replace.empty()) {
    post_decision(who.storage, request.session, Pinned{request.text});
  } else {
    replace_pin(who.storage, request.session, request.replace, {request.text});
  }
}

void post(const Requester& who, const UnpinRequest& request) {
  unpin(who.storage, request.session, request.pin, who.key);
}

void post(const Requester& who, const ExcludeRequest& request) {
  exclude(who.storage, request.session, request.ref);
}

}  // namespace

Journal journal_of(Accepted accepted) {
  if (!accepted.journal) {
    throw busy(accepted.id, accepted.is_queued ? ", so the message is queued for that one to "
                                                 "deliver. Do not send it again"
                                               : "");
  }
  return std::move(*accepted.journal);
}

Accepted start_session(const Requester& who, const StartRequest& request) {
  const std::string id = new_session_id(who, request.id);
  Input input = input_of(who, id, request, request);
  input.history = request.history;
  input.resembles = request.resembles;
  input.nonce = request.nonce;
  if (!names_agent(input)) {
    throw bad_input("a session needs an agent", ErrorCode::no_such_agent);
  }
  const bool exists = who.storage.store->head(id).has_value();
  // A server can report on a session that is running, whoever runs it.
  if (exists && who.served != nullptr &&
      ((is_repeat(who, id) && !repeat_goes_on(who, input)) ||
       (!input.caller && who.storage.store->is_owned(id)))) {
    require_same_task(state_of(who, id), request.agent, input);
    return {id};
  }
  return {id, begin_session(who.storage, std::move(input)), !exists};
}

ResumeRequest as_resumption(const StartRequest& request) {
  return {static_cast<const Settings&>(request), static_cast<const UserMessage&>(request),
          request.id};
}

Accepted resume_session(const Requester& who, const ResumeRequest& request) {
  const std::string& id = request.session;
  Input input = input_of(who, id, request, request);
  input.reclaim = request.reclaim;
  input.history = request.history;
  input.has_sequel = request.has_sequel;
  input.is_woken = request.is_woken;
  input.queue = request.queue;
  require_session(who.storage, id);
  refuse_child(id, "resume");
  if (who.served != nullptr && (names_agent(input) || !input.variables.empty())) {
    const Session session = state_of(who, id);
    check_user_of(who, id, session, request.variables);
    check_changes(who, session, request);
  }
  if (is_repeat(who, id)) {
    if (!repeat_goes_on(who, input)) {
      return {id};
    }
    input.message.clear();
    input.images.clear();
  }
  if (const std::optional<Ownership> owner = try_to_own(who, id)) {
    return {id, reopen(who, *owner, std::move(input))};
  }
  if (needs_ownership(input) || (!input.message.empty() && !may_send_to(who, id))) {
    throw busy(id, ", so nothing was queued or changed");
  }
  if (input.message.empty()) {
    return {id};
  }
  post_message(who.storage, input);
  // Its owner may have left meanwhile.
  if (const std::optional<Ownership> owner = try_to_own(who, id)) {
    return {id, reopen(who, *owner, {.id = id})};
  }
  return {.id = id, .is_queued = true};
}

Accepted send_message(const Requester& who, const SendRequest& request) {
  const std::string& id = request.session;
  if (trim(request.message).empty()) {
    throw bad_input("the message is empty");
  }
  if (!request.agent.empty() || !may_send_to(who, id)) {
    ResumeRequest resumption{Settings{request.agent}, static_cast<const UserMessage&>(request), id};
    resumption.queue = request.queue;
    return resume_session(who, resumption);
  }
  if (!is_repeat(who, id)) {
    Input input = input_of(who, id, {}, request);
    input.queue = request.queue;
    post_message(who.storage, input);
  }
  return {id};
}

std::optional<Json::Object> edited_arguments(const std::string& text) {
  if (text.empty()) {
    return std::nullopt;
  }
  JsonFault fault;
  const std::optional<Json> value = parse_json(checked_text(text, "arguments"), &fault);
  if (!value || !value->is_object()) {
    throw bad_input("the arguments are not a JSON object" + (value ? "" : ": " + describe(fault)));
  }
  return value->members();
}

Json signal_value(const std::string& text) {
  JsonFault fault;
  std::optional<Json> value =
      text.empty() ? Json() : parse_json(checked_text(text, "a value"), &fault);
  if (!value) {
    throw bad_input("the value is not JSON, in which a text needs double quotes: " +
                    describe(fault));
  }
  return std::move(*value);
}

// A call may be waiting again, for another reason, by the time that a request is repeated. A signal
// has keys of its own, which last.
void record_decision(const Requester& who, const DecideRequest& request) {
  std::visit(
      [&](const auto& decision) {
        if (std::holds_alternative<SignalRequest>(request) || !is_repeat(who, decision.session)) {
          post(who, decision);
        }
      },
      request);
}

bool has_news(const Log& log) {
  return std::ranges::any_of(inbox_events(log), [](const Event& event) {
    const auto* cancelled = std::get_if<Cancelled>(&event);
    return (cancelled != nullptr && cancelled->undo) || std::holds_alternative<Queued>(event) ||
           std::holds_alternative<Approved>(event) || std::holds_alternative<Denied>(event) ||
           std::holds_alternative<Answered>(event);
  });
}

std::optional<int> drive_through_outages(Host& host, std::optional<Journal>& journal,
                                         const RunOptions& options) {
  constexpr int most_tries = 600;
  const std::string id = journal->id();
  Seq input = journal->session().seq;
  for (int tries = 0;; std::this_thread::sleep_for(std::chrono::seconds(1))) {
    try {
      if (!journal) {
        journal = journal_of(resume_session({*host.storage}, {.session = id}));
        tries = 0;
        input = 0;
      }
      return drive(host, *journal, options);
    } catch (const Error& error) {
      if (error.kind() != Error::Kind::unavailable || ++tries > most_tries ||
          (journal && journal->committed() < input)) {
        throw;
      }
      if (journal) {
        log_warning(fmt::format("{}; waiting for the database", error.what()));
      }
      journal.reset();
    }
  }
}

}  // namespace perdure
