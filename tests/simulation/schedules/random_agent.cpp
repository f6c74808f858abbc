#include "schedules/random_agent.hpp"

#include <map>

#include <fmt/format.h>

#include "dice.hpp"
#include "runtime/context/policy.hpp"
#include "support/text.hpp"
#include "world/agents.hpp"

namespace perdure::sim {
namespace {

std::string random_tools(Dice& dice, bool pays) {
  std::string toml;
  for (int index = 0; index < tool_count; ++index) {
    std::string keys = "parameters = {type = 'object', properties = {n = {}}, required = ['n']}\n";
    const std::string effect = dice.word({"none", "idempotent", "once", "once"});
    keys += "effect = '" + (pays && index == 0 ? "once" : effect) + "'\n";
    keys += dice.percent(40) ? "check = ['true']\n" : "";
    keys += dice.percent(50) ? "key = ['n']\n" : "";
    keys += dice.percent(20) ? "approval = true\n" : "";
    toml += scripted_tool(fmt::format("t{}", index), keys);
  }
  return toml;
}

// A plan of 25 steps is long enough for its first to be retired.
std::string random_steps(Dice& dice, bool with_model, const std::vector<std::string>& tools) {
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
      const std::string tool = dice.word(tools);
      toml += fmt::format("tool = '{}'\n", tool);
      toml += tool == "helper" ? "arguments = {task = 'Help.'}\n"
                               : fmt::format("arguments = {{n = {}{}}}\n", dice.below(2), input);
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
std::string any_toml(Dice& dice, bool with_notes) {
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
  toml += "outage = " + dice.word({"0", "3", "3600"}) + "\n";
  toml += "output = " + dice.word({"200", "3000"}) + "\n";
  toml += random_tools(dice, false);
  return toml + random_steps(dice, with_model, {"t0", "t1", "t2"});
}

// A subagent has its parent's `tools`, so that their calls meet in the ledger.
std::string payer_toml(Dice& dice, const std::string& name, const std::string& tools, int depth,
                       bool only_talks) {
  const bool with_model = only_talks || dice.percent(75);
  std::string toml;
  if (with_model) {
    toml += "runtime_tools = ['complete_step']\n";
    toml += replace_all(scripted_model, "[model]",
                        dice.word({"", "", "mode = 'sliding'\nrecent_turns = 1\n"}) + "[model]");
    toml += "context_window = 32000\n[role]\ntemplate = 'You pay.'\n";
  }
  toml += "[limits]\nturns = " + dice.word({"4", "200", "200"}) + "\n" + tools;
  std::vector<std::string> callable = {"t0", "t0", "t0", "t1"};
  if (depth < 2 && dice.percent(depth == 0 ? 50 : 20)) {
    const std::string helper = name + "h";
    toml += "[tools.helper]\nagent = '" + helper + ".toml'\n";
    toml += dice.percent(10) ? "approval = true\n" : "";
    write_agent(helper, payer_toml(dice, helper, tools, depth + 1, false));
    callable.emplace_back("helper");
  }
  return only_talks ? toml : toml + random_steps(dice, with_model, callable);
}

std::string any_length(Dice& dice) { return dice.word({"'2ms'", "'300ms'", "'1500ms'"}); }

std::string workflow_tools(Dice& dice) {
  std::string toml = replace_all(random_tools(dice, true), "approval = true\n",
                                 "approval = true\napproval_deadline = '1s'\n");
  return toml + scripted_tool("back", dice.word({"", "check = ['true']\n"}) +
                                          dice.word({"", "key = ['n']\n"}));
}

// Lists seldom share a number, but then the ledger has to tell their calls apart.
std::string calling_keys(Dice& dice, std::size_t base) {
  std::string toml = "tool = '" + dice.word({"t0", "t0", "t0", "t1"}) + "'\n";
  std::string number = std::to_string(base);
  if (dice.percent(75)) {
    std::vector<std::string> items;
    for (std::size_t count = dice.below(6); items.size() < count;) {
      items.push_back(std::to_string(dice.percent(8) ? 0 : base + items.size()));
    }
    toml += fmt::format("for_each = [{}]\nat_once = {}\n", join(items, ", "), 1 + dice.below(3));
    toml += dice.percent(25)
                ? fmt::format("when = {{value = '{{{{item}}}}', maximum = {}}}\n", base + 2)
                : "";
    number = "'{{item}}'";
  }
  const std::string arguments = "arguments = {n = " + number + "}";
  toml += arguments + "\n";
  toml += dice.percent(50) ? "retry = {attempts = 3, delay = " + any_length(dice) + "}\n" : "";
  return toml + (dice.percent(70) ? "undo = {tool = 'back', " + arguments + "}\n" : "");
}

std::string workflow_step(Dice& dice, std::size_t base, bool has_helper) {
  const std::size_t choice = dice.below(100);
  if (choice < 15) {
    return "sleep = " + any_length(dice) + "\n";
  }
  std::string toml = dice.percent(25) ? "deadline = " + dice.word({"'200ms'", "'2s'"}) + "\n" : "";
  toml += "on_failure = '" + dice.word({"wait", "skip", "undo", "undo"}) + "'\n";
  if (choice < 40) {
    return toml + "wait_for = '" + dice.word(event_names) + "'\n";
  }
  if (choice < 60 && has_helper) {
    return "tool = 'helper'\narguments = {task = 'Help.'}\n";
  }
  return toml + calling_keys(dice, base);
}

// A quarter of them have a model, which can wait too.
std::string workflow_toml(Dice& dice, const std::string& name, const std::string& tools,
                          std::size_t depth) {
  std::string toml;
  if (depth == 0 && dice.percent(25)) {
    toml += "builtin = ['sleep', 'wait_for_event']\nruntime_tools = ['complete_step']\n";
    toml += std::string(scripted_model) + "context_window = 32000\n[limits]\nwait = '2s'\n";
  }
  toml += tools;
  const bool has_helper = depth < 2 && dice.percent(depth == 0 ? 50 : 20);
  if (has_helper) {
    toml += "[tools.helper]\nagent = '" + name + "h.toml'\n";
    write_agent(name + "h", workflow_toml(dice, name + "h", tools, depth + 1));
  }
  for (std::size_t count = 1 + dice.below(depth == 0 ? 5 : 2), at = 0; at < count; ++at) {
    toml += fmt::format("[[steps]]\nid = 's{}{}'\n", depth, at);
    toml += at > 0 && dice.percent(70) ? fmt::format("needs = ['s{}{}']\n", depth, at - 1) : "";
    toml += workflow_step(dice, (depth * 100) + (at * 10), has_helper);
  }
  return toml;
}

std::string toml_of(Dice& dice, const std::string& name, Breed breed) {
  if (breed == Breed::workflow) {
    return workflow_toml(dice, name, workflow_tools(dice), 0);
  }
  return breed < Breed::payer
             ? any_toml(dice, breed == Breed::with_notes)
             : payer_toml(dice, name, random_tools(dice, true), 0, breed == Breed::chat);
}

// No model reads them here.
void drop_descriptions(Agent& agent) {
  for (Tool& tool : agent.tools) {
    tool.description.clear();
  }
}

}  // namespace

const RandomAgent& random_agent(int number, Breed breed) {
  static std::map<std::pair<int, Breed>, RandomAgent> agents;
  RandomAgent& agent = agents[{number, breed}];
  if (agent.toml.empty()) {
    Dice dice(number);
    const std::string name = fmt::format("a{}-{}", number, static_cast<int>(breed));
    agent.toml = toml_of(dice, name, breed);
    agent.definition = read_agent_file(write_agent(name, agent.toml), {}, {}, policy_names());
    drop_descriptions(agent.definition.agent);
  }
  return agent;
}

}  // namespace perdure::sim
