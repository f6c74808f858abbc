#include "runtime/server/openai/completion.hpp"

#include <exception>
#include <functional>
#include <memory>
#include <utility>

#include "runtime/loop/replies.hpp"
#include "runtime/models/wire.hpp"
#include "runtime/server/openai/completion_request.hpp"
#include "runtime/server/openai/completion_response.hpp"
#include "runtime/service/chat/exchange.hpp"

namespace perdure {
namespace {

// Jobs take turns by these two fields, which a client's body may hold too.
void run_job(ApiCall& call, Lane lane, const std::string& session,
             std::function<Jobs::Then()> work) {
  call.fields.set("session", session);
  call.fields.set("id", session);
  call.backend.jobs.run(call, lane, [&call, work = std::move(work)]() -> Jobs::Then {
    try {
      return work();
    } catch (const std::exception&) {
      return [&call, response = current_chat_error(call.who)] {
        call.answer([&] { send_chat_error(call.reply, response); });
      };
    }
  });
}

// Passes the model's text on until the session has stopped, and then sends the rest. The reply
// keeps it, so its callbacks end when the client leaves.
class Completion : public std::enable_shared_from_this<Completion> {
 public:
  Completion(ApiCall& call, const ChatExchange& chat)
      : call_(&call), id_(chat.accepted.id), seq_(chat.seq), writer_(call, id_, seq_) {
    if (call.fields["stream"].is_true()) {
      watching_ = call.backend.fleet.watch(
          id_, {[this](const Session& session, const Entry& entry) { note(session, entry); },
                [this](std::string_view text) { writer_.add_text(live_ ? text : ""); }});
    }
  }

  void await_stop() {
    waiting_ = call_->backend.fleet.await_rest(
        id_, [this](const std::string& failure) { finish(failure); });
  }

  void finish(const std::string& failure) {
    watching_.reset();
    run_job(*call_, Lane::steering, id_,
            [self = shared_from_this(), failure] { return self->conclude(failure); });
  }

 private:
  // An answer that may yet be repaired or cut is not passed on, nor one whose start was missed.
  void note(const Session& session, const Entry& entry) {
    if (std::holds_alternative<ModelAsked>(entry.event)) {
      const Agent& agent = session.config.agent;
      live_ = !has_answer_schema(agent) && unsent_stops(agent).empty();
      writer_.begin_turn();
    }
  }

  Jobs::Then conclude(const std::string& failure) {
    call_->who.progress(0, 0);  // Throws if the client has left, which must not be given calls.
    ChatOutcome outcome = collect(call_->who, id_, seq_, writer_.sent());
    if (outcome.kind == ChatOutcome::Kind::nothing) {
      return [call = call_, response = unanswered_response(call_->who, id_, failure)] {
        call->answer([&] { send_chat_error(call->reply, response); });
      };
    }
    return [self = shared_from_this(), outcome = std::move(outcome)] {
      self->call_->answer([&] { self->writer_.finish(outcome); });
    };
  }

  ApiCall* call_;
  std::string id_;
  Seq seq_;
  CompletionWriter writer_;
  Handle watching_;
  Handle waiting_;
  bool live_ = false;
};

// The session runs whether or not the client is still there.
void run_exchange(ApiCall& call, ChatExchange& chat) {
  Completion* completion = nullptr;
  call.answer([&] {
    const auto kept = std::make_shared<Completion>(call, chat);
    call.reply.keep(kept);
    completion = kept.get();
  });
  const auto go_on = [kept = call.shared_from_this(), completion,
                      is_answered = chat.is_answered](const std::exception_ptr& refusal) {
    kept->answer([&] {
      try {
        if (refusal) {
          std::rethrow_exception(refusal);
        }
        is_answered ? completion->finish({}) : completion->await_stop();
      } catch (const std::exception&) {
        send_chat_error(kept->reply, current_chat_error(kept->who));
      }
    });
  };
  if (chat.accepted.journal) {
    call.backend.fleet.run(std::move(*chat.accepted.journal), go_on);
  } else {
    go_on(nullptr);
  }
}

}  // namespace

void answer_chat(ApiCall& call) {
  const bool is_stopping = call.backend.fleet.is_winding_down();
  run_job(call, Lane::quick, "", [&call, is_stopping] {
    const auto history = std::make_shared<const ChatHistory>(history_in(call));
    const ChatTarget target = choose_session(call.who, sender_of(call), *history);
    if (is_stopping && target.resembles.empty() && !call.who.storage.store->head(target.id)) {
      throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});  // Nothing was done.
    }
    return [&call, history, target] {
      run_job(call, Lane::steering, target.id, [&call, history, target] {
        const auto chat = std::make_shared<ChatExchange>(submit(call.who, target, *history));
        return [&call, chat] { run_exchange(call, *chat); };
      });
    };
  });
}

}  // namespace perdure
