// The UI message stream of Vercel's AI SDK, version 1. All that follows a user's message is one
// message of the assistant, and each reply of the model is a step of that.

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

#include "runtime/server/streams/streams.hpp"
#include "runtime/server/streams/thread_stream.hpp"

namespace perdure {
namespace {

// The protocol has approvals. A question or a doubt is the call of a tool that the page carries
// out, and its id is the decision's.
constexpr std::string_view answer_tool = "perdure_answer";
constexpr std::string_view settle_tool = "perdure_settle";

void read_ui_parts(const Json& from, ThreadMessage& message) {
  for (const Json& part : from["parts"].items()) {
    if (part["type"].text() == "text") {
      message.text += (message.text.empty() ? "" : "\n") + part["text"].text();
    } else if (part["type"].text() == "file") {
      message.images.push_back(image_at(part["url"].text()));
    }
  }
}

// A page's components want an object where there is one.
Json structured(const std::string& text) {
  std::optional<Json> value = parse_json(text);
  return value && (value->is_object() || value->is_array()) ? std::move(*value) : Json(text);
}

// Nothing unless a person has responded in this part, and the server has not yet said so.
std::optional<Verdict> verdict_in_part(const Json& part) {
  const std::string& id = part["toolCallId"].text();
  const std::string& state = part["state"].text();
  if (state == "approval-responded") {
    return read_response(part["approval"]["id"].text(), part["approval"]);
  }
  const std::optional<DecisionKind> kind = kind_of_decision(id);
  if (!kind || part["providerExecuted"].is_true()) {
    return std::nullopt;
  }
  if (state == "output-available") {
    return read_response(id, part["output"]);
  }
  if (state == "output-error" && kind == DecisionKind::question) {
    return Verdict{.call = id, .text = part["errorText"].text()};
  }
  return std::nullopt;
}

class UiMessages final : public ThreadProtocol {
 public:
  explicit UiMessages(Reply& reply) : reply_(&reply) {}

  ThreadRequest read(const Json& fields, ClientHoldings& held) override {
    const Json::Array& messages = fields["messages"].items();
    const auto is_assistants = [](const Json& each) { return each["role"].text() == "assistant"; };
    auto going_on = std::ranges::find_if(messages, [&](const Json& each) {
      return is_assistants(each) && each["id"] == fields["messageId"];
    });
    if (going_on == messages.end() && is_assistants(messages.back())) {
      --going_on;
    }
    ThreadRequest request;
    request.messages = last_user_messages(
        messages, static_cast<std::size_t>(going_on - messages.begin()), read_ui_parts);
    if (request.messages.empty()) {
      throw bad_input("none of the messages is a user's");
    }
    request.has_reply = is_continuing_ = going_on != messages.end();
    request.retries = fields["trigger"].text() == "regenerate-message";
    for (const Json& message : messages) {
      held.messages.insert(message["id"].text());
    }
    if (is_continuing_) {
      for (const Json& part : (*going_on)["parts"].items()) {
        read_part(part, request, held);
      }
    } else if (const auto last =
                   std::ranges::find_if(messages | std::views::reverse, is_assistants);
               last != messages.rend()) {
      read_late_verdicts(*last, request);
    }
    return request;
  }

  void begin(const ThreadPlace& place) override {
    reply_->open_stream({{"x-vercel-ai-ui-message-stream", "v1"}}, [] {});
    send("start",
         is_continuing_ ? Json::Object() : Json::Object{{"messageId", place.message + "-reply"}});
    if (!step_.empty()) {
      send("reset-step", {});
    }
    // A page that still took these for its own would send them again.
    for (const auto& [id, output] : outputs_) {
      send_output(id, output, false);
    }
  }

  void user_message(const std::string& id, const std::string& text) override {
    const Json part = Json::Object{{"type", "text"}, {"text", text}};
    send("steering-message", {{"id", id}, {"parts", Json::Array(1, part)}});
  }

  // The client keeps a text's metadata, and not its id.
  void start_text(const std::string& id) override {
    enter_step(id);
    const Json mark = Json::Object{{"id", id}};
    const Json metadata = Json::Object{{"perdure", mark}};
    send("text-start", {{"id", id}, {"providerMetadata", metadata}});
  }

  void add_text(const std::string& id, const std::string& text) override {
    send("text-delta", {{"id", id}, {"delta", text}});
  }

  void end_text(const std::string& id) override { send("text-end", {{"id", id}}); }
  void take_text_back(const std::string&) override { send("reset-step", {}); }

  void call(const std::string& group, const update::CallProposed& proposed) override {
    enter_step(group);
    send_input(proposed.call, proposed.tool, structured(proposed.arguments));
  }

  void progress(const update::CallProgress& report) override {
    send_output(report.call, report.text, true);
  }

  void result(const update::CallEnd& end) override {
    const auto approved = approvals_.extract(end.call);
    if (end.outcome == CallOutcome::succeeded) {
      send_output(end.call, structured(end.output), false);
    } else if (approved && !approved.mapped()) {
      send("tool-output-denied", {{"toolCallId", end.call}});
    } else {
      send("tool-output-error", {{"toolCallId", end.call}, {"errorText", end.output}});
    }
  }

  void finish(const ThreadEnding& ending) override {
    using Kind = ThreadEnding::Kind;
    for (const update::DecisionNeeded& needed : ending.decisions) {
      ask(ending.group, needed);
    }
    // These calls have no result here, as they are a subagent's or have not ended yet.
    for (const auto& [id, is_approved] : approvals_) {
      if (is_approved) {
        send_output(id, "Approved.", ending.kind != Kind::answered);
      } else {
        send("tool-output-denied", {{"toolCallId", id}});
      }
    }
    enter_step({});
    if (ending.kind == Kind::failed || ending.kind == Kind::left) {
      send("error", {{"errorText", ending.reason}});
    } else if (ending.kind == Kind::cancelled) {
      send("abort", {{"reason", ending.reason}});
    } else if (ending.kind == Kind::asking) {
      send("finish", {{"finishReason", "tool-calls"}});
    } else {
      send("finish", {{"finishReason", ending.kind == Kind::answered ? "stop" : "other"}});
    }
    reply_->write("data: [DONE]\n\n");
  }

 private:
  // The page may send a response together with the next message.
  static void read_late_verdicts(const Json& message, ThreadRequest& request) {
    for (const Json& part : message["parts"].items()) {
      if (std::optional<Verdict> verdict = verdict_in_part(part)) {
        verdict->may_be_late = true;
        request.verdicts.push_back(std::move(*verdict));
      }
    }
  }

  void read_part(const Json& part, ThreadRequest& request, ClientHoldings& held) {
    const std::string& state = part["state"].text();
    const std::string& id = part["toolCallId"].text();
    const std::string& text_id = part["providerMetadata"]["perdure"]["id"].text();
    step_ = state == "streaming" ? text_id : "";
    if (id.empty()) {
      held.messages.insert(state == "done" ? text_id : part["id"].text());
      return;
    }
    const bool is_prompt = kind_of_decision(id).has_value();
    (is_prompt ? prompts_ : held.calls).insert(id);
    inputs_[id] = part["input"];
    if (state.starts_with("output-") && !part["preliminary"].is_true()) {
      held.results.insert(id);
      if (is_prompt && !part["providerExecuted"].is_true()) {
        outputs_[id] = part["output"];
      }
    }
    if (std::optional<Verdict> verdict = verdict_in_part(part)) {
      if (!is_prompt) {
        approvals_[id] = verdict->yes;
      }
      request.verdicts.push_back(std::move(*verdict));
    }
  }

  void ask(const std::string& group, const update::DecisionNeeded& needed) {
    if (needed.kind == DecisionKind::approval) {
      approvals_.erase(needed.call);
      // The request names no arguments, and someone may have edited those that the page shows.
      if (inputs_[needed.call] != needed.arguments) {
        send_input(needed.call, needed.tool, needed.arguments);
      }
      send("tool-approval-request",
           {{"approvalId", needed.id}, {"toolCallId", needed.call}, {"reason", needed.reason}});
    } else if (!prompts_.contains(needed.id)) {
      enter_step(group);
      const std::string_view tool = needed.kind == DecisionKind::doubt ? settle_tool : answer_tool;
      send("tool-input-available",
           {{"toolCallId", needed.id}, {"toolName", tool}, {"input", describe_decision(needed)}});
    }
  }

  void enter_step(const std::string& step) {
    if (step == step_) {
      return;
    }
    if (!std::exchange(step_, step).empty()) {
      send("finish-step", {});
    }
    if (!step.empty()) {
      send("start-step", {});
    }
  }

  void send_input(const std::string& id, const std::string& tool, const Json& input) {
    inputs_[id] = input;
    send("tool-input-available",
         {{"toolCallId", id}, {"toolName", tool}, {"input", input}, {"providerExecuted", true}});
  }

  void send_output(const std::string& id, const Json& output, bool is_preliminary) {
    Json::Object chunk{{"toolCallId", id}, {"output", output}, {"providerExecuted", true}};
    if (is_preliminary) {
      chunk.push_back({"preliminary", true});
    }
    send("tool-output-available", std::move(chunk));
  }

  void send(const char* type, Json::Object chunk) {
    chunk.insert(chunk.begin(), {"type", type});
    write_data(*reply_, std::move(chunk));
  }

  Reply* reply_;
  bool is_continuing_ = false;  // The client adds the stream to a message that it has.
  std::string step_;            // The open one. At first, that of a text which was cut short.
  std::map<std::string, bool> approvals_;  // By call, those of this request that await a result.
  std::map<std::string, Json> inputs_;     // By call, the arguments that the client has.
  std::map<std::string, Json> outputs_;    // This request's responses to questions and doubts.
  std::set<std::string> prompts_;          // The questions and doubts that the client has.
};

constexpr std::string_view ui_request_schema = R"({
  "type": "object", "required": ["id", "messages"], "properties": {
    "agent": {"type": "string"},
    "id": {"type": "string", "minLength": 1, "description": "The chat's, and so the session's."},
    "messages": {"type": "array", "minItems": 1, "items": {
      "type": "object", "required": ["id", "role", "parts"], "properties": {
        "id": {"type": "string", "minLength": 1, "maxLength": 255},
        "role": {"enum": ["system", "user", "assistant"]},
        "parts": {"type": "array", "items": {"type": "object"}}}}},
    "trigger": {"type": "string"},
    "messageId": {"type": ["string", "null"]},
    "variables": {"type": "object", "description": "For a session that is new."}}})";

void post_ui_messages(ApiCall& call) {
  answer_in_thread(call, call.fields["id"].text(), call.fields["variables"],
                   std::make_shared<UiMessages>(call.reply));
}

struct UiChat {
  std::string agent;
  std::string chat;
};
BOOST_DESCRIBE_STRUCT(UiChat, (), (agent, chat))

// A reply that has ended is sent too, since the client may have lost its end.
void rejoin_ui_messages(ApiCall& call) {
  call.backend.jobs.run(call, Lane::quick, [&call] {
    const auto asked = from_json<UiChat>(call.fields);
    return [&call, id = asked.chat, place = latest_reply(call.who, asked.agent, asked.chat)] {
      call.answer([&] {
        if (place) {
          rejoin_thread(call, id, *place, std::make_shared<UiMessages>(call.reply));
        } else {
          call.reply.send({204});
        }
      });
    };
  });
}

}  // namespace

Routes ui_message_routes() {
  const Operation post{parse_stored_json(ui_request_schema), {gives_events()}, post_ui_messages};
  const Operation rejoin{takes<UiChat>(), {gives_events()}, rejoin_ui_messages};
  RouteTraits rejoining = thread_traits();
  rejoining.may_be_empty = true;
  return {
      {"POST", "/v1/ui/{agent}", "streamUiMessages",
       "Chat with an agent by the UI message stream of Vercel's AI SDK", post, thread_traits()},
      {"GET", "/v1/ui/{agent}/{chat}/stream", "rejoinUiMessages",
       "The latest reply of such a chat, from its start; 204 if there is none", rejoin, rejoining}};
}

}  // namespace perdure
