// Begins many sessions as `perdure run --detach` begins one, but in one process and few commits.

#include <deque>
#include <exception>
#include <iostream>
#include <string>
#include <vector>

#include "runtime/sessions/starting.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

constexpr std::size_t sessions_a_commit = 250;

void fill(const std::string& store, const std::string& agent_file, std::size_t count) {
  const OpenStore storage = open_store(store, Intent::create);
  for (std::size_t begun = 0; begun < count;) {
    std::deque<Journal> journals;
    std::vector<Journal*> group;
    while (begun < count && group.size() < sessions_a_commit) {
      Input input;
      input.id = random_name(8);
      input.agent_file = agent_file;
      input.message = "Review change " + std::to_string(++begun) + ".";
      group.push_back(&journals.emplace_back(begin_session(storage, std::move(input))));
    }
    Journal::commit_all(group);
  }
}

}  // namespace
}  // namespace perdure

int main(int count, char** arguments) {
  if (count != 4) {
    std::cerr << "usage: bench_fill STORE AGENT.toml SESSIONS\n";
    return 2;
  }
  try {
    perdure::fill(arguments[1], arguments[2], std::stoul(arguments[3]));
  } catch (const std::exception& error) {
    std::cerr << "bench_fill: " << error.what() << '\n';
    return 1;
  }
}
