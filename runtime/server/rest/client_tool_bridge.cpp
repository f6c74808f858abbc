#include "runtime/server/rest/client_tool_bridge.hpp"

#include <algorithm>
#include <string_view>
#include <utility>

#include "checkpoints/family.hpp"
#include "support/hash.hpp"

namespace perdure {

Handle ClientToolBridge::attend(const std::string& session, const std::string& user, Send send) {
  const auto mine = clients_[session] = std::make_shared<Client>(Client{user, std::move(send)});
  return {mine.get(), [this, session, mine](void*) {
            if (const auto now = clients_.find(session);
                now != clients_.end() && now->second == mine) {
              clients_.erase(now);
            }
          }};
}

// Each attempt has a ticket of its own, so that a late result cannot pass for the next one's.
Handle ClientToolBridge::dispatch(const char* kind, const Tool& tool, const Invocation& invocation,
                                  Milliseconds settling, Done done) {
  const std::string ticket = random_name(24);
  const auto client = clients_.find(root_of(invocation.session));
  const bool is_attended = client != clients_.end();
  tickets_[ticket] = {Order{invocation.session, invocation.call},
                      is_attended ? client->second->user : "", std::string_view(kind) == "check",
                      std::move(done)};
  if (is_attended) {
    client->second->send(kind,
                         Json::Object{{"ticket", ticket},
                                      {"session", invocation.session},
                                      {"call", invocation.call},
                                      {"user", invocation.user.empty() ? Json() : invocation.user},
                                      {"tool", tool.name},
                                      {"arguments", parse_stored_json(invocation.arguments)},
                                      {"settles_in_ms", settling},
                                      {"losses", invocation.losses}});
  }
  const Handle timer = loop_->after(
      is_attended ? settling + tool.timeout : 0, [this, ticket, timeout = tool.timeout] {
        if (auto waiting = tickets_.extract(ticket)) {
          waiting.mapped().done(FunctionOutcome::unknown,
                                "no result within " + format_duration(timeout), {});
        }
      });
  return {timer.get(), [this, ticket, timer](void*) { tickets_.erase(ticket); }};
}

std::optional<ClientToolBridge::Order> ClientToolBridge::order_of(const Requester& who,
                                                                  const std::string& ticket) const {
  const auto waiting = tickets_.find(ticket);
  if (waiting == tickets_.end() || (!who.user.empty() && who.user != waiting->second.user)) {
    return std::nullopt;
  }
  return waiting->second.order;
}

bool ClientToolBridge::report(const Requester& who, const std::string& ticket,
                              FunctionOutcome outcome, std::string output, const Usage& usage) {
  if (!order_of(who, ticket)) {
    return false;
  }
  const auto waiting = tickets_.find(ticket);
  if (waiting->second.is_check && !who.may_approve) {
    outcome = FunctionOutcome::unknown;
    output = "its check was answered with a token that may not settle a call";
  }
  tickets_.extract(waiting).mapped().done(outcome, std::move(output), usage);
  return true;
}

Handle ClientToolBridge::run(const Tool& tool, const Invocation& invocation,
                             std::function<void(ToolResult)> done) {
  if (invocation.may_begin && !invocation.may_begin()) {
    return loop_->after(0, [done] {
      done({ToolResult::Ending::postponed, "another process may have taken the session"});
    });
  }
  return dispatch(
      "run", tool, invocation, 0,
      [done](FunctionOutcome outcome, std::string output, const Usage& usage) {
        using enum ToolResult::Ending;
        const auto ending = outcome == FunctionOutcome::succeeded ? succeeded : failed;
        done({outcome == FunctionOutcome::unknown ? lost : ending, std::move(output), {}, usage});
      });
}

Handle ClientToolBridge::review(const Tool& tool, const Invocation& invocation,
                                const std::function<void(std::string)>& done) {
  return dispatch("review", tool, invocation, 0,
                  [done](FunctionOutcome outcome, const std::string& output, const Usage&) {
                    if (outcome == FunctionOutcome::succeeded) {
                      done("");
                    } else {
                      done(output.empty() ? "its program objects" : output);
                    }
                  });
}

// Only the client can know whether the last attempt is over; failing that, it waits out its
// timeout.
Handle ClientToolBridge::investigate(const Tool& tool, const Invocation& invocation,
                                     std::function<void(Finding)> done) {
  if (tool.effect == Effect::none) {
    return loop_->after(0, [done] { done({}); });
  }
  const Milliseconds latest_start = std::max(invocation.started_at, invocation.contested_at);
  const Milliseconds elapsed =
      std::clamp<Milliseconds>(wall_clock() - latest_start, 0, tool.timeout);
  return dispatch("check", tool, invocation, tool.timeout - elapsed,
                  [done](FunctionOutcome outcome, std::string output, const Usage&) {
                    using enum Finding::Verdict;
                    const auto verdict =
                        outcome == FunctionOutcome::succeeded ? happened : cannot_tell;
                    done({outcome == FunctionOutcome::not_happened ? not_happened : verdict,
                          std::move(output)});
                  });
}

}  // namespace perdure
