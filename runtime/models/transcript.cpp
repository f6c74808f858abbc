#include "runtime/models/transcript.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/models/chat_completions.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view transcript_origin = "transcript";

constexpr std::size_t max_declared_tools = 1000;
// Each stays in the session's state, and so in every snapshot, until a person settles it.
constexpr std::size_t max_unanswered_calls = 1000;

Json as_document(std::string_view text, const std::string& name) {
  const std::string_view body = trim(text);
  const std::size_t first_end = body.find('\n');
  if (first_end == std::string_view::npos || !parse_json(body.substr(0, first_end))) {
    Json whole = saved_json(text, name);
    return whole.find("role") != nullptr ? Json(Json::Array{whole}) : std::move(whole);
  }
  Json::Array messages;
  read_json_lines(text, name, [&](Json message) { messages.push_back(std::move(message)); });
  return messages;
}

std::size_t unanswered_calls(const Transcript& transcript) {
  std::size_t count = 0;
  for (const Line& line : transcript.lines) {
    if (const auto* reply = std::get_if<ModelReplied>(&line)) {
      count += reply->calls.size();
    } else if (std::holds_alternative<CallFinished>(line)) {
      --count;
    }
  }
  return count;
}

Refusal add_result(Transcript& transcript, const Json& message, std::vector<std::string>& open) {
  const auto call = std::ranges::find(open, message["tool_call_id"].text());
  if (call == open.end()) {
    return "it is a result, and the reply before it has no open call with its tool_call_id";
  }
  std::string output = content_text(message["content"]);
  Outcome outcome = output.starts_with(not_run_outcome) ? Outcome::not_run : Outcome::succeeded;
  if (output.starts_with(unknown_outcome)) {
    outcome = Outcome::unknown;
  }
  transcript.lines.emplace_back(CallFinished{*call, outcome, std::move(output)});
  open.erase(call);
  return {};
}

// Refuses the `content` of a message if its words or calls would be passed over in silence.
Refusal check_content(const Json& content) {
  const auto is_anthropic = [](const Json& part) {
    return part["type"].text() == "tool_use" || part["type"].text() == "tool_result";
  };
  if (std::ranges::any_of(content.items(), is_anthropic)) {
    return "its calls or results are in Anthropic's format; convert them to OpenAI's chat format";
  }
  const bool has_parts =
      content.is_array() && std::ranges::all_of(content.items(), &Json::is_object);
  if (!content.is_null() && !content.is_string() && !has_parts) {
    return R"(its "content" must be a string or a list of parts)";
  }
  return {};
}

Refusal add_message(Transcript& transcript, const Json& message, std::vector<std::string>& open) {
  const std::string& role = message["role"].text();
  if (role.empty() && message["messages"].is_array()) {
    return "it is a whole conversation; give each in a file of its own";
  }
  if (Refusal refusal = check_content(message["content"])) {
    return refusal;
  }
  if (role == "tool") {
    return add_result(transcript, message, open);
  }
  open.clear();
  const bool instructs = role == "system" || role == "developer";
  if (instructs && transcript.lines.empty()) {
    transcript.role += (transcript.role.empty() ? "" : "\n\n") + content_text(message["content"]);
  } else if (instructs || role == "user") {
    transcript.lines.emplace_back(MessageAdded{instructs ? Speaker::runtime : Speaker::user,
                                               content_text(message["content"])});
  } else if (role == "assistant") {
    ChatReply reply;
    reply.add_message(message, true);
    ModelOutcome outcome = reply.finish(std::string(transcript_origin));
    if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
      return failure->message;
    }
    for (const ProposedCall& call : std::get<ModelReplied>(outcome).calls) {
      open.push_back(call.model_id);
    }
    transcript.lines.emplace_back(std::get<ModelReplied>(std::move(outcome)));
  } else {
    return "its role must be system, developer, user, assistant or tool";
  }
  return {};
}

// Recordings.

Refusal check_message(const Json& message) {
  const Json& calls = message["tool_calls"];
  const auto is_call = [](const Json& call) { return call["function"]["name"].is_string(); };
  if (!calls.is_null() && !(calls.is_array() && std::ranges::all_of(calls.items(), is_call))) {
    return R"("tool_calls" must be a list of {"function": {"name": ..., "arguments": ...}})";
  }
  if (message.find("content") == nullptr && calls.is_null()) {
    return R"(expected an object with "content" or "tool_calls")";
  }
  return check_content(message["content"]);
}

class ReplayModel final : public Model {
 public:
  ReplayModel(const AgentFile& recording, EventLoop& loop) : path_(recording.path), loop_(&loop) {
    read_json_lines(saved_text(recording.content, path_), path_, [this](const Json& message) {
      throw_if_refused(check_message(message));
      ChatReply reply;
      reply.add_message(message, true);
      reply.set_finish_reason(message["finish_reason"].text());
      replies_.push_back(reply.finish("replay"));
    });
    if (replies_.empty()) {
      throw bad_input(path_ + " holds no reply");
    }
  }

  Handle ask(ModelRequest request, ModelCallbacks callbacks) override {
    ModelOutcome outcome = ModelFailure{
        .message = fmt::format("the recording {} ends after {} replies; go on with a live model",
                               path_, replies_.size())};
    if (request.turn <= std::ssize(replies_)) {
      outcome = replies_[request.turn - 1];
    }
    return loop_->after(
        0, [outcome = std::move(outcome), done = std::move(callbacks.done)] { done(outcome); });
  }

  Handle find_window(std::function<void(WindowOutcome)> done) override {
    return loop_->after(0, [done] { done(std::size_t{0}); });
  }

  Handle count_tokens(const std::string&,
                      std::function<void(std::optional<std::size_t>)> done) override {
    return loop_->after(0, [done] { done(std::nullopt); });
  }

 private:
  std::string path_;
  EventLoop* loop_;
  std::vector<ModelOutcome> replies_;
};

}  // namespace

Transcript parse_transcript(std::string_view text, const std::string& name) {
  return transcript_of(as_document(saved_text(text, name), name), name);
}

Transcript transcript_of(const Json& document, const std::string& name) {
  const Json::Array& messages = (document.is_array() ? document : document["messages"]).items();
  Transcript transcript;
  std::vector<std::string> open;
  for (std::size_t index = 0; index < messages.size(); ++index) {
    if (const Refusal refusal = add_message(transcript, messages[index], open)) {
      throw bad_input(fmt::format("{}: message {}: {}", name, index + 1, *refusal));
    }
  }
  if (transcript.lines.empty()) {
    throw bad_input(name +
                    " holds no conversation: expected a list of messages, an object with "
                    "\"messages\", or a message a line");
  }
  if (document["tools"].items().size() > max_declared_tools ||
      unanswered_calls(transcript) > max_unanswered_calls) {
    throw bad_input(
        fmt::format("{}: a transcript has at most {} tools, and {} calls without a result", name,
                    max_declared_tools, max_unanswered_calls));
  }
  transcript.originals = messages;
  for (const Json& tool : document["tools"].items()) {
    const Json& function = tool["function"];
    transcript.tools.push_back(
        {function["name"].text(), function["description"].text(),
         function["parameters"].is_object() ? serialize(function["parameters"]) : "{}"});
  }
  return transcript;
}

Json MessageSpeller::message_for(const Event& event) {
  if (const auto* added = std::get_if<MessageAdded>(&event)) {
    return Json::Object{{"role", "user"}, {"content", added->text}};
  }
  if (const auto* result = std::get_if<CallFinished>(&event);
      result != nullptr && result->step.empty()) {
    return Json::Object{
        {"role", "tool"}, {"tool_call_id", ids_[result->call]}, {"content", result->output}};
  }
  const auto* reply = std::get_if<ModelReplied>(&event);
  if (reply == nullptr) {
    return {};
  }
  // A model's own ids may repeat or be empty; a transcript's are kept as they came.
  ModelReplied named = *reply;
  ids_.clear();
  for (ProposedCall& call : named.calls) {
    ids_[call.id] = call.model_id = reply->origin == transcript_origin ? call.model_id : call.id;
  }
  return assistant_message(named);
}

std::unique_ptr<Model> replay_model(const AgentFile& recording, EventLoop& loop) {
  return std::make_unique<ReplayModel>(recording, loop);
}

std::string recording_line(const ModelReplied& reply) {
  Json message = assistant_message(reply);
  if (reply.finish == Finish::cut_off || reply.finish == Finish::refused) {
    message.set("finish_reason", reply.finish == Finish::cut_off ? "length" : "content_filter");
  }
  return printable(serialize(message)) + '\n';  // Its spellings are JSON's escapes.
}

}  // namespace perdure
