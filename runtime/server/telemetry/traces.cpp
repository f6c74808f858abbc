#include "runtime/server/telemetry/traces.hpp"

#include <utility>

#include <fmt/format.h>

#include "checkpoints/codec.hpp"
#include "runtime/models/protocols/services.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr int internal_kind = 1;
constexpr int client_kind = 3;
constexpr std::size_t most_content_bytes = 16'000;
const std::string run_key = "run";
const std::string chat_key = "chat";

std::string random_id(std::size_t bytes) { return digest(random_name(32)).substr(0, 2 * bytes); }

std::string content(std::string_view text) {
  return std::string(head(to_utf8(text), most_content_bytes));
}

Json message(const char* role, std::string_view text) {
  return Json::Object{
      {"role", role},
      {"parts", Json::Array{Json::Object{{"type", "text"}, {"content", content(text)}}}}};
}

void describe_reply(Json& attributes, const ModelReplied& reply, bool with_content) {
  static const std::map<Finish, const char*> reasons = {{Finish::complete, "stop"},
                                                        {Finish::unclear, "stop"},
                                                        {Finish::cut_off, "length"},
                                                        {Finish::refused, "content_filter"}};
  const char* reason = reply.calls.empty() ? reasons.at(reply.finish) : "tool_call";
  attributes.set("gen_ai.response.finish_reasons", Json::Array{reason});
  attributes.set("gen_ai.usage.input_tokens", reply.usage.input);
  attributes.set("gen_ai.usage.output_tokens", reply.usage.output);
  attributes.set("gen_ai.usage.cache_read.input_tokens", reply.usage.cached);
  attributes.set("gen_ai.usage.cache_creation.input_tokens", reply.usage.written);
  if (with_content) {
    Json output = message("assistant", reply.text);
    output.set("finish_reason", reason);
    attributes.set("gen_ai.output.messages", serialize(Json::Array{output}));
  }
}

// Only what the model has not seen before, which keeps a long session's spans from growing.
std::string new_input(const Session& session) {
  Json::Array messages;
  for (const Message& said : session.context.window.messages) {
    if (said.seq > session.conversation.last_reply) {
      messages.push_back(message(std::holds_alternative<MessageAdded>(said.body) ? "user" : "tool",
                                 text_of(said)));
    }
  }
  return serialize(messages);
}

}  // namespace

Traces::Traces(OtlpExporter& exporter)
    : exporter_(&exporter),
      with_content_(fold_case(otel_setting("INSTRUMENTATION_GENAI_CAPTURE_MESSAGE_CONTENT")) ==
                    "true") {}

// A subagent's run goes under the call that it answers.
OpenSpan Traces::run_span(const std::string& id, const Session& session, Milliseconds now) const {
  const Agent& agent = session.config.agent;
  OpenSpan span{
      random_id(16),
      random_id(8),
      {},
      "invoke_agent " + agent.name,
      internal_kind,
      now,
      Json::Object{{"gen_ai.operation.name", "invoke_agent"},
                   {"gen_ai.provider.name", agent.model ? trace_name(*agent.model) : "perdure"},
                   {"gen_ai.agent.name", agent.name},
                   {"gen_ai.conversation.id", id}}};
  const std::size_t colon = id.rfind(':');
  const auto parent = colon == std::string::npos ? open_.end() : open_.find(id.substr(0, colon));
  if (parent != open_.end() && parent->second.contains(id.substr(colon + 1))) {
    span.trace = parent->second.at(id.substr(colon + 1)).trace;
    span.parent = parent->second.at(id.substr(colon + 1)).id;
  }
  return span;
}

void Traces::note_entry(const std::string& id, const Session& session, const Entry& entry) {
  if (!exporter_->is_on()) {
    return;
  }
  OpenSpans& spans = open_[id];
  if (spans.empty()) {
    spans[run_key] = run_span(id, session, entry.time);
  }
  const auto* stopped = std::get_if<Stopped>(&entry.event);
  if (stopped == nullptr && !std::holds_alternative<Cancelled>(entry.event)) {
    note_in_run(spans, calls_[id], session, entry);
    return;
  }
  const Status status = stopped != nullptr ? stopped->status : Status::cancelled;
  end(spans, run_key, entry.time, status == Status::failed ? name_of(status) : "");
  while (!spans.empty()) {
    end(spans, std::string(spans.begin()->first), entry.time, name_of(status));
  }
  open_.erase(id);
  calls_.erase(id);
}

void Traces::note_in_run(OpenSpans& spans, ProposedCalls& calls, const Session& session,
                         const Entry& entry) {
  const auto begin = [&](const std::string& key, const char* operation, const std::string& subject,
                         int kind) -> Json& {
    end(spans, key, entry.time, "retried");
    const OpenSpan& run = spans.at(run_key);
    spans[key] = {
        run.trace,
        random_id(8),
        run.id,
        fmt::format("{} {}", operation, subject),
        kind,
        entry.time,
        Json::Object{{"gen_ai.operation.name", operation},
                     {"gen_ai.conversation.id", run.attributes["gen_ai.conversation.id"]}}};
    return spans[key].attributes;
  };
  const Event& event = entry.event;
  calls.note(session, event);
  if (std::holds_alternative<ModelAsked>(event)) {
    Json& attributes = begin(chat_key, "chat", session.config.agent.model->name, client_kind);
    attributes.set("gen_ai.provider.name", trace_name(*session.config.agent.model));
    attributes.set("gen_ai.request.model", session.config.agent.model->name);
    if (with_content_) {
      attributes.set("gen_ai.input.messages", new_input(session));
    }
  } else if (const auto* reply = std::get_if<ModelReplied>(&event);
             reply != nullptr && spans.contains(chat_key)) {
    describe_reply(spans[chat_key].attributes, *reply, with_content_);
    end(spans, chat_key, entry.time, {});
  } else if (const auto* started = std::get_if<CallStarted>(&event)) {
    const update::CallStart call = calls.start_of(session, started->call);
    Json& attributes = begin(call.call, "execute_tool", call.tool, internal_kind);
    attributes.set("gen_ai.tool.name", call.tool);
    attributes.set("gen_ai.tool.call.id", call.call);
    attributes.set("gen_ai.tool.type", "function");
    if (with_content_) {
      attributes.set("gen_ai.tool.call.arguments", content(call.arguments));
    }
  } else if (const auto* finished = std::get_if<CallFinished>(&event);
             finished != nullptr && spans.contains(finished->call)) {
    if (with_content_) {
      spans[finished->call].attributes.set("gen_ai.tool.call.result", content(finished->output));
    }
    end(spans, finished->call, entry.time,
        finished->outcome == Outcome::succeeded ? "" : name_of(finished->outcome));
  }
}

void Traces::end(OpenSpans& spans, const std::string& key, Milliseconds now,
                 const std::string& error) {
  if (auto node = spans.extract(key)) {
    exporter_->add(std::move(node.mapped()), now, error);
  }
}

}  // namespace perdure
