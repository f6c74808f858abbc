#include "clients/rest_client.hpp"

#include <algorithm>
#include <utility>

#include "checkpoints/family.hpp"
#include "referees/chronicle.hpp"

namespace perdure::sim {
namespace {

constexpr const char* sessions_path = "/v1/sessions";

using Matches = std::function<bool(const Event&)>;

std::string path_of(const std::string& session) { return sessions_path + ("/" + session); }

// What a fork has inherited was done to its parent.
int count_own(const Referee& referee, const Matches& matches) {
  int count = 0;
  for (const Entry& entry : referee.entries()) {
    if (std::holds_alternative<Forked>(entry.event)) {
      count = 0;
    } else if (matches(entry.event)) {
      ++count;
    }
  }
  return count;
}

int count_roots(Referees& referees, const std::function<bool(const Referee&)>& matches) {
  return static_cast<int>(std::ranges::count_if(
      referees.roots(), [&](const std::string& id) { return matches(referees.of(id)); }));
}

std::string call_in(const Event& decision) {
  return std::visit(
      [](const auto& event) -> std::string {
        if constexpr (requires { event.call; }) {
          return event.call;
        }
        return {};
      },
      decision);
}

// The last part of its path, and its body.
std::pair<std::string, Json> request_for(const Event& decision) {
  const std::string call = "/calls/" + call_in(decision);
  if (const auto* denied = std::get_if<Denied>(&decision)) {
    return {call + "/deny", Json::Object{{"reason", denied->reason}}};
  }
  if (const auto* settled = std::get_if<Settled>(&decision)) {
    return {call + "/settle",
            Json::Object{{"happened", settled->happened}, {"result", settled->result}}};
  }
  if (const auto* cancelled = std::get_if<Cancelled>(&decision)) {
    return {"/cancel", cancelled->undo ? Json::Object{{"undo", true}} : Json::Object()};
  }
  return {call + "/approve", Json::Object()};
}

}  // namespace

void RestClient::ask(const std::string& path, Json body, std::string name, const Wish& wish) {
  Wish& known = wishes_.try_emplace(std::move(name), wish).first->second;
  ++known.asked;
  errands_.push_back({path, std::move(body), "key" + std::to_string(++keys_), &known});
}

// A workflow takes no message, so its sessions are told apart by a variable.
void RestClient::start(const std::string& task) {
  Json body =
      Json::Object{{"agent", cluster_->agent_name()}, {"variables", Json::Object{{"order", task}}}};
  if (cluster_->has_model()) {
    body.set("message", task);
  }
  const auto recorded = [&referees = cluster_->world.referees, task] {
    return count_roots(referees, [&](const Referee& referee) {
      return referee.stored().provenance.parent.empty() && task_of(referee) == task;
    });
  };
  ask(sessions_path, std::move(body), task, {recorded, [=] { return recorded() > 0; }});
}

void RestClient::send(const std::string& session, const std::string& message, bool by_resuming) {
  const Matches is_queued = [message](const Event& event) {
    const auto* queued = std::get_if<Queued>(&event);
    return queued != nullptr && queued->message.text == message;
  };
  const Matches is_added = [message](const Event& event) {
    const auto* added = std::get_if<MessageAdded>(&event);
    return added != nullptr && added->text == message;
  };
  const Referee& referee = cluster_->world.referees.of(session);
  const auto recorded = [=, &referee] {
    return std::max(count_own(referee, is_queued), count_own(referee, is_added));
  };
  const auto is_durable = [=, &referee] {
    return recorded() > 0 || std::ranges::any_of(referee.posts(), is_queued);
  };
  ask(path_of(session) + (by_resuming ? "/resume" : "/messages"),
      Json::Object{{"message", message}}, message, {recorded, is_durable});
}

void RestClient::decide(const std::string& session, const Event& decision) {
  const Matches matches = [decision](const Event& event) {
    return event.index() == decision.index() && call_in(event) == call_in(decision);
  };
  // A decision on a call reaches the subagent that made it. A cancellation reaches all of them.
  const auto sum = [&referees = cluster_->world.referees, session,
                    reaches_one = !call_in(decision).empty()](const auto& count) {
    int total = 0;
    for (const auto& [id, referee] : referees.all()) {
      if ((reaches_one ? root_of(id) : id) == session) {
        total += count(referee);
      }
    }
    return total;
  };
  const auto recorded = [=] {
    return sum([&](const Referee& referee) { return count_own(referee, matches); });
  };
  const auto is_durable = [=] {
    return sum([&](const Referee& referee) {
             return static_cast<int>(std::ranges::count_if(referee.posts(), matches));
           }) > 0;
  };
  const auto [end, body] = request_for(decision);
  ask(path_of(session) + end, body, session + end, {recorded, is_durable});
}

// Of those with one name and key, any may be the one that counts.
void RestClient::signal(const std::string& session, const Signalled& signal) {
  const Matches is_this = [signal](const Event& event) {
    const auto* sent = std::get_if<Signalled>(&event);
    return sent != nullptr && sent->value == signal.value;
  };
  const Matches is_keyed = [signal](const Event& event) {
    const auto* sent = std::get_if<Signalled>(&event);
    return sent != nullptr && sent->name == signal.name && !signal.id.empty();
  };
  const Referee& referee = cluster_->world.referees.of(session);
  const auto is_durable = [=, &referee] {
    return std::ranges::any_of(referee.posts(), is_this) ||
           std::ranges::any_of(referee.posts(), is_keyed) ||
           std::ranges::any_of(referee.entries(), is_keyed, &Entry::event);
  };
  Json body = Json::Object{{"name", signal.name}, {"value", parse_stored_json(signal.value)}};
  if (!signal.id.empty()) {
    body.set("key", signal.id);
  }
  ask(path_of(session) + "/signals", std::move(body), "signal " + signal.value,
      {[=, &referee] { return count_own(referee, is_this); }, is_durable});
}

// A worker resumes sessions too, so nothing is counted.
void RestClient::resume(const std::string& session) {
  ask(path_of(session) + "/resume", Json::Object(), session + "/resume",
      {[] { return 0; }, [] { return true; }});
}

void RestClient::fork(const std::string& session, int turn) {
  const auto recorded = [&referees = cluster_->world.referees, session] {
    return count_roots(referees, [&](const Referee& referee) {
      return referee.stored().provenance.parent == session;
    });
  };
  ask(path_of(session) + "/fork", Json::Object{{"turn", turn}}, session + "/fork",
      {recorded, [=] { return recorded() > 0; }});
}

void RestClient::step(const Network& network) {
  for (auto errand = errands_.begin(); errand != errands_.end();) {
    errand = advance(*errand, network) ? errands_.erase(errand) : std::next(errand);
  }
}

void RestClient::Errand::judge(const Response& sent) {
  if (sent.status < 300) {
    require(wish->is_durable(), "2. a request is durable before it is acknowledged", path);
    was_acknowledged = true;
  } else if (!is_retried(sent)) {
    // A decision may be taken into the inbox, and then come too late to be carried out.
    require(!was_acknowledged || wish->recorded() == 0,
            "the retry of a request that was carried out is not refused", sent.body);
    require(path != sessions_path, "a proper start is not refused", sent.body);
  }
}

// Returns whether it is over.
bool RestClient::advance(Errand& errand, const Network& network) {
  if (errand.flight.is_under_way()) {
    const std::optional<Response> response = errand.flight.poll(network);
    return response && !is_retried(*response);
  }
  const bool is_needless = errand.was_acknowledged;
  errand.flight.begin(cluster_->post(network.server(), errand.path, errand.body,
                                     {{"idempotency-key", errand.key}},
                                     [&errand](const Response& sent) { errand.judge(sent); }));
  if (errand.flight.is_under_way() && is_needless) {
    count_one("retry of a request that was carried out");
  }
  return false;
}

void RestClient::check_nothing_was_done_twice() const {
  for (const auto& [name, wish] : wishes_) {
    require(wish.recorded() <= wish.asked, "1. a request that is retried is taken once", name);
  }
}

}  // namespace perdure::sim
