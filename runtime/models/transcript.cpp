#include "runtime/models/transcript.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "runtime/models/protocols/chat_completions.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Refusal check_message(const Json& message) {
  const Json& calls = message["tool_calls"];
  const auto is_call = [](const Json& call) { return call["function"]["name"].is_string(); };
  if (!calls.is_null() && !(calls.is_array() && std::ranges::all_of(calls.items(), is_call))) {
    return R"("tool_calls" must be a list of {"function": {"name": ..., "arguments": ...}})";
  }
  if (message.find("content") == nullptr && calls.is_null()) {
    return R"(expected an object with "content" or "tool_calls")";
  }
  return check_chat_content(message["content"]);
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

Refusal check_chat_content(const Json& content) {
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
