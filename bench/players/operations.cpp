// Carries out the operations of bench/features with the public library, one for each line of input.

#include <iostream>
#include <string>

#include <perdure/perdure.hpp>

#include "support/json.hpp"

namespace perdure::bench {
namespace {

Json carry_out(api::Store& store, const api::Agent& agent, const std::string& operation,
               const Json& fields) {
  const auto field = [&](const char* name) { return fields[name].text(); };
  const std::string id = field("id");
  if (operation == "run") {
    return parse_stored_json(store.run(agent, id, field("message")).json);
  }
  if (operation == "resume") {
    return parse_stored_json(store.resume(agent, id, field("message")).json);
  }
  if (operation == "show") {
    return store.show(id).turn;
  }
  if (operation == "list") {
    return store.list().size();
  }
  if (operation == "usage") {
    return store.usage(api::Store::By::user).size();
  }
  if (operation == "approve") {
    store.approve(id, field("call"));
  } else if (operation == "signal") {
    store.signal(id, field("name"));
  } else if (operation == "export") {
    store.export_session(id, field("path"));
  } else if (operation == "import") {
    store.import_session(field("path"), id);
  } else if (operation == "delete") {
    store.remove(id);
  } else if (operation == "erase") {
    store.erase_user(field("user"));
  } else {
    return "lacking";
  }
  return {};
}

void serve_lines(const std::string& file, const std::string& location, const std::string& brings) {
  api::Agent agent{.file = file};
  if (!brings.empty()) {
    api::Tool& act = agent.tools.emplace_back();
    act.name = brings;
    act.run = [](const api::Call& call) { return call.json; };
  }
  api::Store store(location);
  std::cout << "null\n" << std::flush;
  for (std::string line; std::getline(std::cin, line);) {
    const Json order = parse_stored_json(line);
    const Json answer = carry_out(store, agent, order.items().at(0).text(), order.items().at(1));
    std::cout << serialize(answer) << '\n' << std::flush;
  }
}

}  // namespace
}  // namespace perdure::bench

int main(int count, char** arguments) {
  if (count != 4) {
    std::cerr << "usage: " << arguments[0] << " AGENT STORE FUNCTION\n";
    return 2;
  }
  std::ios::sync_with_stdio(false);
  try {
    perdure::bench::serve_lines(arguments[1], arguments[2], arguments[3]);
    return 0;
  } catch (const std::exception& error) {
    std::cerr << arguments[0] << ": " << error.what() << '\n';
    return 1;
  }
}
