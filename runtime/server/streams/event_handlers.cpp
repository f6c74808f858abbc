// A session's log, in pages or as a stream that follows it.

#include <fmt/core.h>

#include "runtime/server/rest/api.hpp"

namespace perdure {
namespace {

constexpr std::size_t page_bytes = std::size_t{1} << 20U;

// The events after `after`, until there are `count` or a page's bytes.
Json::Array read_events(const Log& log, Seq after, std::size_t count) {
  Json::Array events;
  std::size_t bytes = 0;
  scan(log, {after + 1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    events.push_back(encode(entry));
    bytes += serialize(events.back()).size();
    return events.size() < count && bytes < page_bytes;
  });
  return events;
}

// It reads from the store only when all before has left, so a slow client costs no memory, and the
// events of a session that another process runs arrive too.
class EventFeed {
 public:
  EventFeed(const ApiCall& call, Seq after)
      : backend_(&call.backend), reply_(&call.reply), id_(call.id), sent_(after) {
    reply_->open_stream({}, [this] { feed(); });
    watching_ = backend_->fleet.watch(
        id_, {.on_entry = [this](const Session&, const Entry&) { feed_after(0); },
              .on_text = [this](std::string_view text) { pass_on(text); }});
  }

 private:
  void feed_after(Milliseconds delay) {
    timer_ = backend_->host.loop.after(delay, [this] { feed(); });
  }

  void feed() {
    constexpr Milliseconds poll_interval = 250;
    feed_after(poll_interval);
    answer_errors(*reply_, [&] {
      if (reply_->backlog() > 0) {
        return;
      }
      for (const Json& entry : read_events(find_session(backend_->storage, id_), sent_, SIZE_MAX)) {
        reply_->write(fmt::format("id: {}\ndata: {}\n\n", ++sent_, serialize(entry)));
      }
    });
  }

  void pass_on(std::string_view text) {
    if (!text.empty() && reply_->backlog() < page_bytes) {
      reply_->write(server_event("text", Json::Object{{"text", text}}));
    }
  }

  Backend* backend_;
  Reply* reply_;
  std::string id_;
  Seq sent_;
  Handle watching_;
  Handle timer_;
};

void events(ApiCall& call) {
  const Seq after = whole_number(call.parameters["Last-Event-ID"]).value_or(number(call, "after"));
  if (header_value(call.request, "accept").starts_with("text/event-stream")) {
    call.reply.keep(std::make_shared<EventFeed>(call, after));
    return;
  }
  const Log log = log_of(call);
  const Json::Array page = read_events(log, after, number(call, "limit"));
  send_page(call, page, after + page.size() < log.head.seq ? Json(after + page.size()) : Json());
}

}  // namespace

ApiHandlers event_handlers() { return {{"listEvents", events}}; }

}  // namespace perdure
