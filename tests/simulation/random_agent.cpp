#include "random_agent.hpp"

#include <map>

#include <fmt/core.h>

#include "dice.hpp"
#include "simulation.hpp"
#include "support/text.hpp"

namespace perdure::sim {
namespace {

std::string random_tools(Dice& dice) {
  std::string toml;
  for (int index = 0; index < tool_count; ++index) {
    std::string keys = "parameters = {type = 'object', properties = {n = {}}, required = ['n']}\n";
    keys += "effect = '" + dice.word({"none", "idempotent", "once", "once"}) + "'\n";
    keys += dice.percent(40) ? "check = ['true']\n" : "";
    keys += dice.percent(50) ? "key = ['n']\n" : "";
    keys += dice.percent(20) ? "approval = true\n" : "";
    toml += scripted_tool(fmt::format("t{}", index), keys);
  }
  return toml;
}

// A plan of 25 steps is long enough for its first to be retired.
std::string random_steps(Dice& dice, bool with_model) {
  const std::size_t few = with_model ? dice.among<std::size_t>({0, 0, 1, 2, 3}) : 1 + dice.below(5);
  const std::size_t count = dice.percent(1) ? 25 : few;
  std::string toml;
  for (std::size_t index = 0; index < count; ++index) {
    toml += fmt::format("[[steps]]\nid = 's{0}'\ngoal = 'Step {0}.'\nsave_as = 'v{0}'\n", index);
    std::string input;
    if (index > 0 && dice.percent(60)) {
      const std::size_t need = dice.below(index);
      toml += fmt::format("needs = ['s{}']\n", need);
      input = fmt::format(", input = '{{{{v{}}}}}'", need);
    }
    if (!with_model || dice.percent(60)) {
      toml += fmt::format("tool = 't{}'\n", dice.below(tool_count));
      toml += fmt::format("arguments = {{n = {}{}}}\n", dice.below(2), input);
    }
  }
  return toml;
}

// Half of them have a window that a few turns fill.
std::string random_model(Dice& dice) {
  std::string context = "mode = '" + dice.word(context_modes) + "'\n";
  context += "summarizer = '" + dice.word({"model", "model", "extract"}) + "'\n";
  context += dice.percent(70) ? "recent_turns = 1\nextract_turns = 1\nsummary_every = 2\n" : "";
  context += dice.word({"", "", "summary_score = 0.5\n"});
  std::string toml = replace_all(scripted_model, "summarizer = \"extract\"", context);
  toml += dice.word({"", "context_window = 2000\n"});
  toml += dice.percent(10) ? "tokenize_url = 'http://model.invalid/count'\n" : "";
  toml += dice.percent(80) ? "stream = true\n" : "stream = false\n";
  toml += "retries = " + dice.word({"0", "2", "2"}) + "\n";
  return toml + "dialect = '" + dice.word({"plain", "deepseek", "gemini", "mistral"}) + "'\n";
}

// Every load and every request pays for all of an agent, so each has only a few tools.
std::string random_toml(Dice dice, bool with_notes) {
  const bool with_model = with_notes || dice.percent(80);
  std::string toml;
  if (with_model) {
    toml += "runtime_tools = ['complete_step', " +
            dice.word({"'plan_steps'", "'set_variables'", "'pin'", "'recall'"});
    toml += with_notes ? ", 'remember']\n" : "]\n";
    toml += random_model(dice) + "[summary_role]\ntemplate = 'Summarize.'\n";
    toml += "[variables]\nfirm = 'Acme'\n[role]\ntemplate = 'You work for {{firm}}.'\n";
  }
  toml += with_notes ? "[memory]\nwrite = 'team'\n" : "";
  toml += "[limits]\nturns = " + dice.word({"4", "200"}) + "\n";
  toml += "output = " + dice.word({"200", "3000"}) + "\n";
  toml += random_tools(dice);
  return toml + random_steps(dice, with_model);
}

}  // namespace

const RandomAgent& random_agent(int number, bool with_notes) {
  static std::map<std::pair<int, bool>, RandomAgent> agents;
  RandomAgent& agent = agents[{number, with_notes}];
  if (agent.toml.empty()) {
    agent.toml = random_toml(Dice(number), with_notes);
    agent.definition = parse_agent(agent.toml);
    // No model reads them here.
    for (Tool& tool : agent.definition.agent.tools) {
      tool.description.clear();
    }
  }
  return agent;
}

}  // namespace perdure::sim
