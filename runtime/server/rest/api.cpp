#include "runtime/server/rest/api.hpp"

#include <fmt/core.h>

#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {

int number(const ApiCall& call, std::string_view name) {
  return whole_number(call.parameters[name]).value();
}

Log log_of(const ApiCall& call) { return find_session(call.backend.storage, call.id); }

void require_known(const OpenStore& storage, const std::string& id) {
  if (id.empty() || !storage.store->head(id)) {
    throw HttpError(404, fmt::format("there is no session '{}'", id));
  }
}

const ServedAgent& served_agent(const ApiCall& call, const std::string& name) {
  const ServedAgents& agents = call.backend.fleet.agents();
  if (const ServedAgent* agent = agents.named(name)) {
    return *agent;
  }
  throw HttpError(404, fmt::format("no agent named '{}' is served; these are: {}", brief(name, 100),
                                   join(agents.names(), ", ")));
}

std::string new_session_id(const ApiCall& call) {
  return call.key.empty() ? random_name(12) : call.key.substr(0, 20);
}

void send_page(const ApiCall& call, const Json& items, const Json& next) {
  send_json(call.reply, Json::Object{{"data", items}, {"next", next}});
}

void send_listed(const ApiCall& call, const std::function<Json(const Page&)>& list) {
  const std::size_t limit = number(call, "limit");
  const Json items = list({call.parameters["after"].text(), limit});
  send_page(call, items, items.items().size() < limit ? Json() : items.items().back()["cursor"]);
}

}  // namespace perdure
