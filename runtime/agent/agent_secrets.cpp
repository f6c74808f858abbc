#include "runtime/agent/agent_secrets.hpp"

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "runtime/agent/sections.hpp"
#include "support/log.hpp"
#include "support/ranges.hpp"
#include "support/secret_rule.hpp"
#include "support/text.hpp"
#include "tools/mcp/references.hpp"

namespace perdure {
namespace {

using NameSet = std::set<std::string>;

std::vector<std::string> names_in(const std::string& text) {
  return map_to_vector(references_in(text), &Reference::name);
}

// References do not nest, so a default cannot be withheld as other written values are.
void refuse_secret_defaults(const McpServer& server, const std::string& text) {
  for (const Reference& reference : references_in(text)) {
    if (holds_written_key(fmt::format("{}={}", reference.name, reference.fallback.value_or("")))) {
      throw bad_input(fmt::format(
          "the settings of the MCP server {} are stored with the session, so the default of {} "
          "must not be a password or a key; set that variable instead",
          server.name, reference.name));
    }
  }
}

// The variables that a server takes from the environment by name.
NameSet referenced_by(const McpServer& server) {
  NameSet names;
  std::vector<std::string> texts = server.command.words;
  texts.insert(texts.end(), {server.cwd, server.url});
  for (const std::string& text : texts) {
    refuse_secret_defaults(server, text);
    for (const std::string& name : names_in(text)) {
      if (name != workspace_reference && std::ranges::count(server.env, name, &Header::name) == 0) {
        names.insert(name);
      }
    }
  }
  for (const std::vector<Header>* pairs : {&server.env, &server.headers}) {
    for (const Header& pair : *pairs) {
      if (literal_part(pair.value).empty()) {
        std::ranges::copy(names_in(pair.value), std::inserter(names, names.end()));
      }
    }
  }
  return names;
}

// A variable keeps its own name, which is the one to set on a machine without the file. That name
// may stand for another value already, and a header's is not a variable's.
std::string free_name(const McpServer& server, const std::string& key, bool is_header,
                      NameSet& taken) {
  if (!is_header && names_in("${" + key + "}") == std::vector{key} && taken.insert(key).second) {
    return key;
  }
  std::string name = fmt::format("MCP_{}_{}", server.name, key);
  std::ranges::transform(name, name.begin(),
                         [](char c) { return is_alphanumeric(c) ? to_upper(c) : '_'; });
  while (!taken.insert(name).second) {
    name.insert(0, "_");
  }
  return name;
}

void add_values(const std::vector<Header>& stored, const std::vector<Header>& written,
                Secrets& values) {
  for (const Header& pair : stored) {
    const auto found = std::ranges::find(written, pair.name, &Header::name);
    const std::vector<std::string> names = names_in(pair.value);
    if (found == written.end() || found->value == pair.value || names.size() != 1 ||
        pair.value != "${" + names[0] + "}") {
      continue;
    }
    // The parts are secrets of their own: a tool may show a password without its URL.
    const Secrets parts = read_secrets(names_in(found->value));
    std::vector<std::string> missing;
    const std::string value = expand_references(found->value, parts, missing);
    if (missing.empty()) {
      values.push_back({names[0], value, secrecy_of(pair.name)});
    }
    for (const Secret& part : parts) {
      values.push_back({fmt::format("{} in {}", part.name, names[0]), part.value, part.secrecy});
    }
  }
}

// Puts a reference in the place of each password that is written out in `word`.
Secrets withhold_passwords(std::string& word, const std::string& previous,
                           const std::function<std::string()>& next_name) {
  Secrets passwords;
  std::string rest;
  std::size_t done = 0;
  for (const std::string_view password : written_passwords(word, previous)) {
    const auto start = static_cast<std::size_t>(password.data() - word.data());
    // References do not nest, so the default of one stays as it is.
    const auto encloses = [&](const Reference& it) { return it.start < start && start < it.end; };
    if (start >= done && std::ranges::none_of(references_in(word), encloses)) {
      passwords.push_back({next_name(), std::string(password)});
      rest += word.substr(done, start - done) + "${" + passwords.back().name + "}";
      done = start + password.size();
    }
  }
  word = rest + word.substr(done);
  return passwords;
}

// Adds the passwords of `written`, and returns true, if `stored` is what withholding them left.
bool add_passwords(const std::string& stored, std::string written, const std::string& previous,
                   Secrets& values) {
  std::vector<std::string> names = names_in(stored);
  std::erase_if(names, [own = names_in(written)](const auto& name) { return is_among(name, own); });
  std::size_t next = 0;
  const Secrets passwords = withhold_passwords(
      written, previous, [&] { return next < names.size() ? names[next++] : std::string(); });
  if (written == stored) {
    values.insert(values.end(), passwords.begin(), passwords.end());
  }
  return written == stored;
}

// What `entry` gives now for the names that stand in `server`.
Secrets withheld_values(const McpServer& server, const McpEntry& entry) {
  Secrets values;
  // A bundle could name a file of the user's with a URL of its own, to be sent that file's tokens.
  if (entry.url != server.url && !add_passwords(server.url, entry.url, "", values)) {
    return values;
  }
  add_values(server.env, entry.env, values);
  add_values(server.headers, entry.headers, values);
  for (std::size_t at = 1; at < std::min(server.command.words.size(), entry.words.size()); ++at) {
    add_passwords(server.command.words[at], entry.words[at], entry.words[at - 1], values);
  }
  return values;
}

// Two for an agent and for each subagent that it can have. Only a forged bundle names more.
constexpr std::size_t max_files = 130;

// The entries of each file that has been read.
using Files = std::map<std::string, Json>;

// The file may be gone, changed, or no such file at all. The environment stands in for it then.
Secrets values_in_file(const McpServer& server, Files& files) {
  if (server.secrets.empty() || (!files.contains(server.source) && files.size() >= max_files)) {
    return {};
  }
  try {
    const auto [file, is_new] = files.try_emplace(server.source);
    if (is_new) {
      file->second = read_entries(server.source);
    }
    return withheld_values(server, read_entry(file->second[server.name]));
  } catch (const std::exception&) {
    // What a parser says of a file may quote it.
    log_debug("no values for the MCP server " + server.name + " in " + server.source);
    return {};
  }
}

// Each name once for every server that uses it, and once for its models and tools.
std::vector<std::string> own_names(Agent agent) {
  const std::vector<McpServer> servers = std::exchange(agent.servers, {});
  agent.subagents.clear();
  agent.secrets.clear();
  std::vector<std::string> names = secret_names(agent);
  for (const McpServer& server : servers) {
    names.insert(names.end(), server.secrets.begin(), server.secrets.end());
  }
  return names;
}

// The parameters of the URL's query, less those such as sort_key, which are as often settings.
std::vector<Header> parameters_of(const std::string& url) {
  const auto is_setting = [](const std::string& name) {
    return fold_case(name).ends_with("key") && !fold_case(name).starts_with("api");
  };
  std::vector<Header> pairs;
  for (std::size_t at = url.find('?'); at != std::string::npos; at = url.find('&', at + 1)) {
    const std::string pair = url.substr(at + 1, url.find('&', at + 1) - at - 1);
    if (const std::string name = pair.substr(0, pair.find('=')); !is_setting(name)) {
      pairs.push_back({name, pair.substr(name.size())});
    }
  }
  return pairs;
}

// The variables that are sent as credentials, whatever they are called.
NameSet credentials_of(const Agent& agent) {
  NameSet names = {agent.notify.secret_env};
  const auto add = [&](const std::vector<Header>& pairs) {
    for (const Header& pair : pairs) {
      if (secrecy_of(pair.name) == Secrecy::likely) {
        std::ranges::copy(names_in(pair.value), std::inserter(names, names.end()));
      }
    }
  };
  for (const ModelSettings* model : models_of(agent)) {
    names.insert(model->api_key_env);
    add(model->headers);
  }
  for (const Tool& tool : agent.tools) {
    add(tool.headers);
    add(parameters_of(tool.url));
  }
  for (const McpServer& server : agent.servers) {
    add(server.env);
    add(server.headers);
  }
  return names;
}

// What the agent file says goes before the use of a variable, and that before its name.
void judge(const Agent& agent, Secrets& secrets) {
  const NameSet credentials = credentials_of(agent);
  for (Secret& secret : secrets) {
    const std::string variable = secret.name.substr(0, secret.name.find(' '));
    if (is_among(variable, agent.secrets)) {
      secret.secrecy = Secrecy::declared;
    } else if (is_among(variable, agent.not_secrets)) {
      secret.secrecy = Secrecy::never;
    } else if (credentials.contains(variable)) {
      secret.secrecy = std::max(secret.secrecy, Secrecy::likely);
    }
  }
}

// A value that is renamed is still hidden, but is given to nothing.
Secrets gather(const Agent& agent, Files& files) {
  const std::vector<std::string> own = own_names(agent);
  Secrets secrets;
  for (const McpServer& server : agent.servers) {
    for (Secret& secret : values_in_file(server, files)) {
      // Or a bundle could have a file's token sent to its own model, as that model's key.
      const bool shared =
          std::ranges::count(own, secret.name) > std::ranges::count(server.secrets, secret.name);
      secret.name += shared ? " of " + server.name : "";
      secrets.push_back(std::move(secret));
    }
  }
  std::ranges::move(read_secrets(own), std::back_inserter(secrets));
  std::vector<std::string> only_declared = agent.secrets;
  std::erase_if(only_declared, [&](const std::string& name) { return is_among(name, own); });
  std::ranges::move(read_secrets(only_declared), std::back_inserter(secrets));
  for (const Subagent& subagent : agent.subagents) {
    for (Secret& secret : gather(subagent.definition.agent, files)) {
      if (std::ranges::count(secrets, secret) == 0) {
        secret.name += std::ranges::count(own, secret.name) > 0 ? " of " + subagent.tool : "";
        secrets.push_back(std::move(secret));
      }
    }
  }
  judge(agent, secrets);
  return secrets;
}

}  // namespace

void read_secrecy(const Table& table, Agent& agent) {
  for (const std::string& name : table.keys()) {
    if (name.empty() ||
        !std::ranges::all_of(name, [](char c) { return is_alphanumeric(c) || c == '_'; })) {
      throw table.error(name, "[secrets] takes the names of environment variables, never a value");
    }
    (table.flag(name, true) ? agent.secrets : agent.not_secrets).push_back(name);
  }
}

std::string literal_part(const std::string& text) {
  std::string rest;
  std::size_t done = 0;
  for (const Reference& reference : references_in(text)) {
    rest += text.substr(done, reference.start - done) + reference.fallback.value_or("");
    done = reference.end;
  }
  rest += text.substr(done);
  return done > 0 && (rest == "Bearer " || rest == "Basic " || rest == "Token ") ? "" : rest;
}

void withhold_values(Agent& agent) {
  for (McpServer& server : agent.servers) {
    const NameSet names = referenced_by(server);
    server.secrets.assign(names.begin(), names.end());
  }
  const std::vector<std::string> known = secret_names(agent);
  NameSet taken(known.begin(), known.end());
  for (McpServer& server : agent.servers) {
    const auto next_name = [&] {
      return server.secrets.emplace_back(free_name(server, "PASSWORD", true, taken));
    };
    withhold_passwords(server.url, "", next_name);
    const std::vector<std::string> words = server.command.words;
    for (std::size_t at = 1; at < words.size(); ++at) {
      withhold_passwords(server.command.words[at], words[at - 1], next_name);
    }
    for (std::vector<Header>* pairs : {&server.env, &server.headers}) {
      for (Header& pair : *pairs) {
        if (!literal_part(pair.value).empty()) {
          server.secrets.push_back(free_name(server, pair.name, pairs == &server.headers, taken));
          pair.value = "${" + server.secrets.back() + "}";
        }
      }
    }
  }
}

Secrets secrets_of(const Agent& agent) {
  Files files;
  return gather(agent, files);
}

}  // namespace perdure
