// AG-UI 1.0. A run lasts until the session comes to rest, and each decision is an interrupt.

#include <algorithm>
#include <iterator>
#include <map>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "runtime/server/streams/streams.hpp"
#include "runtime/server/streams/thread_stream.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

void read_ag_ui_content(const Json& from, ThreadMessage& message) {
  message.text = from["content"].text();
  for (const Json& part : from["content"].items()) {
    const Json& source = part["source"];
    if (part["type"].text() == "text") {
      message.text += (message.text.empty() ? "" : "\n") + part["text"].text();
    } else if (part["type"].text() == "image") {
      const bool is_inline = source["type"].text() == "data";
      message.images.push_back(
          image_at((is_inline ? "data:;base64," : "") + source["value"].text()));
    } else {
      throw bad_input(fmt::format("a message holds text and images, and no '{}'",
                                  brief(part["type"].text(), 40)));
    }
  }
}

// To cancel an interrupt denies its call, but says nothing of whether one in doubt has happened.
std::vector<Verdict> verdicts_in_resume(const Json& resume) {
  std::vector<Verdict> verdicts;
  for (const Json& entry : resume.items()) {
    const std::string& id = entry["interruptId"].text();
    if (entry["status"].text() == "resolved") {
      verdicts.push_back(read_response(id, entry["payload"]));
    } else if (kind_of_decision(id).value_or(DecisionKind::doubt) != DecisionKind::doubt) {
      verdicts.push_back({.call = id, .may_be_late = true});
    }
  }
  return verdicts;
}

Json interrupt_for(const update::DecisionNeeded& needed) {
  const Json shown = describe_decision(needed);
  Json interrupt = Json::Object{{"id", needed.id},
                                {"reason", "perdure:in_doubt"},
                                {"message", needed.reason},
                                {"responseSchema", response_schema(needed.kind)},
                                {"metadata", shown}};
  if (needed.kind == DecisionKind::approval) {
    interrupt.set("reason", "tool_call");
    interrupt.set("toolCallId", needed.call);
  } else if (needed.kind == DecisionKind::question) {
    interrupt.set("reason", "input_required");
    interrupt.set("message", shown["question"]);
  }
  return interrupt;
}

class AgUi final : public ThreadProtocol {
 public:
  explicit AgUi(Reply& reply) : reply_(&reply) {}

  ThreadRequest read(const Json& fields, ClientHoldings& held) override {
    run_ = {{"threadId", fields["threadId"]}, {"runId", fields["runId"]}};
    messages_ = fields["messages"].items();
    ThreadRequest request;
    request.messages = last_user_messages(messages_, messages_.size(), read_ag_ui_content);
    request.verdicts = verdicts_in_resume(fields["resume"]);
    const auto last =
        std::ranges::find_if(messages_ | std::views::reverse, [](const Json& message) {
          return is_among(message["role"].text(), {"user", "assistant", "tool"});
        });
    request.has_reply = last != messages_.rend() && (*last)["role"].text() != "user";
    // Nothing shows whether the client has all of its last text, so that is told again.
    if (request.has_reply && (*last)["role"].text() == "assistant" &&
        (*last)["toolCalls"].items().empty() &&
        (*last)["id"].text().starts_with(fields["threadId"].text() + '-')) {
      messages_.erase(std::next(last).base());
      has_dropped_text_ = true;
    }
    for (std::size_t at = 0; at < messages_.size(); ++at) {
      const Json& message = messages_[at];
      places_[message["id"].text()] = at;
      held.messages.insert(message["id"].text());
      held.results.insert(message["toolCallId"].text());
      for (const Json& made : message["toolCalls"].items()) {
        held.calls.insert(made["id"].text());
      }
    }
    return request;
  }

  void begin(const ThreadPlace&) override {
    reply_->open_stream({}, [] {});
    Json::Object started = run_;
    started.push_back({"protocolVersion", "1.0"});
    send("RUN_STARTED", std::move(started));
    if (has_dropped_text_) {
      send_snapshot();
    }
  }

  void user_message(const std::string& id, const std::string& text) override {
    role_ = "user";
    start_text(id);
    add_text(id, text);
    end_text(id);
    role_ = "assistant";
  }

  void start_text(const std::string& id) override {
    send("TEXT_MESSAGE_START", {{"messageId", id}, {"role", role_}});
  }

  void add_text(const std::string& id, const std::string& text) override {
    text_ += text;
    send("TEXT_MESSAGE_CONTENT", {{"messageId", id}, {"delta", text}});
  }

  void end_text(const std::string& id) override {
    send("TEXT_MESSAGE_END", {{"messageId", id}});
    keep({{"id", id}, {"role", role_}, {"content", std::exchange(text_, {})}});
  }

  // The client drops a message that a snapshot lacks.
  void take_text_back(const std::string& id) override {
    text_.clear();
    send("TEXT_MESSAGE_END", {{"messageId", id}});
    send_snapshot();
  }

  void call(const std::string& group, const update::CallProposed& proposed) override {
    const auto& [id, tool, arguments] = proposed;
    send("TOOL_CALL_START",
         {{"toolCallId", id}, {"toolCallName", tool}, {"parentMessageId", group}});
    send("TOOL_CALL_ARGS", {{"toolCallId", id}, {"delta", arguments}});
    send("TOOL_CALL_END", {{"toolCallId", id}});

    if (!places_.contains(group)) {
      keep({{"id", group}, {"role", "assistant"}});
    }
    Json& parent = messages_[places_.at(group)];
    const Json function = Json::Object{{"name", tool}, {"arguments", arguments}};
    Json::Array calls = parent["toolCalls"].items();
    calls.emplace_back(Json::Object{{"id", id}, {"type", "function"}, {"function", function}});
    parent.set("toolCalls", std::move(calls));
  }

  void progress(const update::CallProgress& report) override {
    send("CUSTOM", {{"name", "perdure:progress"}, {"value", to_json(report)}});
  }

  void result(const update::CallEnd& end) override {
    const std::string id = end.call + "-result";
    const Json metadata = Json::Object{{"outcome", to_json(end.outcome)}};
    Json::Object event{{"messageId", id},
                       {"role", "tool"},
                       {"toolCallId", end.call},
                       {"content", end.output},
                       {"metadata", metadata}};
    send("TOOL_CALL_RESULT", event);
    event.front().key = "id";
    keep(std::move(event));
  }

  void finish(const ThreadEnding& ending) override {
    using Kind = ThreadEnding::Kind;
    if (ending.kind == Kind::failed || ending.kind == Kind::left) {
      const char* code = ending.kind == Kind::left ? "perdure:rejoin" : "perdure:failed";
      send("RUN_ERROR", {{"message", ending.reason}, {"code", code}});
      return;
    }
    Json outcome = Json::Object{{"type", ending.kind == Kind::cancelled ? "cancelled" : "success"}};
    if (ending.kind == Kind::asking) {
      Json::Array interrupts;
      std::ranges::transform(ending.decisions, std::back_inserter(interrupts), interrupt_for);
      outcome = Json::Object{{"type", "interrupt"}, {"interrupts", std::move(interrupts)}};
    } else if (ending.kind == Kind::paused) {
      send("CUSTOM", {{"name", "perdure:paused"}, {"value", ending.reason}});
    }
    Json::Object finished = run_;
    finished.push_back({"outcome", std::move(outcome)});
    send("RUN_FINISHED", std::move(finished));
  }

 private:
  void keep(Json::Object message) {
    const Json& kept = messages_.emplace_back(std::move(message));
    places_[kept["id"].text()] = messages_.size() - 1;
  }

  void send_snapshot() { send("MESSAGES_SNAPSHOT", {{"messages", messages_}}); }

  void send(const char* type, Json::Object event) {
    event.insert(event.begin(), {"type", type});
    write_data(*reply_, std::move(event));
  }

  Reply* reply_;
  Json::Object run_;      // The ids that its first and last events have.
  Json::Array messages_;  // As the client has them, without the text that is being written.
  std::map<std::string, std::size_t> places_;  // Among those, by id.
  std::string text_;
  const char* role_ = "assistant";  // Of that text.
  bool has_dropped_text_ = false;
};

constexpr std::string_view ag_ui_request_schema = R"({
  "type": "object", "required": ["threadId", "runId", "messages"], "properties": {
    "agent": {"type": "string"},
    "threadId": {"type": "string", "minLength": 1, "description": "The session's id."},
    "runId": {"type": "string"},
    "messages": {"type": "array", "items": {
      "type": "object", "required": ["id", "role"], "properties": {
        "id": {"type": "string", "minLength": 1, "maxLength": 255}, "role": {"type": "string"}}}},
    "resume": {"type": ["array", "null"], "items": {
      "type": "object", "required": ["interruptId", "status"], "properties": {
        "interruptId": {"type": "string"}, "status": {"enum": ["resolved", "cancelled"]}}}},
    "forwardedProps": {"description": "Its `variables` are for a session that is new."}}})";

void run_ag_ui(ApiCall& call) {
  answer_in_thread(call, call.fields["threadId"].text(), call.fields["forwardedProps"]["variables"],
                   std::make_shared<AgUi>(call.reply));
}

}  // namespace

Route ag_ui_route() {
  const Operation run{parse_stored_json(ag_ui_request_schema), {gives_events()}, run_ag_ui};
  return {"POST", "/v1/ag-ui/{agent}", "runAgUi", "Chat with an agent by AG-UI",
          run,    thread_traits()};
}

}  // namespace perdure
