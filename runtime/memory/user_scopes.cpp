#include "runtime/memory/user_scopes.hpp"

#include <algorithm>
#include <iterator>

#include "state/definition/memory.hpp"
#include "state/definition/template.hpp"
#include "support/json.hpp"

namespace perdure {
namespace {

constexpr std::string_view usual_template = "user:{{user}}";

// Takes what is before the first colon out of `text`, and that colon too.
std::string_view take_part(std::string_view& text) {
  const std::string_view part = text.substr(0, text.find(':'));
  text.remove_prefix(std::min(part.size() + 1, text.size()));
  return part;
}

// A variable fills a whole part, and no value has a colon.
bool fits(std::string_view scope, std::string_view pattern, const Variables& user) {
  while (!scope.empty() && !pattern.empty()) {
    const std::string_view part = take_part(scope);
    const std::string wanted = expand_scope(take_part(pattern), user);
    if (part != wanted && placeholders(wanted).empty()) {
      return false;
    }
  }
  return scope.empty() && pattern.empty();
}

}  // namespace

std::vector<std::string> user_templates_of(const Agent& agent) {
  std::vector<std::string> templates = scope_templates(agent.memory);
  std::erase_if(templates, [](const std::string& text) {
    return text == usual_template || std::ranges::count(placeholders(text), "user") == 0;
  });
  for (const Subagent& subagent : agent.subagents) {
    std::ranges::move(user_templates_of(subagent.definition.agent), std::back_inserter(templates));
  }
  return templates;
}

bool is_scope_of(std::string_view scope, const std::vector<std::string>& templates,
                 const std::string& user) {
  const Variables values = {{"user", serialize(Json(user))}};
  return (std::string(scope) + ':').starts_with(expand_scope(usual_template, values) + ':') ||
         std::ranges::any_of(templates,
                             [&](const std::string& text) { return fits(scope, text, values); });
}

}  // namespace perdure
