// Plays scripts through the public library: the agent file's model, and functions as tools.

#include <stdexcept>
#include <string>
#include <vector>

#include <perdure/perdure.hpp>

#include "player.hpp"

namespace perdure::bench {
namespace {

// In the order of their calls, since Perdure gives calls ids of its own.
std::vector<const std::string*> results_of(const Json& script) {
  std::vector<const std::string*> results;
  for (const Json& exchange : script["exchanges"].items()) {
    for (const Json& reply : exchange["replies"].items()) {
      for (const Json& call : reply["calls"].items()) {
        results.push_back(&call["result"].text());
      }
    }
  }
  return results;
}

std::size_t play_script(api::Store& store, const std::string& work, const Json& script) {
  const std::string& id = script["name"].text();
  const std::vector<const std::string*> results = results_of(script);
  std::size_t calls = 0;
  api::Agent agent{.file = work + "/" + id + ".toml"};
  for (const Json& tool : script["tools"].items()) {
    api::Tool& function = agent.tools.emplace_back();
    function.name = tool["name"].text();
    function.description = tool["description"].text();
    function.parameters = serialize(tool["parameters"]);
    if (tool["effect"].text() == "none") {
      function.effect = api::Effect::none;
    }
    function.run = [&](const api::Call&) { return *results.at(calls++); };
  }
  const Json::Array& exchanges = script["exchanges"].items();
  for (const Json& exchange : exchanges) {
    const std::string& message = exchange["message"].text();
    const api::Session session = &exchange == &exchanges.front() ? store.run(agent, id, message)
                                                                 : store.resume(agent, id, message);
    if (session.status != api::Status::done) {
      throw std::runtime_error(id + " stopped: " + session.reason);
    }
  }
  return calls;
}

void play(const std::string& work, const Json& scripts, const std::string& folder) {
  api::Store store(folder);
  report_timed([&] {
    std::size_t calls = 0;
    for (const Json& script : scripts.items()) {
      calls += play_script(store, work, script);
    }
    return calls;
  });
}

}  // namespace
}  // namespace perdure::bench

int main(int count, char** arguments) {
  return perdure::bench::player_main({arguments, arguments + count}, perdure::bench::play);
}
