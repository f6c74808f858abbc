#include "runtime/service/agent_check.hpp"

#include <algorithm>
#include <filesystem>
#include <memory>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/cron.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/host/scheduler.hpp"
#include "runtime/host/served_agents.hpp"
#include "runtime/host/webhooks.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/memory/services.hpp"
#include "runtime/models/model_table.hpp"
#include "runtime/service/model_trial.hpp"
#include "runtime/service/views/agent_review.hpp"
#include "runtime/sessions/input.hpp"
#include "support/log.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

std::string describe_window(const ModelSettings& model, std::size_t told) {
  const std::size_t window = window_of(model, {told});
  const char* source = "for want of a figure; set context_window if that is wrong";
  if (window == model.context_window) {
    source = "by the agent file";
  } else if (window == told) {
    source = "by its server";
  } else if (window == model.listed.window) {
    source = "by the table of models";
  }
  return fmt::format("its window is taken as {} tokens, {}", window, source);
}

std::string describe_tier(const PriceTier& tier) {
  return fmt::format("input {}, cached {}, cache write {}, output {}", format_money(tier.input),
                     format_money(tier.cached), format_money(tier.cache_write),
                     format_money(tier.output));
}

std::string describe_prices(const ModelSettings& model) {
  const std::optional<Prices>& prices = prices_of(model);
  if (!prices) {
    return "its prices are not known, so it counts as costing nothing";
  }
  if (*prices == Prices()) {
    return "it costs nothing";
  }
  std::string text = fmt::format("a million tokens cost, {}: {}",
                                 model.prices ? "by the agent file" : "in US dollars by the table",
                                 describe_tier(tier_for(*prices, 0)));
  for (const PriceTier& tier : prices->tiers) {
    text += fmt::format("; above {} tokens: {}", tier.above, describe_tier(tier));
  }
  return text;
}

// All that is taken for granted about a model, and where each figure comes from.
std::string assumptions_about(const ModelSettings& model, std::size_t told_window) {
  std::vector<std::string> parts = {describe_window(model, told_window)};
  if (!model.listed.name.empty()) {
    parts.push_back(
        fmt::format("the table of {} has it as {}", model_table_date(), model.listed.name));
  }
  if (model.max_output_tokens > 0) {
    parts.push_back(
        fmt::format("a reply has at most {} tokens, by the agent file", model.max_output_tokens));
  }
  if (model.listed.max_output > 0) {
    parts.push_back(fmt::format("it can write {} tokens in a reply", model.listed.max_output));
  }
  parts.push_back(describe_prices(model));
  return join(parts, "; ");
}

class Checker {
 public:
  Checker(std::string workspace, Secrets secrets, bool thorough)
      : workspace_(std::move(workspace)),
        secrets_(std::move(secrets)),
        thorough_(thorough),
        http_(loop_) {}

  void check(const std::string& owner, const Agent& agent) {
    Session session{.config = {.agent = agent}};
    for (const McpServer& server : agent.servers) {
      check_server(owner, session, server);
    }
    check_knowledge(owner, session);
    for (const ModelSettings* model : chat_models_of(agent)) {
      const bool only_summarizes = agent.summary_model && model == &*agent.summary_model;
      check_model(owner, session.config.agent, *model, thorough_ && !only_summarizes);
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
    Listing listing = list_tools(loop_, pool_, http_,
                                 {.workspace = workspace_,
                                  .scripts = fs::path(session.config.agent.source).parent_path(),
                                  .secrets = secrets_,
                                  .servers = {server}});
    const std::vector<std::string> names = tool_names({.tools = listing.tools});
    Event event = event_after(session, server.name, std::move(listing));
    const auto* stopped = std::get_if<Stopped>(&event);
    add(owner + "MCP server " + server.name, stopped == nullptr,
        stopped != nullptr
            ? stopped->reason
            : fmt::format("{} tools: {}", names.size(), brief(join(names, ", "), 4000)));
    if (stopped == nullptr) {
      advance(session, std::move(event), 0);
    }
  }

  void check_knowledge(const std::string& owner, const Session& session) {
    const Agent& agent = session.config.agent;
    if (!agent.skills.empty()) {
      add(owner + "skills", true, join(map_to_vector(agent.skills, &Skill::name), ", "));
    }
    const ToolOffer offer = agent.model ? offer_for(session) : ToolOffer();
    if (const Refusal refusal = agent.model ? check_offer(agent, offer) : Refusal()) {
      add(owner + "tool search", false, *refusal);
    } else if (!offer.tools.empty()) {
      add(owner + "tool search", true,
          "requests carry only " + join(map_to_vector(offer.tools, &Tool::name), ", "));
    }
  }

  struct Answer {
    Refusal failure;
    std::size_t pieces = 0;  // Of its text, that came as a stream.
    std::size_t window = 0;  // As the server tells it.
  };

  Answer ask(Agent agent, ModelSettings settings) {
    settings.retries = 0;
    agent.model = settings;
    agent.offer = offer_for({.config = {.agent = agent}});
    Answer answer;
    try {
      const auto model = connect_model(agent, settings, secrets_, loop_, http_);
      const Prompt prompt{.agent = &agent,
                          .exchanges = {{"Call no tool, and reply with the word OK."}}};
      const auto count = [&](std::string_view) { ++answer.pieces; };
      const auto outcome = await<ModelOutcome>(loop_, [&](const auto& done) {
        return model->ask({1, request_body(prompt)}, {count, done});
      });
      if (const auto* failure = std::get_if<ModelFailure>(&outcome)) {
        return {failure->message};
      }
      const auto told =
          await<WindowOutcome>(loop_, [&](const auto& done) { return model->find_window(done); });
      if (const auto* tokens = std::get_if<std::size_t>(&told)) {
        answer.window = *tokens;
      }
    } catch (const Error& error) {
      answer.failure = error.what();
    }
    return answer;
  }

  void check_model(const std::string& owner, const Agent& agent, ModelSettings model,
                   bool thorough) {
    const std::string what = owner + "model " + (model.name.empty() ? model.file : model.name);
    const Answer answer = ask(agent, model);
    const std::string assumed = assumptions_about(model, answer.window);
    add(what, !answer.failure,
        answer.failure ? fmt::format("{} (Otherwise, {}.)", *answer.failure, assumed)
                       : "it replies, and " + assumed);
    if (!thorough || model.provider == Provider::replay) {
      return;
    }
    // If only streams fail, the rest is still worth knowing.
    ModelSettings other = model;
    other.stream = !model.stream;
    if (answer.failure && (!model.stream || ask(agent, other).failure)) {
      return;
    }
    add_streaming(what + ", streamed reply", model.stream ? answer : ask(agent, other),
                  model.stream);
    model.stream = model.stream && !answer.failure;
    for (const CheckFinding& finding : try_model(model, agent.summary_model)) {
      add(what + ", " + finding.what, finding.ok, finding.detail);
    }
  }

  void add_streaming(const std::string& what, const Answer& answer, bool is_used) {
    if (!answer.failure && answer.pieces > 0) {
      add(what, true, "it came as a stream");
      return;
    }
    const std::string fault = answer.failure.value_or("the server sent it whole");
    add(what, !is_used,
        is_used ? fault + " (It replies with stream = false.)"
                : "the agent has stream = false, and needs that: " + fault);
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
                         : fmt::format("its vectors have {} dimensions; {}",
                                       served.values[0].size(), describe_prices(*memory.embedder)));
    }
    if (memory.reranker) {
      const auto served = await<Served<float>>(loop_, [&](const auto& done) {
        return rerank(memory, question, {"The capital of France is Paris."}, done);
      });
      add(owner + "reranker " + memory.reranker->name, !served.failure,
          served.failure ? *served.failure
                         : fmt::format("it scores a right answer {:.2f}; {}", served.values[0],
                                       describe_prices(*memory.reranker)));
    }
  }

  std::string workspace_;
  Secrets secrets_;
  bool thorough_;
  EventLoop loop_;
  Pool pool_{loop_, 1};
  HttpClient http_;
  std::vector<CheckFinding> findings_;
};

// No program is here to bring its functions, so the file's word is taken for them.
Input with_functions_declared(Input input) {
  if (!input.functions && !brings_functions(input.caller) && !input.agent_file.empty()) {
    input.functions = std::make_shared<const Caller>(Caller{declared_functions(input.agent_file)});
  }
  return input;
}

// A firing has only its own variables, and none that the user has given here.
void check_schedule(Checker& checker, const Agent& agent, const Schedule& schedule) {
  const std::string what = fmt::format("schedule '{}' in {}", schedule.cron, schedule.timezone);
  const Cron cron(schedule.cron, schedule.timezone);
  std::vector<std::string> times;
  for (Milliseconds time = wall_clock(); times.size() < 3;) {
    time = cron.next_after(time);
    times.push_back(cron.local_time(time));
  }
  try {
    const Input input = with_functions_declared(firing_input(agent, schedule, wall_clock()));
    static_cast<void>(
        scope_values_for(read_definition(input, input.variables).agent, input.variables));
    checker.add(what, true, "it fires next at " + join(times, ", "));
  } catch (const Error& error) {
    checker.add(what, false, error.what());
  }
}

// What the user has not given, it takes from the agent's first schedule.
Input with_firing(Input input) {
  try {
    if (const Definition served = read_served(input.agent_file); !served.schedules.empty()) {
      Variables variables = firing_input(served.agent, served.schedules[0], wall_clock()).variables;
      assign(variables, input.variables);
      input.variables = std::move(variables);
    }
  } catch (const Error& error) {
    log_debug(error.what());  // The reading that follows has the user's model and variables.
  }
  return input;
}

}  // namespace

std::vector<CheckFinding> check_agent(const Requester& who, const Settings& settings,
                                      bool thorough) {
  const Input input = with_functions_declared(with_firing(input_of(who, "", settings)));
  const Definition definition = read_definition(input, input.variables);
  const Agent& agent = definition.agent;
  static_cast<void>(scope_values_for(agent, input.variables));
  const std::string& named = input.workspace.empty() ? definition.workspace : input.workspace;
  std::error_code absent;
  Checker checker(fs::is_directory(named, absent) ? fs::absolute(named) : fs::current_path(),
                  secrets_of(agent), thorough);
  checker.add("agent " + agent.name, true,
              fmt::format("{} tools and {} steps", agent.tools.size(), definition.steps.size()));
  const AgentReview review = review_agent(agent, {});
  for (const std::string& name : review.missing_secrets) {
    checker.add("variable " + name, false, "it is not set");
  }
  for (const std::string& name : review.missing_programs) {
    checker.add("program " + name, false, "it is not installed");
  }
  if (const Notify& notify = agent.notify;
      !notify.url.empty() && !is_among(notify.secret_env, review.missing_secrets)) {
    const Refusal refusal = check_signing_secret(notify.secret_env);
    checker.add("webhooks", !refusal, refusal.value_or("they go to " + notify.url));
  }
  for (const Schedule& schedule : definition.schedules) {
    check_schedule(checker, agent, schedule);
  }
  checker.check("", agent);
  return checker.findings();
}

}  // namespace perdure
