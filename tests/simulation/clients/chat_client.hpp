#pragma once

// An application that talks to the chat endpoint, and has a tool of its own and a loop to run it.
// It retries as OpenAI's libraries do. It also holds the servers to two rules: a call is handed out
// once, and after an effect no response invites a retry.

#include <set>
#include <string>

#include "clients/network.hpp"

namespace perdure::sim {

class ChatClient {
 public:
  // How the server can tell that two requests are this client's.
  enum class Identity {
    header,        // X-Perdure-Session. Only such a client sends more than one message.
    key,           // Idempotency-Key.
    user,          // A user, and the header that marks a retry.
    retry_header,  // That header alone.
    none,          // It retries by status alone, and gives up when a response is lost.
  };

  // `task` must differ from that of any other client.
  ChatClient(Cluster& cluster, std::string task, Identity identity, bool streams);

  void step(const Network& network);
  [[nodiscard]] bool is_busy() const { return state_ == State::asking; }

  // After a response that asked for a person, or an answer.
  void try_again();
  void say(const std::string& message);

  // It forgets all but its task, as when its program is run again. Results that it has not sent
  // are lost. It does nothing if the server could not know it from a stranger.
  void start_over();

 private:
  enum class State { asking, stalled, answered, gone };

  void send(const Network& network);
  void judge(const Response& sent);
  void take(const Response& response);
  void lose_attempt();
  [[nodiscard]] bool is_known_to_server() const;

  Cluster* cluster_;
  std::string task_;
  Identity identity_;
  bool streams_;
  State state_ = State::asking;
  std::string session_;  // For the header.
  Json::Array messages_;
  Flight flight_;
  int retries_ = 0;   // Of the present request.
  int requests_ = 0;  // In all.
  std::set<std::string> handed_out_;
};

}  // namespace perdure::sim
