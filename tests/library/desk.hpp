#pragma once

#include <cstdlib>
#include <filesystem>
#include <fstream>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#if PERDURE_CATCH_VERSION >= 3
#include <catch2/catch_test_macros.hpp>
#include <catch2/generators/catch_generators_all.hpp>
#else
#include <catch2/catch.hpp>
#endif

#include <perdure/perdure.hpp>

namespace perdure::api {

// Not a std::exception, so it leaves a run as the process's death would.
struct Crash {};

inline std::string call_to_pay(const std::string& invoice) {
  return R"({"tool_calls": [{"function": {"name": "pay", "arguments": {"invoice": )" + invoice +
         "}}}]}";
}

inline const char* const done_reply = R"({"content": "Done."})";

inline bool holds(const std::string& text, const std::string& part) {
  return text.find(part) != std::string::npos;
}

inline std::optional<Error::Kind> refusal_of(const std::function<void()>& work) {
  try {
    work();
  } catch (const Error& error) {
    return error.kind();
  }
  return std::nullopt;
}

inline std::filesystem::path new_folder() {
  std::string name = std::filesystem::temp_directory_path() / "perdure-test-XXXXXX";
  REQUIRE(mkdtemp(name.data()) != nullptr);
  return name;
}

// A store, and an agent that plays these replies and pays by noting the invoice.
struct Desk {
  explicit Desk(const std::vector<std::string>& replies, const std::string& settings = "") {
    std::ofstream file(folder / "replies.jsonl");
    for (const std::string& reply : replies) {
      file << reply << '\n';
    }
    agent.toml = settings + "\n[model]\nprovider = 'replay'\nfile = '" +
                 (folder / "replies.jsonl").string() + "'\n";
    Tool& tool = agent.tools.emplace_back();
    tool.name = "pay";
    tool.parameters = R"({"type": "object", "properties": {"invoice": {"type": "integer"}}})";
    tool.run = [this](const Call& call) {
      paid.push_back(call.arguments.at("invoice"));
      afterwards(call);
      return "Paid.";
    };
  }
  Desk(const Desk&) = delete;
  Desk& operator=(const Desk&) = delete;
  ~Desk() {
    std::error_code ignored;
    std::filesystem::remove_all(folder, ignored);
  }

  Tool& pay() { return agent.tools.front(); }
  Session run(const RunOptions& options = {}) { return store.run(agent, "job", "Pay.", options); }

  void crash_after_paying() {
    afterwards = [](const Call&) { throw Crash(); };
    REQUIRE_THROWS_AS(run(), Crash);
    afterwards = [](const Call&) {};
  }

  std::filesystem::path folder = new_folder();
  Store store{folder / "store"};
  Agent agent;
  std::vector<std::string> paid;
  std::function<void(const Call&)> afterwards = [](const Call&) {};
};

}  // namespace perdure::api
