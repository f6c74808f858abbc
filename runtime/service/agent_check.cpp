#include "runtime/service/agent_check.hpp"

#include <algorithm>
#include <filesystem>

#include <fmt/core.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/memory/services.hpp"
#include "runtime/service/views/agent_review.hpp"
#include "runtime/sessions/input.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

class Checker {
 public:
  Checker(std::string workspace, Secrets secrets)
      : workspace_(std::move(workspace)), secrets_(std::move(secrets)), http_(loop_) {}

  void check(const std::string& owner, const Agent& agent) {
    Session session{.config = {.agent = agent}};
    for (const McpServer& server : agent.servers) {
      check_server(owner, session, server);
    }
    for (const ModelSettings* model : chat_models_of(agent)) {
      check_model(owner, session.config.agent, *model);
    }
    check_memory(owner, agent);
    for (const Subagent& subagent : agent.subagents) {
      check(owner + subagent.tool + "'s ", subagent.definition.agent);
    }
  }

  void add(const std::string& what, bool ok, const std::string& detail) {
    findings_.push_back({what, ok, redact(secrets_, detail)});
  }

  [[nodiscard]] const std::vector<CheckFinding>& findings() const { return findings_; }

 private:
  // The session gets the tools, so that the model is offered them too.
  void check_server(const std::string& owner, Session& session, const McpServer& server) {
    const Descriptor locks = temporary_file(fs::temp_directory_path());
    const auto tools = local_tools(loop_, pool_, http_,
                                   {.workspace = workspace_,
                                    .scripts = fs::path(session.config.agent.source).parent_path(),
                                    .lock_file = fmt::format("/proc/self/fd/{}", locks.get()),
                                    .secrets = secrets_,
                                    .servers = {server}});
    auto listing =
        await<Listing>(loop_, [&](const auto& done) { return tools->list(server, done); });
    const std::vector<std::string> names = tool_names({.tools = listing.tools});
    Event event = event_after(session, server.name, std::move(listing));
    const auto* stopped = std::get_if<Stopped>(&event);
    add(owner + "MCP server " + server.name, stopped == nullptr,
        stopped != nullptr ? stopped->reason
                           : fmt::format("{} tools: {}", names.size(), join(names, ", ")));
    if (stopped == nullptr) {
      advance(session, std::move(event), 0);
    }
  }

  void check_model(const std::string& owner, Agent agent, ModelSettings settings) {
    const std::string what =
        owner + "model " + (settings.name.empty() ? settings.file : settings.name);
    settings.retries = 0;
    agent.model = settings;
    try {
      const auto model = connect_model(agent, settings, secrets_, loop_, http_);
      const Prompt prompt{.agent = &agent,
                          .exchanges = {{"Call no tool, and reply with the word OK."}}};
      const auto outcome = await<ModelOutcome>(loop_, [&](const auto& done) {
        return model->ask({1, request_body(prompt)}, {[](std::string_view) {}, done});
      });
      if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
        add(what, false, failure->message);
        return;
      }
      const auto told =
          await<WindowOutcome>(loop_, [&](const auto& done) { return model->find_window(done); });
      const auto* tokens = std::get_if<std::size_t>(&told);
      add(what, true,
          fmt::format("it replies, and its window is taken as {} tokens",
                      window_of(settings, {tokens != nullptr ? *tokens : 0})));
    } catch (const Error& error) {
      add(what, false, error.what());
    }
  }

  void check_memory(const std::string& owner, const Agent& agent) {
    const Memory memory{nullptr,           &loop_, &http_, secrets_, {}, agent.embedding_model,
                        agent.rerank_model};
    const std::string question = "What is the capital of France?";
    if (memory.embedder) {
      const auto served = await<Served<Vector>>(
          loop_, [&](const auto& done) { return embed(memory, {question}, done); });
      add(owner + "embedding model " + memory.embedder->name, !served.failure,
          served.failure ? *served.failure
                         : fmt::format("its vectors have {} dimensions", served.values[0].size()));
    }
    if (memory.reranker) {
      const auto served = await<Served<float>>(loop_, [&](const auto& done) {
        return rerank(memory, question, {"The capital of France is Paris."}, done);
      });
      add(owner + "reranker " + memory.reranker->name, !served.failure,
          served.failure ? *served.failure
                         : fmt::format("it scores a right answer {:.2f}", served.values[0]));
    }
  }

  std::string workspace_;
  Secrets secrets_;
  EventLoop loop_;
  Pool pool_{loop_, 1};
  HttpClient http_;
  std::vector<CheckFinding> findings_;
};

}  // namespace

std::vector<CheckFinding> check_agent(const Requester& who, const Settings& settings) {
  const Input input = input_of(who, "", settings);
  const Definition definition = read_definition(input, input.variables);
  const Agent& agent = definition.agent;
  static_cast<void>(scope_values_for(agent, input.variables));
  const std::string& named = input.workspace.empty() ? definition.workspace : input.workspace;
  std::error_code absent;
  Checker checker(fs::is_directory(named, absent) ? fs::absolute(named) : fs::current_path(),
                  secrets_of(agent));
  checker.add("agent " + agent.name, true,
              fmt::format("{} tools and {} steps", agent.tools.size(), definition.steps.size()));
  const AgentReview review = review_agent(agent, {});
  for (const std::string& name : review.missing_secrets) {
    checker.add("variable " + name, false, "it is not set");
  }
  for (const std::string& name : review.missing_programs) {
    checker.add("program " + name, false, "it is not installed");
  }
  checker.check("", agent);
  return checker.findings();
}

}  // namespace perdure
