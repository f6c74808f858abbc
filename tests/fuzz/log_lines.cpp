#include "log_lines.hpp"

namespace perdure {

Json as_next_entry(const Session& session, const Json& event) {
  const auto given = [&](std::string_view key, const Json& otherwise) {
    return Json::Member{std::string(key), event[key].is_null() ? otherwise : event[key]};
  };
  const std::string& type = event["type"].text();
  const bool opens_turn = type == ModelAsked::type || type == ModelReplied::type;
  return Json::Object{given("seq", session.seq + 1),
                      given("turn", session.turn + (opens_turn ? 1 : 0)),
                      given("time", session.updated),
                      {"event", event}};
}

}  // namespace perdure
