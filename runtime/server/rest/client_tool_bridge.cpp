#include "runtime/server/rest/client_tool_bridge.hpp"

#include <algorithm>

#include "support/hash.hpp"

namespace perdure {

Handle ClientToolBridge::attend(const std::string& session, Reply& stream) {
  streams_[session] = &stream;
  return {nullptr, [this, session, mine = &stream](void*) {
            std::erase_if(streams_, [&](const auto& entry) {
              return entry.first == session && entry.second == mine;
            });
          }};
}

// Each attempt has a ticket of its own, so that a late result cannot pass for the next one's.
Handle ClientToolBridge::dispatch(const char* kind, const Tool& tool, const Invocation& invocation,
                                  Milliseconds settling, Done done) {
  const std::string ticket = random_name(24);
  tickets_[ticket] = std::move(done);
  const auto stream = streams_.find(invocation.session);
  if (stream != streams_.end()) {
    stream->second->write(
        server_event(kind, Json::Object{{"ticket", ticket},
                                        {"call", invocation.call},
                                        {"tool", tool.name},
                                        {"arguments", parse_stored_json(invocation.arguments)},
                                        {"settles_in_ms", settling}}));
  }
  const Handle timer =
      loop_->after(stream == streams_.end() ? 0 : settling + tool.timeout,
                   [this, ticket, timeout = tool.timeout] {
                     static_cast<void>(
                         report(ticket, "unknown", "no result within " + format_duration(timeout)));
                   });
  return {timer.get(), [this, ticket, timer](void*) { tickets_.erase(ticket); }};
}

bool ClientToolBridge::report(const std::string& ticket, const std::string& outcome,
                              std::string output) {
  const auto waiting = tickets_.extract(ticket);
  if (waiting) {
    waiting.mapped()(outcome, std::move(output));
  }
  return !waiting.empty();
}

Handle ClientToolBridge::run(const Tool& tool, const Invocation& invocation,
                             std::function<void(ToolResult)> done) {
  return dispatch("run", tool, invocation, 0,
                  [done](const std::string& outcome, std::string output) {
                    using enum ToolResult::Ending;
                    const auto ending = outcome == "succeeded" ? succeeded : failed;
                    done({outcome == "unknown" ? lost : ending, std::move(output)});
                  });
}

// Only the client can know whether the last attempt is over; failing that, it waits out its
// timeout.
Handle ClientToolBridge::investigate(const Tool& tool, const Invocation& invocation,
                                     std::function<void(Finding)> done) {
  if (tool.effect == Effect::none) {
    return loop_->after(0, [done] { done({}); });
  }
  const Milliseconds elapsed =
      std::clamp<Milliseconds>(wall_clock() - invocation.started_at, 0, tool.timeout);
  return dispatch("check", tool, invocation, tool.timeout - elapsed,
                  [done](const std::string& outcome, std::string output) {
                    using enum Finding::Verdict;
                    const auto verdict = outcome == "succeeded" ? happened : cannot_tell;
                    done({outcome == "not_happened" ? not_happened : verdict, std::move(output)});
                  });
}

}  // namespace perdure
