#include "runtime/server/openai/completion.hpp"

#include <algorithm>
#include <memory>
#include <optional>
#include <utility>

#include "runtime/loop/replies.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/server/openai/completion_response.hpp"
#include "runtime/server/openai/decision_calls.hpp"
#include "runtime/server/openai/submission.hpp"

namespace perdure {
namespace {

// Passes the model's text on until the session has stopped, and then sends the rest.
class Completion final : public ChatResponder, public std::enable_shared_from_this<Completion> {
 public:
  explicit Completion(ApiCall& call) : call_(&call) {}

  ChatRequest read_request() override { return read_chat_request(*call_, call_->fields); }

  ChatExchange submit_request(const ChatTarget& target, const ChatHistory& history) override {
    return submit(call_->who, target, history);
  }

  void prepare(const ChatExchange& chat) override {
    id_ = chat.accepted.id;
    seq_ = chat.seq;
    writer_.emplace(*call_, id_, seq_);
    if (call_->fields["stream"].is_true()) {
      watching_ = call_->backend.fleet.watch(
          id_, {[this](const Session& session, const Entry& entry) { note(session, entry); },
                [this](std::string_view text) { writer_->add_text(live_ ? text : ""); }});
    }
  }

  void respond(bool is_answered) override {
    if (is_answered) {
      finish({});
    } else {
      waiting_ = call_->backend.fleet.await_rest(
          id_, [this](const std::string& failure) { finish(failure); });
    }
  }

  void respond_aside(const ChatRequest&, const ChatOutcome& outcome) override {
    CompletionWriter(*call_, {}, static_cast<Seq>(wall_clock())).finish(outcome);
  }

 private:
  void finish(const std::string& failure) {
    watching_.reset();
    run_chat_job(*call_, Lane::steering, id_,
                 [self = shared_from_this(), failure] { return self->conclude(failure); });
  }

  // An answer that may yet be repaired or cut is not passed on, nor one whose start was missed.
  void note(const Session& session, const Entry& entry) {
    if (std::holds_alternative<ModelAsked>(entry.event)) {
      const Agent& agent = session.config.agent;
      live_ = !has_answer_schema(agent) && unsent_stops(agent).empty();
      writer_->begin_turn();
    }
  }

  // As calls of those functions for decisions that the client offers.
  void ask_for_decisions(ChatOutcome& outcome) const {
    std::vector<std::string> offered;
    for (const Json& tool : call_->fields["tools"].items()) {
      offered.push_back(tool["function"]["name"].text());
    }
    if (std::ranges::none_of(offered, is_decision_function)) {
      return;
    }
    const Round round = current_round(find_session(call_->who.storage, id_), seq_);
    if (outcome.kind == ChatOutcome::Kind::nothing) {
      // After a doubt that was left open, the answer is the one from before.
      outcome = round.outcome.kind == ChatOutcome::Kind::answer
                    ? round.outcome
                    : ChatOutcome{.text = writer_->sent(), .usage = outcome.usage};
    }
    for (const update::DecisionNeeded& pending : round.pending) {
      if (Call call = decision_call(round, pending); std::ranges::count(offered, call.tool) > 0) {
        outcome.kind = ChatOutcome::Kind::calls;
        outcome.calls.push_back(std::move(call));
      }
    }
  }

  Jobs::Then conclude(const std::string& failure) {
    call_->who.progress(0, 0);  // Throws if the client has left, which must not be given calls.
    ChatOutcome outcome = collect(call_->who, id_, seq_, writer_->sent());
    ask_for_decisions(outcome);
    if (outcome.kind == ChatOutcome::Kind::nothing) {
      return [call = call_, response = unanswered_response(call_->who, id_, failure)] {
        call->answer([&] { send_chat_error(call->reply, response); });
      };
    }
    return [self = shared_from_this(), outcome = std::move(outcome)] {
      self->call_->answer([&] { self->writer_->finish(outcome); });
    };
  }

  ApiCall* call_;
  std::string id_;
  Seq seq_ = 0;
  std::optional<CompletionWriter> writer_;
  Handle watching_;
  Handle waiting_;
  bool live_ = false;
};

}  // namespace

void answer_chat(ApiCall& call) { answer_with(call, std::make_shared<Completion>(call)); }

}  // namespace perdure
