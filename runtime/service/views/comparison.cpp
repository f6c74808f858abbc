#include "runtime/service/views/comparison.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/loop/replies.hpp"
#include "runtime/service/views/turn_player.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string one_spelling(std::string_view text) {
  const std::optional<Json> value = parse_json(text);
  return value ? canonical(*value) : std::string(text);
}

std::vector<std::pair<std::string, std::string>> sorted_calls(const ModelReplied& reply) {
  std::vector<std::pair<std::string, std::string>> calls;
  calls.reserve(reply.calls.size());
  for (const ProposedCall& call : reply.calls) {
    calls.emplace_back(call.tool,
                       trim(call.arguments).empty() ? "{}" : one_spelling(call.arguments));
  }
  std::ranges::sort(calls);
  return calls;
}

std::string comparable_answer(const ModelReplied& reply, const Agent& agent) {
  return has_answer_schema(agent) ? one_spelling(without_fence(reply.text))
                                  : std::string(trim(reply.text));
}

// A transcript was stored before anyone knew which secrets to keep out of it.
ModelReplied redacted_reply(ModelReplied reply, const Secrets& secrets) {
  reply.text = redact(secrets, reply.text);
  for (ProposedCall& call : reply.calls) {
    call.arguments = redact(secrets, call.arguments);
  }
  return reply;
}

// The finish counts, as a run makes no call that was cut off or refused.
std::optional<ReplyPart> differing_part(const ModelReplied& then, const ModelReplied& now,
                                        const Agent& agent, bool calls_only) {
  if (sorted_calls(then) != sorted_calls(now)) {
    return ReplyPart::calls;
  }
  if (!then.calls.empty()) {
    return then.finish == now.finish ? std::nullopt : std::optional(ReplyPart::calls);
  }
  const bool is_same =
      then.finish == now.finish && trim(then.text).empty() == trim(now.text).empty() &&
      (calls_only || comparable_answer(then, agent) == comparable_answer(now, agent));
  return is_same ? std::nullopt : std::optional(ReplyPart::answer);
}

Log log_to_compare(const Requester& who, const CompareRequest& request) {
  if (request.agent.empty() && request.role_file.empty() && request.model == ModelOverride()) {
    throw bad_input("a comparison needs another role, agent or model");
  }
  Log log = find_session(who.storage, request.session);
  if (!find_in_turn(log, 1, ModelReplied::type)) {
    throw bad_input(fmt::format("session {} has no reply of a model to compare with", log.id));
  }
  return log;
}

}  // namespace

void check_comparison(const Requester& who, const CompareRequest& request) {
  const Log log = log_to_compare(who, request);
  TurnPlayer(who, log, input_of(who, log.id, request)).check(1);
}

SessionComparison compare_session(const Requester& who, const CompareRequest& request) {
  const Log log = log_to_compare(who, request);
  SessionComparison result{.id = log.id, .turns = log.summary.turn};
  Requester waiter = who;
  waiter.progress = [&](std::uint64_t, std::uint64_t) {
    who.progress(static_cast<std::uint64_t>(result.compared),
                 static_cast<std::uint64_t>(result.turns));
  };
  TurnPlayer player(waiter, log, input_of(who, log.id, request));
  player.check(1);
  Usage recorded;
  for (int turn = 1; turn <= result.turns; result.compared = turn++) {
    waiter.progress(0, 1);
    ModelReplied now;
    try {
      now = player.play(turn);
    } catch (const Error& error) {
      result.failure = error.what();  // What has been paid for so far is still reported.
      break;
    }
    const ModelReplied then = redacted_reply(
        std::get<ModelReplied>(find_in_turn(log, turn, ModelReplied::type).value().event),
        player.secrets());
    recorded = recorded + then.usage;
    if (const auto part = differing_part(then, now, player.agent(), request.calls_only)) {
      result.differences.push_back({turn, *part, reply_view(then, {}), reply_view(now, {})});
    }
  }
  who.progress(1, 1);
  result.same = !result.failure && result.differences.empty();
  result.usage = {usage_view(recorded), usage_view(player.spent())};
  return result;
}

}  // namespace perdure
