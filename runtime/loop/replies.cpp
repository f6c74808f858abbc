#include "runtime/loop/replies.hpp"

#include <algorithm>
#include <utility>

#include "runtime/context/packer.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/loop/outages.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/text_calls.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

// Opaque data is signed or parsed by its origin, so it goes whole or not at all.
void drop_if_secret(std::string& opaque, const Secrets& secrets) {
  if (holds_secret(secrets, opaque)) {
    opaque.clear();
  }
}

// Some servers also put the whole of the arguments into a second string.
void decode_arguments(ProposedCall& call, const Agent& agent) {
  const Tool* tool = find_tool(agent, call.tool);
  const std::optional<Json> given = parse_json(call.arguments);
  if (tool == nullptr || !given) {
    return;
  }
  const Json object = given->is_string() ? parse_json(given->text()).value_or(Json()) : *given;
  const Json meant = decode_strings(parse_stored_json(tool->parameters), object);
  if (meant.is_object() && meant != *given) {
    std::string arrived = std::exchange(call.arguments, serialize(meant));
    if (!call.relayed) {
      call.undecoded = std::move(arrived);
    }
  }
}

// Nothing unless a message in `span` has it.
std::optional<Withheld> withheld(const Session& session, Attachment what, Span span,
                                 const std::string& reason) {
  const bool found =
      std::ranges::any_of(session.context.window.messages, [&](const Message& message) {
        return contains(span, message.seq) && has_attachment(message, what);
      });
  return found ? std::optional(Withheld{what, span, reason}) : std::nullopt;
}

// Each takes something out, so the tries are bounded. The newest images are the likeliest cause.
std::optional<Withheld> remedy(const Session& session, const ModelFailure& failure) {
  if (failure.kind == ModelFailure::Kind::reasoning) {
    return withheld(session, Attachment::reasoning, {1, session.seq}, failure.message);
  }
  std::optional<Withheld> found;
  for (const Seq from : {session.conversation.last_reply + 1, Seq{1}}) {
    if (!found && failure.about_images) {
      found = withheld(session, Attachment::images, {from, session.seq}, failure.message);
    }
  }
  if (!found && failure.about_schema && has_answer_schema(session.config.agent) &&
      !session.context.window.without_answer_schema) {
    found = Withheld{Attachment::answer_schema, {1, session.seq}, failure.message};
  }
  return found;
}

std::vector<Event> events_after(const Session& session, ModelFailure failure) {
  using enum ModelFailure::Kind;
  if (failure.kind == policy) {
    return {Stopped{Status::failed, StopCause::refused, std::move(failure.message)}};
  }
  if (failure.kind == overflow) {
    return {perdure::overflow(session, std::move(failure.message), failure.window)};
  }
  const Configuration& config = session.config;
  if (std::optional<Agent> agent = without_refused_sampling(config.agent, failure)) {
    return {AgentSet{std::move(*agent), config.role, config.role_values, config.scope_values}};
  }
  if (std::optional<Withheld> lighter = remedy(session, failure)) {
    return {std::move(*lighter)};
  }
  if (std::optional<Overflowed> guess =
          failure.about_size ? suspected_overflow(session, failure.message) : std::nullopt) {
    return {std::move(*guess)};
  }
  return fall_back_or_stop(session, std::move(failure));
}

// A server that reports nothing must not lift the limit on cost.
Money cost_of(const Session& session, const ModelReplied& reply) {
  const Account& sent = session.context.account;
  const Usage estimated{.input = sent.role + sent.knowledge + sent.history,
                        .output = estimate_tokens(text_of({.body = reply}))};
  return cost_of(reply.usage.input > 0 ? reply.usage : estimated,
                 session.config.agent.model.value());
}

// Anthropic's classifiers also decline harmless work, and its advice is to ask another model.
bool goes_to_fallback(const Session& session, const ModelReplied& reply) {
  const Agent& agent = session.config.agent;
  return reply.finish == Finish::refused && agent.model.value().provider == Provider::anthropic &&
         session.usage.counters.outages < std::ssize(agent.fallbacks);
}

}  // namespace

std::optional<Withheld> due_to_withhold(const Session& session) {
  const ModelSettings& model = *session.config.agent.model;
  const Window& window = session.context.window;
  if (!model.images) {
    if (auto images =
            withheld(session, Attachment::images, {1, session.seq}, "the model takes no images")) {
      return images;
    }
  }
  // Reasoning can go oldest first, but not from the middle, so all of it does.
  const Seq changed_from = window.broke == Break::history ? window.broke_at : 1;
  if (!protocol_of(model).binds_reasoning || window.broke == Break::none ||
      !withheld(session, Attachment::reasoning, {changed_from, session.seq}, {})) {
    return std::nullopt;
  }
  return Withheld{Attachment::reasoning, {1, session.seq}, "what it was signed with has changed"};
}

std::vector<Event> events_after(const Session& session, ModelOutcome outcome,
                                const Secrets& secrets) {
  if (auto* failure = std::get_if<ModelFailure>(&outcome)) {
    return events_after(session, std::move(*failure));
  }
  auto& reply = std::get<ModelReplied>(outcome);
  read_calls_in_text(reply, session.config.agent, session.context.window.messages);
  reply.text = redact(secrets, reply.text);
  reply.thoughts = redact(secrets, reply.thoughts);
  reply.refusal = brief(redact(secrets, reply.refusal), 1000);
  drop_if_secret(reply.opaque, secrets);
  for (std::size_t index = 0; index < reply.calls.size(); ++index) {
    ProposedCall& call = reply.calls[index];
    call.id = next_call_id(session, index);
    decode_arguments(call, session.config.agent);
    if (unwrap_relayed(call, session.config.agent)) {
      decode_arguments(call, session.config.agent);
    }
    if (holds_secret(secrets, call.arguments) || holds_secret(secrets, call.undecoded)) {
      call.undecoded.clear();
    }
    call.arguments = redact(secrets, call.arguments);
    call.model_id = redact(secrets, call.model_id);
    call.tool = find_tool(session.config.agent, call.tool) != nullptr ? call.tool
                                                                      : redact(secrets, call.tool);
    drop_if_secret(call.opaque, secrets);
    if (call.relayed && !trim(call.undecoded).starts_with('{')) {
      call.undecoded = serialize(Json::Object{
          {"name", call.tool}, {"arguments", parse_json(call.arguments).value_or(call.arguments)}});
    }
  }
  calibrate(session, reply);
  reply.usage.cost = cost_of(session, reply);
  if (goes_to_fallback(session, reply)) {
    return {Billed{reply.usage}, FellBack{"the model refused to reply (" + reply.refusal + ")"}};
  }
  return {std::move(reply)};
}

std::string cause_of_refusal(const Session& session) {
  const std::vector<Message>& messages = session.context.window.messages;
  const auto last = std::ranges::find(messages, session.conversation.last_reply, &Message::seq);
  return last == messages.end() ? "" : std::get<ModelReplied>(last->body).refusal;
}

bool has_answer_schema(const Agent& agent) { return !answer_schema(agent).empty(); }

std::string answer_instructions(const Agent& agent) {
  return has_answer_schema(agent) ? "Your final answer must be JSON and nothing else, and must "
                                    "follow this JSON Schema:\n" +
                                        answer_schema(agent)
                                  : "";
}

std::string_view without_fence(std::string_view answer) {
  constexpr std::string_view fence = "```";
  std::string_view text = trim(answer);
  if (text.starts_with(fence) && text.ends_with(fence) &&
      text.find('\n') != std::string_view::npos) {
    text.remove_suffix(fence.size());
    text.remove_prefix(text.find('\n'));
  }
  return trim(text);
}

std::string final_answer(const Session& session) {
  const std::string& answer = session.conversation.answer;
  return has_answer_schema(session.config.agent) ? std::string(without_fence(answer)) : answer;
}

Json answer_of(const Session& session) {
  if (session.config.agent.is_program) {
    const Stopped& stop = session.lifecycle.run_state;
    const bool has_returned = stop.status == Status::done || stop.cause == StopCause::in_doubt;
    return has_returned ? Json(session.work.program.output) : Json();
  }
  if (session.config.agent.model) {
    std::string answer = final_answer(session);
    return answer.empty() ? Json() : Json(std::move(answer));
  }
  const bool done =
      session.lifecycle.run_state.status == Status::done && !session.work.plan.steps.empty();
  return done ? Json(session.work.plan.steps.back().result) : Json();
}

Refusal check_answer(const Session& session) {
  const std::string& schema = answer_schema(session.config.agent);
  if (schema.empty()) {
    return {};
  }
  if (!session.conversation.review.value_or("").empty()) {
    return session.conversation.review;
  }
  JsonFault fault;
  const std::optional<Json> value = parse_json(final_answer(session), &fault);
  return value ? validate(parse_stored_json(schema), *value, "answer")
               : "it is not JSON: " + describe(fault);
}

}  // namespace perdure
