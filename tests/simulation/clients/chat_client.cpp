#include "clients/chat_client.hpp"

#include <algorithm>
#include <ranges>
#include <utility>

#include <fmt/format.h>

#include "referees/chronicle.hpp"
#include "support/text.hpp"

namespace perdure::sim {
namespace {

constexpr int most_requests = 25;

Json user_message(const std::string& text) {
  return Json::Object{{"role", "user"}, {"content", text}};
}

std::string session_in(const Response& response) {
  const auto found = std::ranges::find(response.headers, "X-Perdure-Session", &Header::name);
  return found == response.headers.end() ? "" : found->value;
}

// Null for a stream that ends with an error.
Json message_in_stream(std::string_view events) {
  constexpr std::string_view prefix = "data: ";
  Json message = Json::Object{{"role", "assistant"}, {"content", ""}};
  for (const auto part : std::views::split(events, '\n')) {
    const std::string_view line(part.begin(), part.end());
    if (line == "data: [DONE]") {
      return message;
    }
    const Json chunk =
        parse_json(line.substr(std::min(prefix.size(), line.size()))).value_or(Json());
    for (const Json& choice : chunk["choices"].items()) {
      const Json& delta = choice["delta"];
      message.set("content", message["content"].text() + delta["content"].text());
      if (!delta["tool_calls"].is_null()) {
        message.set("tool_calls", delta["tool_calls"]);
      }
    }
  }
  return {};
}

// Null for an error.
Json message_in(const Response& response) {
  if (response.status != 200) {
    return {};
  }
  return response.type == "text/event-stream"
             ? message_in_stream(response.body)
             : parse_stored_json(response.body)["choices"].items().at(0)["message"];
}

// It has failed, and no more than a person's resumption has come since. That can come at any
// instant, also between the server's last look and its response.
bool has_failed(const Referee& referee) {
  bool failed = false;
  for (const Entry& entry : referee.entries()) {
    const auto* stopped = std::get_if<Stopped>(&entry.event);
    failed = (failed && !std::holds_alternative<Exchanged>(entry.event)) ||
             (stopped != nullptr && stopped->status == Status::failed);
  }
  return failed || status_of(referee.stored()) == Status::failed;
}

}  // namespace

ChatClient::ChatClient(Cluster& cluster, std::string task, Identity identity, bool streams)
    : cluster_(&cluster),
      task_(std::move(task)),
      identity_(identity),
      streams_(streams),
      session_(identity == Identity::header ? replace_all(task_, " ", "-") : ""),
      messages_(1, user_message(task_)) {}

void ChatClient::try_again() {
  if (state_ == State::stalled) {
    state_ = State::asking;
  }
}

void ChatClient::say(const std::string& message) {
  if (state_ == State::answered && identity_ == Identity::header) {
    messages_.push_back(user_message(message));
    state_ = State::asking;
  }
}

void ChatClient::start_over() {
  if (state_ == State::gone || (session_.empty() && identity_ != Identity::key)) {
    return;
  }
  happened("chat client started over", task_);
  messages_.resize(1);
  flight_ = {};
  retries_ = 0;
  state_ = State::asking;
}

// If the first attempt of a request without a name is slower than its retry, it looks like a
// stranger's, and nothing can tell otherwise.
bool ChatClient::is_known_to_server() const {
  Referees& referees = cluster_->world.referees;
  return !session_.empty() || identity_ == Identity::key ||
         std::ranges::any_of(referees.roots(), [&](const std::string& id) {
           return task_of(referees.of(id)) == task_;
         });
}

void ChatClient::step(const Network& network) {
  if (state_ != State::asking) {
    return;
  }
  if (!flight_.is_under_way()) {
    send(network);
    return;
  }
  Network patient = network;
  if (!is_known_to_server()) {
    patient.times_out = Network().times_out;
  }
  if (const auto response = flight_.poll(patient)) {
    take(*response);
  } else if (!flight_.is_under_way()) {
    lose_attempt();
  }
}

void ChatClient::lose_attempt() {
  ++retries_;
  if (identity_ == Identity::none && session_.empty() && messages_.size() == 1) {
    state_ = State::gone;
  }
}

void ChatClient::send(const Network& network) {
  if (requests_ == most_requests) {
    state_ = State::gone;
    return;
  }
  const Json tool =
      Json::Object{{"type", "function"}, {"function", Json::Object{{"name", client_tool}}}};
  Json body = Json::Object{{"model", cluster_->agent_name()},
                           {"stream", streams_},
                           {"messages", messages_},
                           {"tools", Json::Array(1, tool)}};
  std::vector<Header> headers;
  if (!session_.empty()) {
    headers.push_back({"x-perdure-session", session_});
  }
  if (identity_ == Identity::key) {
    headers.push_back({"idempotency-key", fmt::format("{} {}", task_, messages_.size())});
  } else if (identity_ != Identity::none) {
    headers.push_back({"x-stainless-retry-count", std::to_string(retries_)});
  }
  if (identity_ == Identity::user) {
    body.set("user", "ann");
  }
  flight_.begin(cluster_->post(network.server(), "/v1/chat/completions", body, std::move(headers),
                               [this](const Response& sent) { judge(sent); }));
  if (flight_.is_under_way()) {
    ++requests_;
    count_one(retries_ > 0 && session_.empty() ? "chat retry without a session" : "chat request");
  }
}

void ChatClient::judge(const Response& sent) {
  Referees& referees = cluster_->world.referees;
  require(!is_retried(sent) || !referees.has_had_effect(task_),
          "1. after an effect, no response to a chat request invites a retry", sent.body);
  if (const std::string left = session_in(sent); is_retried(sent) && !left.empty()) {
    require(has_failed(referees.of(left)),
            "1. no response invites a retry while its session may go on", sent.body);
    if (identity_ == Identity::none) {
      referees.abandoned(left);
    }
  }
  require(sent.status != 400, "a chat client's proper request is not refused", sent.body);
  const Json message = message_in(sent);
  std::vector<Invocation> calls;
  for (const Json& call : message["tool_calls"].items()) {
    const std::string& id = call["id"].text();
    happened("call handed to a client", id);
    require(handed_out_.insert(id).second, "1. a call is handed out once", id);
    calls.push_back({session_in(sent), id, call["function"]["arguments"].text()});
  }
  referees.handed_out(calls);
}

void ChatClient::take(const Response& response) {
  if (is_retried(response)) {
    ++retries_;
    return;
  }
  const Json message = message_in(response);
  if (message.is_null()) {
    // As docs/guides/chat.md says, it names the session from now on.
    session_ = session_.empty() ? session_in(response) : session_;
    state_ = session_.empty() ? State::gone : State::stalled;
    return;
  }
  retries_ = 0;
  messages_.push_back(message);
  EffectReferee& effects = cluster_->world.referees.effects;
  for (const Json& call : message["tool_calls"].items()) {
    const std::string& id = call["id"].text();
    ++cluster_->world.acts[client_tool];
    effects.acted(id);
    effects.gave(id, "sent");
    messages_.emplace_back(
        Json::Object{{"role", "tool"}, {"tool_call_id", id}, {"content", "sent"}});
  }
  if (message["tool_calls"].items().empty()) {
    state_ = State::answered;
  }
}

}  // namespace perdure::sim
