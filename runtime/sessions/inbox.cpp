#include "runtime/sessions/inbox.hpp"

#include <algorithm>
#include <charconv>
#include <chrono>
#include <thread>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/reasons.hpp"
#include "runtime/sessions/session_state.hpp"
#include "state/definition/waits.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"
#include "tools/schema/form.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_queued = 1000;

// 0 unless `text` is a number.
std::size_t number_in(std::string_view text) {
  std::size_t number = 0;
  return std::from_chars(text.begin(), text.end(), number).ptr == text.end() ? number : 0;
}

// A cancellation in the inbox makes a call look interrupted before its owner has ended it.
void refuse_if_running(const Log& log, const std::string& id) {
  const Session stored = load_state(log);
  const Call* call = find_call(stored, id);
  if (call != nullptr && call->state != CallState::interrupted && !is_abandoned(log)) {
    throw bad_input(
        fmt::format("call {} is still running; settle it once the run has stopped", id));
  }
}

// A program stores stand-ins for its secrets, and puts the values back in what it reads. So nobody
// else may write one where it reads.
void refuse_stand_ins(const Event& decision) {
  std::string text;
  if (const auto* settled = std::get_if<Settled>(&decision)) {
    text = settled->result;
  } else if (const auto* approved = std::get_if<Approved>(&decision)) {
    text = serialize(parse_json(approved->arguments).value_or(Json()));
  }
  if (text.find("[secret ") != std::string::npos) {
    throw bad_input(
        "a result or an edit for a program's call cannot hold a secret or its stand-in");
  }
}

void check_edit(const Session& session, const Approved& approved) {
  if (const std::string_view stand_in = find_stand_in(approved.arguments); !stand_in.empty()) {
    throw bad_input(fmt::format(
        "the arguments hold a secret, and the tool would get {} in its place", stand_in));
  }
  const Tool* tool = find_tool(session.config.agent, find_call(session, approved.call)->tool);
  if (const Refusal refusal = tool == nullptr || approved.arguments.empty()
                                  ? Refusal()
                                  : check_arguments(*tool, approved.arguments)) {
    throw bad_input(*refusal);
  }
}

void check_answer(const Session& session, const Answered& answered) {
  const Call& call = *find_call(session, answered.call);
  if (is_elicited(call)) {
    const Json form = parse_json(call.elicitations.back().request).value_or(Json());
    throw_if_refused(fill_in_form(form, answered.text).complaint, "the answer does not fit: ");
  }
}

// A session as a sender found it. An entry is taken only if no other was posted since.
struct Addressee {
  Log log;
  Session session;
};

Addressee addressee(const OpenStore& storage, const std::string& id) {
  Log log = find_session(storage, id);
  Session session = current_state(log);
  return {std::move(log), std::move(session)};
}

void clean_text(Event& decision, const Secrets& secrets) {
  const auto clean = [&](std::string& text, std::string_view what) {
    text = redact(secrets, checked_text(text, what));
  };
  if (auto* denied = std::get_if<Denied>(&decision)) {
    clean(denied->reason, "a reason");
  } else if (auto* settled = std::get_if<Settled>(&decision)) {
    clean(settled->result, "a result");
  } else if (auto* pinned = std::get_if<Pinned>(&decision)) {
    clean(pinned->text, "a pin");
  } else if (auto* answered = std::get_if<Answered>(&decision)) {
    clean(answered->text, "an answer");
  } else if (auto* approved = std::get_if<Approved>(&decision)) {
    clean(approved->arguments, "arguments");
  }
}

// Its timer may not have fired yet, as when no worker runs.
bool is_past_deadline(const Call* call) {
  return call != nullptr && awaits_person(*call) &&
         due_time(*call).value_or(INT64_MAX) <= wall_clock();
}

bool has_had(const Log& log, const Signalled& signal) {
  const auto is_same = [&](const Event& event) {
    const auto* other = std::get_if<Signalled>(&event);
    return other != nullptr && other->id == signal.id && other->name == signal.name;
  };
  bool found = std::ranges::any_of(inbox_events(log), is_same);
  scan(log, {1, log.head.seq},
       [&](const Entry& entry, std::size_t) {
         found = found || is_same(entry.event);
         return !found;
       },
       {Signalled::type});
  return found;
}

// A conversation that is done can go on, and may then wait.
void check_signal(const Addressee& to, const Signalled& signal) {
  const Status status = status_of(to.session);
  if (status == Status::cancelled || (status == Status::done && !to.session.config.agent.model)) {
    throw bad_input(
        fmt::format("session {} is {}, and waits for no event", to.log.id, name_of(status)));
  }
  const std::vector<KeptSignal>& kept = to.session.signals.kept;
  std::size_t bytes = signal.value.size();
  for (const KeptSignal& other : kept) {
    bytes += other.value.size();
  }
  // What is awaited is not kept for long, and must get past those that nothing takes.
  const bool is_awaited = std::ranges::count(awaited_events(to.session), signal.name) > 0 &&
                          free_signal(to.session, signal.name) == nullptr;
  if (!is_awaited && (kept.size() >= max_kept_signals || bytes > max_kept_signal_bytes)) {
    throw bad_input(fmt::format(
        "session {} keeps at most {} signals and 16 MiB of them until it waits for them, so this "
        "one was not taken",
        to.log.id, max_kept_signals));
  }
}

Json without_secrets(const Json& value, const Secrets& secrets) {
  if (value.is_string()) {
    return redact(secrets, value.text());
  }
  const std::string clean = redact(secrets, serialize(value));
  return parse_json(clean).value_or(clean);
}

// Nothing unless a person can approve, answer or settle it now.
const Call* undecided_call(const Session& session, const std::string& id) {
  const Call* call = find_call(session, id);
  return call != nullptr && (awaits_person(*call) || call->state == CallState::interrupted)
             ? call
             : find_in_doubt(session, id);
}

Error about_call(const Addressee& to, const std::string& call, const std::string& message,
                 ErrorCode code) {
  return bad_input(message, code, {{"session", root_of(to.log.id)}, {"call", call}});
}

// It tells of the latest decision on the call, if there was one.
Error not_waiting(const Addressee& to, const std::string& call, std::string otherwise) {
  const std::vector<PastDecision>& past = to.session.calls.decisions;
  if (const auto last = std::ranges::find(past.rbegin(), past.rend(), call, &PastDecision::call);
      last != past.rend()) {
    const char* verdict = last->happened ? " as having happened" : " as not having happened";
    otherwise = fmt::format("call '{}' is not waiting for a person: it was already {}{}{}", call,
                            last->kind, last->kind == Settled::type ? verdict : "",
                            last->by.empty() ? "" : " by " + last->by);
  }
  return about_call(to, call, otherwise, ErrorCode::not_waiting);
}

void require_version(const Addressee& to, const std::string& id, const std::string& version) {
  if (version.empty()) {
    return;
  }
  const Call* call = undecided_call(to.session, id);
  if (call == nullptr) {
    throw not_waiting(to, id, fmt::format("call '{}' is not waiting for a person", id));
  }
  if (version_of(*call) != version) {
    throw about_call(to, id, fmt::format("call {} has changed since it was shown", id),
                     ErrorCode::call_changed);
  }
}

// The call of an approval or a denial, if a resume could start it without either.
const Call* contested_call(const Session& session, const Event& decision) {
  const bool is_verdict =
      std::holds_alternative<Approved>(decision) || std::holds_alternative<Denied>(decision);
  const Call* call = is_verdict ? find_call(session, call_in(decision)) : nullptr;
  return call != nullptr && goes_on_by_resuming(*call) ? call : nullptr;
}

// Throws bad input if the decision does not apply.
InboxEntry entry_for(const Addressee& to, const Session& root, Event decision) {
  refuse_if_moved(root, root_of(to.log.id));
  const std::string id = call_in(decision);
  if (const Refusal refusal = validate_event(to.session, decision)) {
    if (find_in_doubt(to.session, id) != nullptr) {
      throw about_call(to, id, *refusal, ErrorCode::call_in_doubt);
    }
    throw id.empty() || undecided_call(to.session, id) != nullptr ? bad_input(*refusal)
                                                                  : not_waiting(to, id, *refusal);
  }
  if (const Call* call = find_call(to.session, id); is_past_deadline(call)) {
    throw about_call(
        to, id,
        fmt::format("the deadline of call {} passed at {}", id, format_time(*due_time(*call))),
        ErrorCode::not_waiting);
  }
  if (const Call* call = contested_call(to.session, decision);
      call != nullptr && !awaits_person(*call) && status_of(to.session) == Status::running) {
    throw about_call(to, id, fmt::format("call {} has been let go by a resume", id),
                     ErrorCode::not_waiting);
  }
  clean_text(decision, secrets_of(root.config.agent));  // With those of its subagents.
  if (to.session.config.agent.is_program) {
    refuse_stand_ins(decision);
  }
  if (const auto* settled = std::get_if<Settled>(&decision)) {
    refuse_if_running(to.log, settled->call);
  } else if (auto* approved = std::get_if<Approved>(&decision)) {
    approved->seen = to.log.head.seq;
    check_edit(to.session, *approved);
  } else if (const auto* answered = std::get_if<Answered>(&decision)) {
    check_answer(to.session, *answered);
  } else if (auto* signal = std::get_if<Signalled>(&decision)) {
    signal->value =
        serialize(without_secrets(parse_stored_json(signal->value), secrets_of(root.config.agent)));
    check_signal(to, *signal);
  } else if (std::holds_alternative<Queued>(decision) &&
             to.session.conversation.queue.size() >= max_queued) {
    throw bad_input(
        fmt::format("{} messages are waiting already; resume the session first", max_queued));
  }
  return {to.log.head.posted + 1, serialize(encode(decision))};
}

// The session may have moved since its sender looked.
void refuse_if_left_behind(const OpenStore& storage, const std::string& id,
                           const InboxEntry& entry) {
  const Log root = find_session(storage, root_of(id));
  if (root.summary.status == Status::moved &&
      std::ranges::count(find_session(storage, id).head.inbox, entry.number, &InboxEntry::number) >
          0) {
    refuse_if_moved(load_state(root), root.id);
  }
}

// An entry in an inbox, and the last event that its sender saw.
struct Receipt {
  InboxEntry entry;
  Seq seen = 0;
};

// Whether the entry has been recorded, or will be by the next owner. Nothing while an owner has yet
// to read it.
std::optional<bool> has_been_taken(Log log, const Receipt& receipt) {
  const Event decision = decode_event(parse_stored_json(receipt.entry.bytes));
  std::vector<InboxEntry>& inbox = log.head.inbox;
  if (const auto own = std::ranges::find(inbox, receipt.entry.number, &InboxEntry::number);
      own != inbox.end()) {
    inbox.erase(own, inbox.end());
    return is_abandoned(log) ? std::optional(!validate_event(current_state(log), decision))
                             : std::nullopt;
  }
  bool is_recorded = false;
  const auto look = [&](const Entry& entry, std::size_t) {
    is_recorded = entry.event == decision;
    return !is_recorded;
  };
  scan(log, {receipt.seen + 1, log.head.seq}, look, {type_of(decision)});
  return is_recorded;
}

// For a decision that the session's owner may have overtaken.
void require_taken(const OpenStore& storage, const std::string& id, const Receipt& receipt,
                   const Error& too_late) {
  using namespace std::chrono_literals;
  const auto deadline = std::chrono::steady_clock::now() + 10s;
  for (; std::chrono::steady_clock::now() < deadline; std::this_thread::sleep_for(20ms)) {
    if (const std::optional<bool> is_taken = has_been_taken(find_session(storage, id), receipt)) {
      if (!*is_taken) {
        throw Error(too_late);
      }
      return;
    }
  }
  throw Error(Error::Kind::owned,
              fmt::format("this is stored, but the process that runs session {} has not read it "
                          "yet, and it may have come too late",
                          id),
              ErrorCode::session_busy, {{"session", root_of(id)}});
}

// The receipt is empty if there was no need to post.
Receipt post(const OpenStore& storage, Addressee to, const Event& decision,
             const std::string& version = {}) {
  const std::string id = to.log.id;
  for (;; to = addressee(storage, id)) {
    if (const auto* signal = std::get_if<Signalled>(&decision);
        signal != nullptr && !signal->id.empty() && has_had(to.log, *signal)) {
      return {};
    }
    if (std::holds_alternative<Woken>(decision) && validate_event(to.session, decision)) {
      return {};  // It has woken meanwhile.
    }
    require_version(to, call_in(decision), version);
    const bool is_contested = contested_call(to.session, decision) != nullptr;
    InboxEntry entry = is_child(id)
                           ? entry_for(to, addressee(storage, root_of(id)).session, decision)
                           : entry_for(to, to.session, decision);
    std::vector<SessionListing> listings;
    if (!is_child(id)) {
      advance(to.session, decision, to.session.updated);
      listings.push_back(inbox_listing(id, entry.number, to.log.summary, to.session));
    }
    if (!storage.store->post(id, entry, listings)) {
      continue;
    }
    refuse_if_left_behind(storage, id, entry);
    Receipt receipt{std::move(entry), to.log.head.seq};
    if (is_contested && find_session(storage, id).head.seq != receipt.seen) {
      const std::string call = call_in(decision);
      require_taken(storage, id, receipt,
                    about_call(to, call, fmt::format("a resume has started call {}", call),
                               ErrorCode::not_waiting));
    }
    return receipt;
  }
}

// A subagent reads its inbox only when it runs, and a parent that sleeps with it may not look. Nor
// does a program that is still at work, since it is not resumed before all of its calls wait.
void wake_parents(const OpenStore& storage, std::string id) {
  const auto is_under_busy_program = [&] {
    const Addressee root = addressee(storage, root_of(id));
    return root.session.config.agent.is_program && status_of(root.session) == Status::running;
  };
  while (is_child(id)) {
    const Woken woken{id.substr(id.rfind(':') + 1)};
    id.erase(id.rfind(':'));
    Addressee parent = addressee(storage, id);
    const Call* call = find_call(parent.session, woken.call);
    if (call == nullptr || !awaits_subagent(*call) ||
        (call->hold != Hold::subagent_asleep && !is_under_busy_program())) {
      return;
    }
    post(storage, std::move(parent), woken);
  }
}

const Call* open_question(const Session& session) {
  const auto question = std::ranges::find_if(session.calls.open, [&](const Call& call) {
    return (is_elicited(call) || (awaits_answer(call) && call.tool == "ask_user")) &&
           !is_past_deadline(&call);
  });
  return question == session.calls.open.end() ? nullptr : &*question;
}

Unpinned removal_of(const Addressee& to, const std::string& pin) {
  const Session& session = to.session;
  if (is_pinned(session, pin)) {
    return {pin};
  }
  const std::size_t number = number_in(pin);
  if (number == 0 || number > session.work.pins.size()) {
    throw bad_input(
        fmt::format("session {} has no such pin; it has {}", to.log.id, session.work.pins.size()),
        ErrorCode::no_such_pin, {{"session", to.log.id}});
  }
  return {session.work.pins[number - 1].text};
}

}  // namespace

std::string call_in(const Event& event) {
  return std::visit(
      [](const auto& held) -> std::string {
        if constexpr (requires { held.call; }) {
          return held.call;
        }
        return {};
      },
      event);
}

std::string version_of(const Call& call) {
  const Json shown = Json::Array{call.id,
                                 call.tool,
                                 call.arguments,
                                 describe_hold(call),
                                 static_cast<int>(call.state),
                                 call.elicitations.size(),
                                 call.started_at,
                                 call.approved_at};
  return digest(serialize(shown)).substr(0, 16);
}

void post_decision(const OpenStore& storage, const std::string& id, const Event& decision,
                   const std::string& version) {
  const std::string call = call_in(decision);
  Addressee to = addressee(storage, id);
  const std::vector<Member> children = open_descendants(to.log, to.session);
  const auto holder = std::ranges::find_if(children, [&](const Member& child) {
    return find_call(child.session, call) != nullptr ||
           find_in_doubt(child.session, call) != nullptr;
  });
  const std::string& recipient = holder == children.end() ? id : holder->id;
  post(storage, holder == children.end() ? std::move(to) : addressee(storage, recipient), decision,
       version);
  if (std::holds_alternative<Cancelled>(decision)) {
    for (const Member& child : children) {
      // It may have finished by now.
      if (Addressee now = addressee(storage, child.id); !validate_event(now.session, decision)) {
        post(storage, std::move(now), decision);
      }
    }
  }
  wake_parents(storage, recipient);
}

void post_signal(const OpenStore& storage, const std::string& id, Signalled signal) {
  throw_if_refused(check_event_name(signal.name));
  if (signal.value.size() > max_signal_bytes) {
    throw bad_input("a signal's value must be at most 1 MiB");
  }
  require_session(storage, id);
  signal.sent_at = wall_clock();
  post(storage, addressee(storage, root_of(id)), signal);
}

// Its own question comes before those of its subagents.
std::optional<AddressedAnswer> answer_in(const OpenStore& storage, const Input& input) {
  if (input.message.empty() || !input.images.empty() || input.queue) {
    return std::nullopt;
  }
  const Log log = find_session(storage, input.id);
  if (log.summary.status == Status::done) {
    return std::nullopt;  // It has no open call, and need not be loaded.
  }
  const Session root = current_state(log);
  std::vector<Member> members = open_descendants(log, root);
  members.insert(members.begin(), {input.id, root});
  for (const auto& [id, session] : members) {
    if (const Call* question = open_question(session)) {
      const std::string text = redact(secrets_of(root.config.agent), input.message);
      return AddressedAnswer{id, Answered{question->id, text, input.key, input.sender}};
    }
  }
  return std::nullopt;
}

void post_message(const OpenStore& storage, const Input& input) {
  if (const std::optional<AddressedAnswer> answer = answer_in(storage, input)) {
    post(storage, addressee(storage, answer->session), answer->event);
    return;
  }
  Addressee to = addressee(storage, input.id);
  refuse_child(input.id, "send");
  check_message(to.session.config.agent, input);
  const Queued queued{message_in(without_secrets(input, to.session.config.agent)), input.key};
  post(storage, std::move(to), queued);
}

void withdraw_message(const OpenStore& storage, const std::string& id,
                      const Withdrawn& withdrawal) {
  require_taken(storage, id, post(storage, addressee(storage, id), withdrawal),
                bad_input("that message has just been delivered"));
}

bool goes_on_by_resuming(const Call& call) {
  return (call.hold == Hold::login || call.hold == Hold::undo) &&
         (call.state == CallState::waiting || call.state == CallState::proposed);
}

void unpin(const OpenStore& storage, const std::string& id, const std::string& pin,
           const std::string& key) {
  const Addressee to = addressee(storage, id);
  post(storage, to, Unpinned{removal_of(to, pin).text, key});
}

void replace_pin(const OpenStore& storage, const std::string& id, const std::string& pin,
                 const Pinned& replacement) {
  const Addressee to = addressee(storage, id);
  const Unpinned removal = removal_of(to, pin);
  // Before the old one is gone.
  checked_text(replacement.text, "a pin");
  Session without = to.session;
  std::erase_if(without.work.pins, [&](const Pinned& old) { return old.text == removal.text; });
  throw_if_refused(validate_event(without, replacement));
  post(storage, to, removal);
  post_decision(storage, id, replacement);
}

void exclude(const OpenStore& storage, const std::string& id, Seq seq) {
  const Log log = find_session(storage, id);
  if (seq == 0 || seq > log.head.seq || !message_of({}, entry_at(log, seq))) {
    throw bad_input("that is not the ref of a message, reply or result", ErrorCode::no_such_ref,
                    {{"session", id}});
  }
  post_decision(storage, id, Excluded{seq});
  // In format 1, pins that were taken from a message follow it in the log, and would carry it on.
  scan(log, {seq + 1, log.head.seq}, [&](const Entry& next, std::size_t) {
    const auto* pin = std::get_if<Pinned>(&next.event);
    if (pin == nullptr || pin->by != Pinner::rule) {
      return false;
    }
    if (const Addressee to = addressee(storage, id);
        std::ranges::count(to.session.work.pins, *pin) > 0) {
      post(storage, to, Unpinned{pin->text});
    }
    return true;
  });
}

}  // namespace perdure
