#include "clients/chat_client.hpp"
#include "clients/rest_client.hpp"
#include "testing.hpp"
#include "world/agents.hpp"

namespace perdure::sim {
namespace {

// Two servers, whose model pays once and then answers.
class Servers : public Cluster {
 public:
  explicit Servers(const std::string& tool = "pay")
      : Cluster(parse_agent(scripted_model + scripted_tool("pay", "check = ['true']")).agent,
                {.on_lmdb = true}) {
    world.script.answer = [tool](const Session& session) {
      return session.turn == 0 ? Answer{{.calls = {call_of(tool)}}} : Answer{{.text = "Done."}};
    };
    add_node(true, 10);
    add_node(true, 10);
  }

  template <class Client>
  void run_until(Client& client, const std::function<bool()>& reached) {
    for (int moves = 0; !reached(); ++moves) {
      if (moves == 10'000) {
        FAIL("it never happens");
      }
      client.step(network);
      step_next();
    }
  }

  [[nodiscard]] const Session& session(std::size_t nth = 0) {
    return world.referees.of(world.referees.roots().at(nth)).stored();
  }

  Network network;
};

}  // namespace

TEST_CASE("a server dies as it pays: another finishes, and the client's retry starts nothing") {
  Servers servers;
  RestClient client(servers);
  servers.network.loses_response = [&] { return servers.nodes()[0].process != nullptr; };
  client.start("Pay invoice 17.");
  servers.run_until(client, [&] { return servers.world.acts["pay"] == 1; });

  servers.kill(servers.nodes()[0]);
  servers.run_until(
      client, [&] { return !client.is_busy() && status_of(servers.session()) == Status::done; });

  CHECK(servers.world.acts["pay"] == 1);
  CHECK(servers.world.referees.roots().size() == 1);
}

TEST_CASE("a server ends on a signal that comes while a request waits for a claim") {
  Servers servers;
  Cluster::Node& node = servers.nodes()[0];
  servers.world.script.job_latency = [] { return 100; };
  servers.step(node);  // It begins to claim.
  RestClient client(servers);
  client.start("Pay invoice 17.");
  client.step(servers.network);

  servers.signal(node);
  for (int moves = 0; node.process && moves < 1000; ++moves) {
    servers.step(node);
  }

  CHECK(node.process == nullptr);
}

TEST_CASE("a server that stops before a chat's first call does not invite a second session") {
  Servers servers;
  ChatClient client(servers, "Pay invoice 17", ChatClient::Identity::none, false);
  servers.world.script.latency = [] { return 100; };
  servers.run_until(client, [&] { return !servers.world.referees.roots().empty(); });

  servers.signal(servers.nodes()[0]);
  servers.run_until(
      client, [&] { return !client.is_busy() && status_of(servers.session()) == Status::done; });

  CHECK(servers.world.acts["pay"] == 1);
  CHECK(servers.world.referees.roots().size() == 1);
}

TEST_CASE("a chat client that starts over before it has sent its result is not asked again") {
  Servers servers(client_tool);
  ChatClient client(servers, "Send a gift", ChatClient::Identity::header, false);
  servers.run_until(client, [&] { return servers.world.acts[client_tool] == 1; });

  client.start_over();
  servers.run_until(client, [&] { return !client.is_busy(); });

  CHECK(servers.world.acts[client_tool] == 1);
  CHECK(servers.session().calls.in_doubt.size() == 1);
  CHECK(status_of(servers.session()) == Status::waiting);
}

TEST_CASE("a chat whose answer was lost is retried without a name, and does not pay again") {
  Servers servers;
  ChatClient client(servers, "Pay invoice 17", ChatClient::Identity::retry_header, false);
  servers.network.loses_response = [&] { return servers.world.referees.roots().size() == 1; };

  servers.run_until(client, [&] { return !client.is_busy(); });

  CHECK(servers.world.acts["pay"] == 1);
  CHECK(servers.session(1).calls.open.at(0).hold == Hold::other_branch);
}

}  // namespace perdure::sim
