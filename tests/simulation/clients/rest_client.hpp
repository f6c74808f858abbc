#pragma once

// A program that uses the REST API. It sends each request with an Idempotency-Key, again and again
// and to any server, until it hears a final answer. It also holds the servers to two rules: what
// they acknowledge is durable, and what was asked for once is done at most once.

#include <functional>
#include <list>
#include <map>
#include <string>

#include "clients/network.hpp"

namespace perdure::sim {

class RestClient {
 public:
  explicit RestClient(Cluster& cluster) : cluster_(&cluster) {}

  // Each of these only queues its request. A task or a message must differ from all others.
  void start(const std::string& task);
  void send(const std::string& session, const std::string& message, bool by_resuming = false);
  void decide(const std::string& session, const Event& decision);
  void signal(const std::string& session, const Signalled& signal);  // With `id` as its key.
  void resume(const std::string& session);
  void fork(const std::string& session, int turn);

  // Sends the requests that are not under way, and looks at the others.
  void step(const Network& network);
  [[nodiscard]] bool is_busy() const { return !errands_.empty(); }

  void check_nothing_was_done_twice() const;

 private:
  // All requests for one thing. The stores say how often it was done.
  struct Wish {
    std::function<int()> recorded;  // In a log.
    std::function<bool()> is_durable;
    int asked = 0;
  };

  struct Errand {
    std::string path;
    Json body;
    std::string key;
    const Wish* wish = nullptr;
    Flight flight;
    bool was_acknowledged = false;  // Though the client may not have heard.

    void judge(const Response& sent);
  };

  void ask(const std::string& path, Json body, std::string name, const Wish& wish);
  [[nodiscard]] bool advance(Errand& errand, const Network& network);

  Cluster* cluster_;
  std::list<Errand> errands_;
  std::map<std::string, Wish> wishes_;
  int keys_ = 0;
};

}  // namespace perdure::sim
