#include <future>
#include <utility>

#include <fmt/format.h>

#include "runtime/server/streams/streams.hpp"
#include "runtime/service/types/access.hpp"
#include "runtime/service/views/timeline.hpp"

namespace perdure {
namespace {

// It reads from the store only when all before has left, so a slow client costs no memory, and the
// events of a session that another process runs arrive too.
class EventStream {
 public:
  EventStream(ApiCall& call, LogRequest from) : call_(&call), next_(std::move(from)) {
    next_.limit = SIZE_MAX;
    call.reply.open_stream({}, [this] { feed(); });
    watching_ = call.backend.fleet.watch(
        next_.session, {.on_entry = [this](const Session& session, const Entry&) { note(session); },
                        .on_text = [this](std::string_view text) { pass_on(text); }});
  }

 private:
  struct Piece {
    std::string text;
    Seq last = 0;
  };

  // A stream can outlive its session, whose id another user's may then take.
  static Piece read(const Requester& who, const LogRequest& request) {
    Piece piece{.last = request.after};
    for (const EntryView& entry : list_events(who, request).data) {
      piece.text += fmt::format("id: {}\ndata: {}\n\n", entry.seq, serialize(to_json(entry)));
      piece.last = entry.seq;
    }
    if (!piece.text.empty() && is_anothers(who, request.session)) {
      throw unknown_session(request.session);
    }
    return piece;
  }

  void note(const Session& session) {
    is_reachable_ = call_->who.user.empty() || call_->who.user == session.work.user;
    feed_after(0);
  }

  void feed_after(Milliseconds delay) {
    timer_ = call_->backend.host.loop.after(delay, [this] { feed(); });
  }

  void feed() {
    constexpr Milliseconds poll_interval = 250;
    feed_after(poll_interval);
    may_lag_ = reading_ != nullptr;
    if (!reading_ && call_->reply.backlog() == 0) {
      reading_ = call_->backend.host.pool.run(
          [who = Requester{.storage = call_->who.storage, .user = call_->who.user},
           request = next_] { return read(who, request); },
          [this](std::future<Piece> piece) { call_->answer([&] { send(piece.get()); }); });
    }
  }

  void send(const Piece& piece) {
    reading_.reset();
    if (wall_clock() >= call_->expires_at) {
      throw HttpError(401, "that token has expired");
    }
    next_.after = piece.last;
    if (!piece.text.empty()) {
      call_->reply.write(piece.text);
    } else if (may_lag_) {
      feed_after(0);
    }
  }

  void pass_on(std::string_view text) {
    if (!text.empty() && is_reachable_ && call_->reply.backlog() < most_stream_backlog) {
      call_->reply.write(server_event("text", Json::Object{{"text", text}}));
    }
  }

  ApiCall* call_;
  LogRequest next_;
  bool may_lag_ = false;  // An entry may have come since the reading began.
  bool is_reachable_ = true;
  Handle watching_;
  Handle timer_;
  Handle reading_;
};

}  // namespace

Route event_route() {
  Operation events = operation(list_events);
  events.responses.push_back(gives_events());
  const Json last_seen = events.request["properties"]["after"];
  events.handle = [send_page = events.handle](ApiCall& call) {
    if (const Json seen = call.fields["Last-Event-ID"]; seen.is_number()) {
      call.fields.set("after", seen);
    }
    if (!header_value(call.request, "accept").starts_with("text/event-stream")) {
      send_page(call);
      return;
    }
    call.backend.jobs.run(call, Lane::quick, [&call] {
      const auto from = from_json<LogRequest>(call.fields);
      require_session(call.who.storage, from.session);
      return [&call, from] {
        call.answer([&] { call.reply.keep(std::make_shared<EventStream>(call, from)); });
      };
    });
  };
  Route route{"GET", "/v1/sessions/{id}/events", "listEvents",
              "Read the log, or follow it with Accept: text/event-stream", std::move(events)};
  route.traits.audience = Audience::users;
  route.traits.headers.push_back({"Last-Event-ID", last_seen});
  route.traits.headers[0].value.set("description", "The seq of the last event received.");
  return route;
}

}  // namespace perdure
