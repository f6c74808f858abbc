// The operations that report on agents and sessions, and change nothing.

#include "runtime/server/rest/api.hpp"
#include "runtime/service/views/explaining.hpp"
#include "runtime/service/views/session_list.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/service/views/timeline.hpp"
#include "runtime/service/views/turn_diff.hpp"

namespace perdure {
namespace {

void list_agents(ApiCall& call) {
  Json::Array agents;
  for (const ServedAgent& agent : call.backend.fleet.agents().all()) {
    agents.emplace_back(Json::Object{{"name", agent.name}});
  }
  send_page(call, agents, Json());
}

void list(ApiCall& call) {
  send_listed(call, [&](const Page& page) { return list_sessions(call.backend.storage, page); });
}

void show(ApiCall& call) {
  send_json(call.reply, show_session(log_of(call), whole_number(call.parameters["turn"])));
}

void checkpoints(ApiCall& call) {
  const Log log = log_of(call);
  const Seq after = number(call, "after");
  const Span page{after + 1, after + number(call, "limit")};
  send_page(call, list_checkpoints(log, page), page.last < log.head.seq ? Json(page.last) : Json());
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
  return {{"listAgents", list_agents},      {"listSessions", list}, {"getSession", show},
          {"listCheckpoints", checkpoints}, {"listTurns", turns},   {"explainRequest", explain},
          {"getRequest", request},          {"diffTurns", diff},    {"getFile", file}};
}

}  // namespace perdure
