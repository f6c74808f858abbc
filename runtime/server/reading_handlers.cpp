// The operations that change nothing.

#include <algorithm>

#include <fmt/core.h>

#include "runtime/operations/explaining.hpp"
#include "runtime/operations/forking.hpp"
#include "runtime/operations/session_report.hpp"
#include "runtime/operations/timeline.hpp"
#include "runtime/server/api.hpp"
#include "runtime/server/assets.hpp"

namespace perdure {
namespace {

constexpr std::size_t page_bytes = std::size_t{1} << 20U;

Log log_of(const ApiCall& call) { return find_session(call.backend.place, call.id); }

int number(const ApiCall& call, std::string_view name) {
  return whole_number(call.parameters[name]).value_or(0);
}

// `next` is the `after` of the next page, and null on the last.
void send_page(const ApiCall& call, const Json& items, const Json& next) {
  send_json(call.reply, Json::Object{{"data", items}, {"next", next}});
}

void send_asset(const ApiCall& call, const std::string& name) {
  static const std::map<std::string, std::string> types = {{"html", "text/html; charset=utf-8"},
                                                           {"js", "text/javascript; charset=utf-8"},
                                                           {"css", "text/css; charset=utf-8"},
                                                           {"svg", "image/svg+xml"},
                                                           {"json", "application/json"}};
  const std::optional<std::string_view> content = find_asset(name);
  if (!content) {
    throw HttpError(404, "there is no such file");
  }
  call.reply.send(
      {200,
       std::string(*content),
       types.at(name.substr(name.rfind('.') + 1)),
       {{"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
        {"Referrer-Policy", "no-referrer"}}});
}

void inspector(ApiCall& call) { send_asset(call, "index.html"); }
void asset(ApiCall& call) { send_asset(call, call.parameters["file"].text()); }
void describe_api(ApiCall& call) { send_asset(call, "openapi.json"); }
void health(ApiCall& call) { send_json(call.reply, Json::Object{{"status", "ok"}}); }

void metrics(ApiCall& call) {
  call.reply.send({200, call.backend.metrics.text(call.backend.fleet.running()),
                   "text/plain; version=0.0.4; charset=utf-8"});
}

void list_agents(ApiCall& call) {
  Json::Array agents;
  for (const ServedAgent& agent : call.backend.fleet.agents()) {
    agents.emplace_back(Json::Object{{"name", agent.name}});
  }
  send_page(call, agents, Json());
}

void list(ApiCall& call) {
  const std::size_t limit = number(call, "limit");
  const Json sessions = list_sessions(call.backend.place, {call.parameters["after"].text(), limit});
  send_page(call, sessions,
            sessions.items().size() < limit ? Json() : sessions.items().back()["cursor"]);
}

void show(ApiCall& call) {
  send_json(call.reply, show_session(log_of(call), whole_number(call.parameters["turn"])));
}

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
      for (const Json& entry : read_events(find_session(backend_->place, id_), sent_, SIZE_MAX)) {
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

void checkpoints(ApiCall& call) {
  Log log = log_of(call);
  const Seq last = log.head.seq;
  const Seq after = number(call, "after");
  log.head.seq = std::min(last, after + number(call, "limit"));
  Json::Array page = list_checkpoints(log).items();
  std::erase_if(
      page, [&](const Json& item) { return std::cmp_less_equal(*item["seq"].integer(), after); });
  send_page(call, page, log.head.seq < last ? Json(log.head.seq) : Json());
}

void turns(ApiCall& call) {
  const Json rows = list_turns(log_of(call), number(call, "after"), number(call, "limit"));
  const bool is_full =
      std::ssize(rows.items()) == number(call, "limit") && !rows.items().back()["open"].is_true();
  send_page(call, rows, is_full ? rows.items().back()["turn"] : Json());
}

void explain(ApiCall& call) {
  send_json(call.reply,
            explain_request(log_of(call), whole_number(call.parameters["turn"])).account);
}

void request(ApiCall& call) {
  call.reply.send(
      {200, explain_request(log_of(call), whole_number(call.parameters["turn"])).request});
}

void diff(ApiCall& call) {
  send_json(call.reply, diff_turns(log_of(call), number(call, "from"), number(call, "to")));
}

void file(ApiCall& call) {
  send_json(call.reply,
            file_at_turn(log_of(call), number(call, "turn"), call.parameters["path"].text()));
}

}  // namespace

ApiHandlers reading_handlers() {
  return {{"getInspector", inspector},
          {"getAsset", asset},
          {"getOpenApi", describe_api},
          {"getHealth", health},
          {"getMetrics", metrics},
          {"listAgents", list_agents},
          {"listSessions", list},
          {"getSession", show},
          {"listEvents", events},
          {"listCheckpoints", checkpoints},
          {"listTurns", turns},
          {"explainRequest", explain},
          {"getRequest", request},
          {"diffTurns", diff},
          {"getFile", file}};
}

}  // namespace perdure
