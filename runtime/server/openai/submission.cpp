#include "runtime/server/openai/submission.hpp"

#include <exception>
#include <utility>

#include "runtime/server/openai/completion_response.hpp"
#include "runtime/service/chat/side_request.hpp"

namespace perdure {
namespace {

using Responder = std::shared_ptr<ChatResponder>;

// The session runs whether or not the client is still there.
void run_exchange(ApiCall& call, ChatResponder& responder, ChatExchange& chat) {
  call.answer([&] { responder.prepare(chat); });
  const auto go_on = [kept = call.shared_from_this(), &responder,
                      is_answered = chat.is_answered](const std::exception_ptr& refusal) {
    kept->answer([&] {
      try {
        if (refusal) {
          std::rethrow_exception(refusal);
        }
        responder.respond(is_answered);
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

Jobs::Then then_ask_aside(ApiCall& call, ChatResponder& responder,
                          const std::shared_ptr<const ChatRequest>& request) {
  const auto done = [&call, &responder, request](const SideOutcome& outcome) {
    call.answer([&] {
      if (const auto* failure = std::get_if<std::string>(&outcome)) {
        throw HttpError(502, *failure);
      }
      responder.respond_aside(*request, std::get<ChatOutcome>(outcome));
    });
  };
  return [&call, done, side = side_request_of(call.who, request->history)] {
    call.answer([&] { call.reply.keep(ask_aside(call.backend.host, side, done)); });
  };
}

}  // namespace

// Jobs take turns by these two fields, which a client's body may hold too.
void run_chat_job(ApiCall& call, Lane lane, const std::string& session,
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

void answer_with(ApiCall& call, const Responder& responder) {
  call.reply.keep(responder);
  const bool is_stopping = call.backend.fleet.is_winding_down();
  run_chat_job(call, Lane::quick, "", [&call, responder, is_stopping]() -> Jobs::Then {
    const auto request = std::make_shared<const ChatRequest>(responder->read_request());
    const ChatTarget target = request->is_side_request
                                  ? ChatTarget()
                                  : choose_session(call.who, request->sender, request->history);
    if (is_stopping && target.resembles.empty() &&
        (target.id.empty() || !call.who.storage.store->head(target.id))) {
      throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});  // Nothing was done.
    }
    if (request->is_side_request) {
      return then_ask_aside(call, *responder, request);
    }
    return [&call, responder, request, target] {
      run_chat_job(call, Lane::steering, target.id, [&call, responder, request, target] {
        const auto chat =
            std::make_shared<ChatExchange>(responder->submit_request(target, request->history));
        return [&call, responder, chat] { run_exchange(call, *responder, *chat); };
      });
    };
  });
}

}  // namespace perdure
