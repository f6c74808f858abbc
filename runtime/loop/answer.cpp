#include "runtime/loop/answer.hpp"

#include "support/json.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {

namespace {

const std::string& schema_of(const Agent& agent) {
  return agent.caller_schema.empty() ? agent.answer.schema : agent.caller_schema;
}

}  // namespace

bool has_answer_schema(const Agent& agent) { return !schema_of(agent).empty(); }

std::string answer_instructions(const Agent& agent) {
  return has_answer_schema(agent) ? "Your final answer must be JSON and nothing else, and must "
                                    "follow this JSON Schema:\n" +
                                        schema_of(agent)
                                  : "";
}

std::string final_answer(const Session& session) {
  constexpr std::string_view fence = "```";
  if (schema_of(session.config.agent).empty()) {
    return session.conversation.answer;
  }
  std::string_view text = trim(session.conversation.answer);
  if (text.starts_with(fence) && text.ends_with(fence) &&
      text.find('\n') != std::string_view::npos) {
    text.remove_suffix(fence.size());
    text.remove_prefix(text.find('\n'));
  }
  return std::string(trim(text));
}

Json answer_of(const Session& session) {
  if (session.config.agent.model) {
    std::string answer = final_answer(session);
    return answer.empty() ? Json() : Json(std::move(answer));
  }
  const bool done =
      session.lifecycle.run_state.status == Status::done && !session.work.plan.steps.empty();
  return done ? Json(session.work.plan.steps.back().result) : Json();
}

Refusal check_answer(const Session& session) {
  const std::string& schema = schema_of(session.config.agent);
  if (schema.empty()) {
    return {};
  }
  JsonFault fault;
  const std::optional<Json> value = parse_json(final_answer(session), &fault);
  return value ? validate(parse_stored_json(schema), *value, "answer")
               : "it is not JSON: " + describe(fault);
}

}  // namespace perdure
