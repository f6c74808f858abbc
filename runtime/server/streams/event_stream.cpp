#include <utility>

#include <fmt/format.h>

#include "runtime/server/rest/following.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/service/views/timeline.hpp"

namespace perdure {
namespace {

void stream_events(ApiCall& call, const LogRequest& from) {
  Reply& reply = call.reply;
  LogListener listener;
  listener.render = [](const Entry& entry) {
    const EntryView view{entry.seq, entry.turn, entry.time, encode(entry.event).members()};
    return fmt::format("id: {}\ndata: {}\n\n", entry.seq, serialize(to_json(view)));
  };
  listener.on_entry = [&reply](const Session&, const Entry&, const std::string& rendered) {
    reply.write(rendered);
  };
  listener.on_text = [&reply](Seq, std::string_view text) {
    reply.write(server_event("text", Json::Object{{"text", text}}));
  };
  listener.on_retry = [&reply] { reply.write(server_event("reset", Json::Object{{"text", ""}})); };
  listener.has_room = [&call] { return has_room(call); };
  listener.on_failure = [&call](const std::exception_ptr& cause) {
    call.answer([&] { std::rethrow_exception(cause); });
  };
  reply.open_stream({}, [] {});
  reply.keep(
      follow_log(call.backend.fleet, call.who, from.session, from.after, std::move(listener)));
}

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
      return [&call, from] { call.answer([&] { stream_events(call, from); }); };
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
