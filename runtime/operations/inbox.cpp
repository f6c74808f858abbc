#include "runtime/operations/inbox.hpp"

#include <algorithm>
#include <charconv>
#include <iterator>

#include <fmt/core.h>

#include "checkpoints/family.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/loop/calls.hpp"
#include "support/secrets.hpp"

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
  const Session stored = load_state(log, log.head.seq, log.summary.turn);
  const Call* call = find_call(stored, id);
  if (call != nullptr && call->stage != Stage::interrupted && !is_abandoned(log)) {
    throw bad_input(
        fmt::format("call {} is still running; settle it once the run has stopped", id));
  }
}

// The call that a decision is about, if any.
std::string call_in(const Event& decision) {
  return std::visit(
      [](const auto& event) -> std::string {
        if constexpr (requires { event.call; }) {
          return event.call;
        }
        return {};
      },
      decision);
}

void check_edit(const Session& session, const Approved& approved) {
  const Tool* tool = find_tool(session.agent, find_call(session, approved.call)->tool);
  if (const Refusal refusal = tool == nullptr || approved.arguments.empty()
                                  ? Refusal()
                                  : check_arguments(*tool, approved.arguments)) {
    throw bad_input(*refusal);
  }
}

void post_to(const Place& place, const std::string& id, Event decision) {
  for (;;) {
    const Log log = find_session(place, id);
    const Session session = current_state(log);
    const Session root = is_child(id) ? current_state(find_session(place, root_of(id))) : session;
    refuse_if_moved(root, root_of(id));
    if (const Refusal refusal = objection(session, decision)) {
      throw bad_input(*refusal);
    }
    const Secrets secrets = secrets_of(root.agent);  // With those of its subagents.
    if (auto* denied = std::get_if<Denied>(&decision)) {
      denied->reason = redact(secrets, denied->reason);
    } else if (auto* settled = std::get_if<Settled>(&decision)) {
      refuse_if_running(log, settled->call);
      settled->result = redact(secrets, settled->result);
    } else if (auto* pinned = std::get_if<Pinned>(&decision)) {
      pinned->text = redact(secrets, pinned->text);
    } else if (auto* answered = std::get_if<Answered>(&decision)) {
      answered->text = redact(secrets, answered->text);
    } else if (auto* approved = std::get_if<Approved>(&decision)) {
      approved->seen = log.head.seq;
      approved->arguments = redact(secrets, approved->arguments);
      check_edit(session, *approved);
    } else if (std::holds_alternative<Queued>(decision) && session.queue.size() >= max_queued) {
      throw bad_input(
          fmt::format("{} messages are waiting already; resume the session first", max_queued));
    }
    if (place.store->post(id, {log.head.posted + 1, serialize(encode(decision))})) {
      return;
    }
  }
}

}  // namespace

void post_decision(const Place& place, const std::string& id, Event decision) {
  const std::string call = call_in(decision);
  const bool cancels = std::holds_alternative<Cancelled>(decision);
  const Log log = find_session(place, id);
  const std::vector<Member> children = open_descendants(log, current_state(log));
  const auto holder = std::ranges::find_if(children, [&](const Member& child) {
    return find_call(child.session, call) != nullptr ||
           find_unknown(child.session, call) != nullptr;
  });
  post_to(place, holder == children.end() ? id : holder->id, std::move(decision));
  for (const Member& child : children) {
    if (cancels && !objection(child.session, Cancelled{})) {
      post_to(place, child.id, Cancelled{});
    }
  }
}

bool post_answer(const Place& place, const Input& input) {
  if (input.message.empty() || !input.images.empty()) {
    return false;
  }
  const Log log = find_session(place, input.id);
  std::vector<Member> family = {{log.id, current_state(log)}};
  std::ranges::move(open_descendants(log, family.front().session), std::back_inserter(family));
  for (const auto& [id, session] : family) {
    for (const Call& call : session.calls) {
      if (call.stage == Stage::waiting && call.tool == "ask_user" && is_question(session, call)) {
        post_to(place, id, Answered{call.id, input.message, input.key});
        return true;
      }
    }
  }
  return false;
}

bool was_sent(const Place& place, const Input& input) {
  if (input.key.empty()) {
    return false;
  }
  std::vector<std::string> family = descendants(*place.store, input.id);
  family.push_back(input.id);
  return std::ranges::any_of(family, [&](const std::string& id) {
    return std::ranges::count(current_state(find_session(place, id)).message_keys, input.key) > 0;
  });
}

void post_message(const Place& place, const Input& input) {
  if (!post_answer(place, input)) {
    refuse_child(input.id, "send");
    post_to(place, input.id,
            queued_message(current_state(find_session(place, input.id)).agent, input));
  }
}

void unpin(const Place& place, const std::string& id, const std::string& pin) {
  const Session session = current_state(find_session(place, id));
  const std::size_t number = is_pinned(session, pin) ? 0 : number_in(pin);
  if (!is_pinned(session, pin) && (number == 0 || number > session.pins.size())) {
    throw bad_input(
        fmt::format("session {0} has no such pin; `perdure show {0}` numbers the {1} it has", id,
                    session.pins.size()));
  }
  post_decision(place, id, Unpinned{number > 0 ? session.pins[number - 1].text : pin});
}

void exclude(const Place& place, const std::string& id, const std::string& ref) {
  const Log log = find_session(place, id);
  const Seq seq = number_in(ref);
  if (seq == 0 || seq > log.head.seq || !message_of({}, entry_at(log, seq))) {
    throw bad_input(
        fmt::format("'{1}' is not the ref of a message, reply or result; `perdure explain {0}` and "
                    "`perdure log {0}` list those",
                    id, ref));
  }
  post_decision(place, id, Excluded{seq});
}

}  // namespace perdure
