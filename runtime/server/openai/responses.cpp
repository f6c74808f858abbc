#include "runtime/server/openai/responses.hpp"

#include <memory>
#include <optional>
#include <utility>

#include "runtime/server/openai/completion_response.hpp"
#include "runtime/server/openai/response_events.hpp"
#include "runtime/server/openai/responses_request.hpp"
#include "runtime/server/openai/submission.hpp"
#include "runtime/server/rest/following.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// The OpenAI libraries that send this header have 53 bits or more for a sequence number. That for
// .NET sends none, and fails on a number that does not fit in 32.
bool takes_long_numbers(const ApiCall& call) {
  return !header_value(call.request, "x-stainless-lang").empty();
}

// Sends one round, whole or as a stream. All that stands is read from the log. The session's
// updates say when to read again, and bring the reply that is being written.
class RoundSender final : public ChatResponder, public std::enable_shared_from_this<RoundSender> {
 public:
  RoundSender(ApiCall& call, bool is_rereading)
      : call_(&call),
        is_rereading_(is_rereading),
        streams_(call.fields["stream"].is_true()),
        waits_(streams_ || (!is_rereading && !call.fields["background"].is_true())),
        events_(is_rereading ? call.fields["starting_after"].integer().value_or(-1) : -1,
                is_rereading && call.fields["starting_after"].is_null(), takes_long_numbers(call)) {
  }

  ChatRequest read_request() override { return read_responses_request(*call_); }

  ChatExchange submit_request(const ChatTarget& target, const ChatHistory& history) override {
    return with_current_round(call_->who, submit(call_->who, target, history));
  }

  void prepare(const ChatExchange& chat) override {
    id_ = chat.accepted.id;
    start_ = chat.seq;
  }

  void respond(bool is_answered) override {
    if (streams_ || !waits_ || is_answered) {
      read_again();
    } else {
      following_ = call_->backend.fleet.await_rest(
          id_, [this](const std::string& failure) { take(update::Stop{failure}); });
    }
  }

  // Its id is like any other, and names no session.
  void respond_aside(const ChatRequest& request, const ChatOutcome& outcome) override {
    Round round;
    round.start = {"none", 1, random_name(16)};
    round.began_at = round.ended_at = wall_clock();
    round.exchange = request.history.exchange;
    round.agent = request.history.settings.agent;
    round.state = Round::State::finished;
    round.outcome = outcome;
    send(std::move(round));
  }

 private:
  void take(const auto&) {}

  // It is shown once the log is known to hold no later reply.
  void take(const update::ReplyStart& start) {
    draft_.clear();
    draft_at_ = start.seq;
    if (round_.read_to < draft_at_) {
      read_again();
    }
  }

  void take(const update::Text& text) {
    draft_ += text.text;
    send_draft();
  }

  void take(const update::TextReset& reset) {
    draft_ = reset.text;
    send_draft();
  }

  void take(const update::ReplyEnd&) { read_again(); }

  void take(const update::Stop& stop) {
    rest_ = stop.failure;
    read_again();
  }

  void read_again() {
    if (std::exchange(is_reading_, true)) {
      is_stale_ = true;
      return;
    }
    run_chat_job(*call_, Lane::quick, "",
                 [self = shared_from_this(), round = round_, rest = rest_] {
                   return self->read(round, rest);
                 });
  }

  // On the pool. `rest` is set if the session has come to rest.
  Jobs::Then read(Round round, const std::optional<std::string>& rest) {
    const Requester& who = call_->who;
    const Log log = find_session(who.storage, id_);
    if (round.read_to == 0) {
      round = read_round(log, start_);
    } else {
      read_on(log, round);
    }
    // A client that waits for a whole response looks for a failure in its status.
    const bool is_failure =
        round.state == Round::State::failed || round.state == Round::State::cancelled;
    if ((round.state == Round::State::open && rest) || (is_failure && waits_ && !streams_)) {
      return [call = call_, response = unanswered_response(who, id_, rest.value_or(""))] {
        call->answer([&] { send_chat_error(call->reply, response); });
      };
    }
    return [self = shared_from_this(), round] {
      self->call_->answer([&] {
        round.outcome.kind == ChatOutcome::Kind::calls ? self->hand_out(round) : self->send(round);
      });
    };
  }

  void hand_out(const Round& round) {
    run_chat_job(*call_, Lane::steering, id_, [self = shared_from_this(), round] {
      const Requester& who = self->call_->who;
      who.progress(0, 0);  // Throws if the client has left, which must not be given calls.
      hand_out_calls(who, round, self->is_rereading_);
      return [self, round] { self->call_->answer([&] { self->send(round); }); };
    });
  }

  void send(Round round) {
    round_ = std::move(round);
    Reply& reply = call_->reply;
    if (!streams_) {
      reply.send({200, serialize(response_object(call_->who, round_)), "application/json",
                  session_headers(id_)});
      return;
    }
    if (!std::exchange(is_open_, true)) {
      reply.open_stream(session_headers(id_), [] {});
    }
    reply.write(events_.of_round(call_->who, round_));
    if (round_.state != Round::State::open) {
      following_.reset();
      reply.end_stream();
      return;
    }
    send_draft();
    if (!following_) {
      following_ = follow(*call_, id_, round_.read_to, [this](const Update& update) {
        call_->answer([&] { std::visit([this](const auto& held) { take(held); }, update); });
      });
    }
    is_reading_ = false;
    if (std::exchange(is_stale_, false)) {
      read_again();
    }
  }

  void send_draft() {
    if (round_.is_live && round_.last_calls < draft_at_ && draft_at_ <= round_.read_to) {
      call_->reply.write(events_.of_draft(round_, draft_));
    }
  }

  ApiCall* call_;
  bool is_rereading_;
  bool streams_;
  bool waits_;  // For the round to end.
  ResponseEvents events_;
  std::string id_;
  Seq start_ = 0;
  Round round_;  // As it was last sent.
  std::string draft_;
  Seq draft_at_ = 0;
  std::optional<std::string> rest_;  // Empty, or why the session's run has ended here.
  bool is_open_ = false;
  bool is_reading_ = false;
  bool is_stale_ = false;  // Something has happened since that reading began.
  Handle following_;
};

// An operator reaches every user's.
Bookmark reachable_response(const ApiCall& call) {
  Bookmark bookmark = bookmark_of_response(call.fields["response"].text());
  if (!open_bookmark(*call.who.storage.store, bookmark, unless_empty(call.who.user))) {
    throw unknown_bookmark(bookmark.session);
  }
  return bookmark;
}

void send_again(ApiCall& call, const Bookmark& bookmark) {
  const auto sender = std::make_shared<RoundSender>(call, true);
  call.reply.keep(sender);
  sender->prepare({{bookmark.session}, bookmark.seq});
  sender->respond(true);
}

}  // namespace

void create_response(ApiCall& call) {
  answer_with(call, std::make_shared<RoundSender>(call, false));
}

void retrieve_response(ApiCall& call) {
  run_chat_job(call, Lane::quick, "", [&call] {
    return [&call, bookmark = reachable_response(call)] {
      call.answer([&] { send_again(call, bookmark); });
    };
  });
}

// One that has ended stays as it is, whatever its session is doing by now.
void cancel_response(ApiCall& call) {
  run_chat_job(call, Lane::quick, "", [&call]() -> Jobs::Then {
    const Bookmark bookmark = reachable_response(call);
    const Log log = find_session(call.who.storage, bookmark.session);
    if (read_round(log, bookmark.seq).state != Round::State::open) {
      return [&call, bookmark] { call.answer([&] { send_again(call, bookmark); }); };
    }
    record_decision(call.who, CancelRequest{bookmark.session});
    return [&call, bookmark] {
      Fleet& fleet = call.backend.fleet;
      fleet.wake(bookmark.session);
      call.answer([&] {
        call.reply.keep(fleet.await_rest(bookmark.session, [&call, bookmark](const std::string&) {
          call.answer([&] { send_again(call, bookmark); });
        }));
      });
    };
  });
}

}  // namespace perdure
