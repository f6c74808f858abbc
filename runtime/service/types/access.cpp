#include "runtime/service/types/access.hpp"

#include <algorithm>
#include <map>

#include <fmt/format.h>

#include "checkpoints/family.hpp"
#include "runtime/memory/user_scopes.hpp"
#include "state/definition/template.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Error forbidden(const std::string& what) {
  return bad_input("a user's token cannot " + what, ErrorCode::forbidden);
}

// Nothing if there is no such session. One that cannot be read is nobody's.
std::optional<std::string> user_of(Store& store, const std::string& id) {
  std::optional<std::string> user;
  const Refusal damage = damage_in([&] {
    if (const std::optional<Log> log = open_log(store, root_of(id))) {
      user = load_state(*log).work.user;
    }
  });
  return damage ? "" : user;
}

std::vector<std::string> user_templates(const Requester& who) {
  std::vector<std::string> all;
  for (const ServedAgent& agent : who.served->all()) {
    std::ranges::move(user_templates_of(who.served->definition(agent)->agent),
                      std::back_inserter(all));
  }
  return all;
}

// A user's name can make a template give a scope that an agent names for everyone.
bool is_shared(const Requester& who, const std::string& scope) {
  return std::ranges::any_of(who.served->all(), [&](const ServedAgent& agent) {
    return std::ranges::count(scope_templates(who.served->definition(agent)->agent.memory), scope) >
           0;
  });
}

// The variables that choose a scope which is not below the user's name.
void add_choosing_variables(const Agent& agent, std::vector<std::string>& names) {
  for (const std::string& text : scope_templates(agent.memory)) {
    if (const auto used = placeholders(text); std::ranges::count(used, "user") == 0) {
      names.insert(names.end(), used.begin(), used.end());
    }
  }
  for (const Subagent& subagent : agent.subagents) {
    add_choosing_variables(subagent.definition.agent, names);
  }
}

void require_own_name(const Requester& who, const std::string& name) {
  if (name != who.user) {
    throw forbidden("act as another user");
  }
}

void authorize_sessions(const Requester& who, const Json& properties, Json& fields) {
  const auto takes = [&](const char* name) { return properties.find(name) != nullptr; };
  const bool resumes = takes("resume") && fields["resume"].is_true();
  if (takes("session") || resumes) {
    const std::string& id = fields[resumes ? "id" : "session"].text();
    if (id.empty() || user_of(*who.storage.store, id) != who.user) {
      throw unknown_session(id);
    }
  }
  if (!takes("id") || resumes) {
    return;
  }
  if (const std::string id = new_session_id(who, fields["id"].text()); is_anothers(who, id)) {
    throw taken_id(id);
  }
  if (Json variables = fields["variables"]; variables.find("user") == nullptr) {
    variables.set("user", who.user);
    fields.set("variables", std::move(variables));
  }
}

void authorize_scopes(const Requester& who, const Json& properties, Json& fields) {
  std::vector<std::string> named;
  if (properties.find("scope") != nullptr) {
    named = {fields["scope"].text()};
  } else if (properties.find("scopes") == nullptr) {
    return;
  } else if (fields["scopes"].items().empty()) {
    // The agent's own would include those that it shares among users.
    Json::Array own = {expand_scope("user:{{user}}", {{"user", serialize(who.user)}})};
    for (const Scope& scope : own_scopes(who)) {
      own.emplace_back(scope.name);
    }
    fields.set("scopes", std::move(own));
  } else {
    named = texts_in(fields["scopes"]);
  }
  const std::vector<std::string> templates = user_templates(who);
  for (const std::string& scope : named) {
    if (!is_scope_of(scope, templates, who.user) || is_shared(who, scope)) {
      throw forbidden(fmt::format("reach the scope '{}'", brief(scope, 80)));
    }
  }
}

}  // namespace

void authorize(const Requester& who, const Json& properties, Json& fields) {
  if (who.user.empty()) {
    return;
  }
  authorize_sessions(who, properties, fields);
  authorize_scopes(who, properties, fields);
  if (properties.find("user") != nullptr) {
    if (!fields["user"].text().empty()) {
      require_own_name(who, fields["user"].text());
    }
    fields.set("user", who.user);
  }
  if (const Json* name = fields["variables"].find("user");
      name != nullptr && properties.find("variables") != nullptr) {
    require_own_name(who, name->is_null() ? "" : as_text(*name));
  }
  // After either, the same effect could be made in two stores.
  for (const char* name : {"move", "reclaim"}) {
    if (properties.find(name) != nullptr && fields[name].is_true()) {
      throw forbidden(fmt::format("{} a session", name));
    }
  }
}

bool is_anothers(const Requester& who, const std::string& id) {
  return !who.user.empty() && !id.empty() &&
         user_of(*who.storage.store, id).value_or(who.user) != who.user;
}

Error unknown_session(const std::string& id) {
  return bad_input(fmt::format("there is no session '{}'", id), ErrorCode::no_such_session,
                   {{"session", id}});
}

Error taken_id(const std::string& id) {
  return bad_input(fmt::format("the id '{}' is not free for this user; choose another", id),
                   ErrorCode::forbidden, {{"session", id}});
}

void check_variables(const Requester& who, const Variables& variables) {
  const auto is_user = [](const Variable& variable) { return variable.name == "user"; };
  if (who.user.empty() || std::ranges::all_of(variables, is_user)) {
    return;
  }
  for (const ServedAgent& agent : who.served->all()) {
    const std::shared_ptr<const Definition> definition = who.served->definition(agent);
    std::vector<std::string> choosing;
    add_choosing_variables(definition->agent, choosing);
    for (const Variable& variable : variables) {
      const std::string& name = variable.name;
      if (uses_variable(choosing, name)) {
        throw forbidden(fmt::format("give '{}', which chooses whose notes are used", name));
      }
      const auto saves_it = [&](const Step& step) { return starts_at(name, step.save_as); };
      if (!is_user(variable) && std::ranges::any_of(definition->steps, saves_it)) {
        throw forbidden(fmt::format("give '{}', which is the result of a step", name));
      }
    }
  }
}

void check_changes(const Requester& who, const Session& session, const Settings& settings) {
  if (who.user.empty()) {
    return;
  }
  const Agent& agent = session.config.agent;
  const auto is_user = [](const Variable& variable) { return variable.name == "user"; };
  if (agent.is_program && !std::ranges::all_of(settings.variables, is_user)) {
    throw forbidden("change the variables of a program");
  }
  // An imported transcript has no agent yet.
  if (!settings.agent.empty() && settings.agent != agent.name && !agent.source.empty()) {
    throw forbidden("give a session another agent");
  }
  for (const Step& step : session.work.plan.steps) {
    for (const std::string& path : step_placeholders(step)) {
      const Variable* known = variable_of(path, session.work.variables);
      const Variable* given = variable_of(path, settings.variables);
      if (known != nullptr && !known->lifted && given != nullptr && given->name != "user" &&
          (given->name != known->name || given->value != known->value)) {
        throw forbidden(fmt::format("change '{}', which the step '{}' uses", known->name, step.id));
      }
    }
  }
}

// The name in a bundle that nobody has reviewed may be replaced.
void check_user_of(const Requester& who, const std::string& id, const Session& session,
                   const Variables& variables) {
  if (who.served != nullptr && find_variable(variables, "user") != nullptr && is_trusted(session) &&
      !session.work.user.empty() && session.work.user != user_in(variables)) {
    throw bad_input(
        fmt::format("session {} is another user's; a fork can be given to this one", id),
        ErrorCode::forbidden, {{"session", id}});
  }
}

void require_approver(const Requester& who) {
  if (!who.may_approve) {
    throw forbidden("approve or settle a call, unless it was made with `may_approve`");
  }
}

// Only the scopes that start as one of the user's can are read, however many users there are.
std::vector<Scope> own_scopes(const Requester& who) {
  constexpr std::size_t page_size = 100;
  const std::vector<std::string> templates = user_templates(who);
  std::vector<std::string> starts = templates;
  starts.emplace_back("user:{{user}}");
  std::map<std::string, Scope> found;
  for (std::string& start : starts) {
    start = expand_scope(start, {{"user", serialize(who.user)}});
    start.resize(std::min(start.find("{{"), start.size()));
    std::string after = start + '\xFF';  // Just before `start`, once its last byte is lowered.
    --after[start.size() - 1];
    for (bool more = true; more;) {
      const std::vector<Scope> page = who.storage.store->notes().scopes(after, page_size);
      for (const Scope& scope : page) {
        after = scope.name;
        if (is_scope_of(scope.name, templates, who.user) && !is_shared(who, scope.name)) {
          found.emplace(scope.name, scope);
        }
      }
      more = page.size() == page_size && after.starts_with(start);
    }
  }
  std::vector<Scope> scopes;
  scopes.reserve(found.size());
  for (auto& [name, scope] : found) {
    scopes.push_back(std::move(scope));
  }
  return scopes;
}

std::string key_of_user(const std::string& key, const std::string& user) {
  if (key.empty()) {
    return {};
  }
  return user.empty() ? digest(key) : digest(digest(key) + user);
}

}  // namespace perdure
