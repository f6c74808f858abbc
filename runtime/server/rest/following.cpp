#include "runtime/server/rest/following.hpp"

#include <utility>

namespace perdure {

bool has_room(const ApiCall& call) {
  constexpr std::size_t most_backlog = std::size_t{1} << 20U;
  if (wall_clock() >= call.expires_at) {
    throw HttpError(401, "that token has expired");
  }
  return call.reply.backlog() < most_backlog;
}

Handle follow(ApiCall& call, const std::string& id, std::optional<Seq> after, OnUpdate on_update) {
  const auto tell = [&call, on_update = std::move(on_update)](const Update& next) {
    const auto* stop = std::get_if<update::Stop>(&next);
    if (stop == nullptr || !stop->cause) {
      call.answer([&] { on_update(next); });
      return;
    }
    try {
      std::rethrow_exception(stop->cause);
    } catch (const std::exception&) {
      const Json error = parse_stored_json(current_error_for(call.who).body)["error"];
      call.answer([&] { on_update(update::Stop{error["message"].text(), nullptr, stop->cause}); });
    }
  };
  return subscribe(call.backend.fleet, call.who, id, after, tell,
                   [&call] { return has_room(call); });
}

}  // namespace perdure
