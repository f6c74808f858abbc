#include "runtime/models/replay.hpp"

#include <algorithm>

#include <fmt/core.h>

#include "runtime/models/chat_completions.hpp"
#include "runtime/models/transcript.hpp"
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
  return check_content(message["content"]);
}

class ReplayModel final : public Model {
 public:
  ReplayModel(const AgentFile& recording, EventLoop& loop) : path_(recording.path), loop_(&loop) {
    read_json_lines(saved_text(recording.content, path_), path_, [this](const Json& message) {
      if (const Refusal refusal = check_message(message)) {
        throw bad_input(*refusal);
      }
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

std::unique_ptr<Model> replay_model(const AgentFile& recording, EventLoop& loop) {
  return std::make_unique<ReplayModel>(recording, loop);
}

std::string recording_line(const ModelReplied& reply) {
  Json message = assistant_message(reply);
  if (reply.finish != Finish::complete) {
    message.set("finish_reason", reply.finish == Finish::cut_off ? "length" : "content_filter");
  }
  return printable(serialize(message)) + '\n';  // Its spellings are JSON's escapes.
}

}  // namespace perdure
