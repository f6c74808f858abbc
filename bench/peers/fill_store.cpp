// Begins many sessions as `perdure run --detach` begins one, but in one process and few commits.
// With "stopped", they are also spread over users, words and statuses, for `list` to tell apart.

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

// The user, the status and the kind of change are independent of each other. The first sessions
// alone have the word "oldest", however many follow.
void vary(Input& input, std::size_t number) {
  input.message += std::string(number / 100 % 2 == 0 ? " It is a fix." : " It is a test.") +
                   (number <= 200 ? " It is among the oldest." : "");
  input.variables = {{"user", "\"user" + std::to_string(number % 10) + '"'}};
}

void stop(Journal& journal, std::size_t number) {
  journal.record(number / 10 % 10 == 0 ? Event(Stopped{Status::failed}) : Event(Cancelled{}),
                 wall_clock());
}

void fill(const std::string& store, const std::string& agent_file, std::size_t count,
          bool stopped) {
  const OpenStore storage = open_store(store, Intent::create);
  for (std::size_t begun = 0; begun < count;) {
    std::deque<Journal> journals;
    std::vector<Journal*> group;
    while (begun < count && group.size() < sessions_a_commit) {
      Input input;
      input.id = random_name(8);
      input.agent_file = agent_file;
      input.message = "Review change " + std::to_string(++begun) + ".";
      if (stopped) {
        vary(input, begun);
      }
      group.push_back(&journals.emplace_back(begin_session(storage, std::move(input))));
      if (stopped) {
        stop(journals.back(), begun);
      }
    }
    Journal::commit_all(group);
  }
}

}  // namespace
}  // namespace perdure

int main(int count, char** arguments) {
  if (count != 4 && count != 5) {
    std::cerr << "usage: bench_fill STORE AGENT.toml SESSIONS [stopped]\n";
    return 2;
  }
  try {
    perdure::fill(arguments[1], arguments[2], std::stoul(arguments[3]), count == 5);
  } catch (const std::exception& error) {
    std::cerr << "bench_fill: " << error.what() << '\n';
    return 1;
  }
}
