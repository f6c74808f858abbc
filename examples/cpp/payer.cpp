// Pays two invoices into ./ledger, once each, however often it is killed.
//
//   cmake -S examples/cpp -B build/payer -DCMAKE_PREFIX_PATH=PREFIX && cmake --build build/payer
//   build/payer/payer examples/cpp/agent.toml --crash    dies just after a payment
//   build/payer/payer examples/cpp/agent.toml            finds that payment, and goes on

#include <csignal>
#include <filesystem>
#include <iostream>

#include <perdure/perdure.hpp>

namespace api = perdure::api;
namespace fs = std::filesystem;

namespace {

// The call's id is part of the effect itself, so no crash can leave one without the other.
fs::path entry_for(const api::Call& call) {
  return fs::path("ledger") / (call.arguments.at("invoice") + "-" + call.id);
}

api::Tool pay_tool(bool crash) {
  api::Tool pay;
  pay.name = "pay";
  pay.description = "Pay one invoice.";
  pay.parameters =
      R"({"type": "object", "required": ["invoice"], "properties": {"invoice": {"type": "integer"}}})";
  pay.key = {"invoice"};
  pay.run = [crash](const api::Call& call) {
    fs::create_directories(entry_for(call));
    std::cout << "paid " << call.arguments.at("invoice") << '\n' << std::flush;
    if (crash) {
      std::raise(SIGKILL);
    }
    return "Paid.";
  };
  pay.check = [](const api::Call& call) {
    return fs::exists(entry_for(call)) ? std::optional<std::string>("Paid.") : std::nullopt;
  };
  return pay;
}

}  // namespace

int main(int count, char** words) try {
  if (count < 2) {
    std::cerr << "usage: payer AGENT.toml [--crash]\n";
    return 2;
  }
  api::Agent agent;
  agent.file = words[1];
  agent.tools.push_back(pay_tool(count > 2 && std::string_view(words[2]) == "--crash"));

  api::Store store("store");
  const api::Session session = store.run(agent, "invoices", "Pay invoices 17 and 18.");
  const bool done = session.status == api::Status::done;
  std::cout << (done ? session.answer : session.reason) << '\n';
  return done ? 0 : 1;
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
