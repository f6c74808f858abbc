#include <fstream>
#include <utility>

#include "runtime/agent/agent_file.hpp"
#include "support/net/http.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

constexpr const char* proxy = "http://proxy.test/v1";

Agent agent_of(const std::string& keys, const ModelOverride& given = {}) {
  const Scratch scratch;
  const std::string path = scratch.path() / "agent.toml";
  std::ofstream(path) << "[model]\n" << keys;
  return read_agent_file(path, given, {}, {"auto"}).agent;
}

// The protocol, name, host and key.
std::string address_of(const Agent& agent) {
  const ModelSettings& model = agent.model.value();
  return model.provider.substr(model.provider.find('_') + 1) + " " + model.name + " " +
         url_host(model.base_url) + (model.api_key_env.empty() ? "" : " " + model.api_key_env);
}

std::string address(const std::string& keys, const ModelOverride& given = {}) {
  return address_of(agent_of(keys, given));
}

std::string on(const std::string& url, const std::string& name) {
  return "base_url = '" + url + "'\nname = '" + name + "'\n";
}

}  // namespace

TEST_CASE("a prefix gives the protocol, the server and the key") {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"anthropic/m", "anthropic m api.anthropic.com ANTHROPIC_API_KEY"},
      {"openai/m", "responses m api.openai.com OPENAI_API_KEY"},
      {"gemini/m", "chat m generativelanguage.googleapis.com GEMINI_API_KEY"},
      {"deepseek/m", "chat m api.deepseek.com DEEPSEEK_API_KEY"},
      {"qwen/m", "chat m dashscope-intl.aliyuncs.com DASHSCOPE_API_KEY"},
      {"mistral/m", "chat m api.mistral.ai MISTRAL_API_KEY"},
      {"openrouter/qwen/m", "chat qwen/m openrouter.ai OPENROUTER_API_KEY"},
      {"groq/openai/gpt-oss-20b", "chat openai/gpt-oss-20b api.groq.com GROQ_API_KEY"},
      {"xai/m", "chat m api.x.ai XAI_API_KEY"},
      {"lmstudio/qwen/m", "chat qwen/m 127.0.0.1"},
      {"ollama/m:8b", "chat m:8b 127.0.0.1"}};
  for (const auto& [name, expected] : cases) {
    CHECK(address("name = '" + name + "'") == expected);
    CHECK(address("", {name}) == expected);
    CHECK(address("name = 'anthropic/other'", {name}) == expected);
  }
}

TEST_CASE("what the file says comes before what a prefix implies") {
  CHECK(address("name = 'openai/m'\nprovider = 'openai-chat'\napi_key_env = 'MINE'") ==
        "chat m api.openai.com MINE");
  CHECK(address("name = 'm'\nprovider = 'anthropic'") ==
        "anthropic m api.anthropic.com ANTHROPIC_API_KEY");
  CHECK(address(on("https://api.anthropic.com", "anthropic/m")) ==
        "anthropic m api.anthropic.com ANTHROPIC_API_KEY");
  CHECK(address(on(proxy, "anthropic/m")) == "chat anthropic/m proxy.test");
  CHECK(agent_of("context_window = 999", {"anthropic/m"}).model.value().context_window == 999);
}

TEST_CASE("an open model keeps its whole name on another server") {
  for (const std::string name : {"qwen/m", "openai/gpt-oss-20b"}) {
    const std::string expected = "chat " + name + " proxy.test";
    CHECK(address(on(proxy, name)) == expected);
    CHECK(address(on(proxy, "other"), {name}) == expected);
    CHECK(address("name = '" + name + "'", {"", proxy}) == expected);
    CHECK(address("", {name, proxy}) == expected);
    CHECK(address("name = 'anthropic/m'", {name, proxy}) == expected);
  }
  CHECK(address("", {"anthropic/m", "https://openrouter.ai/api/v1"}) ==
        "chat anthropic/m openrouter.ai OPENROUTER_API_KEY");
  CHECK(address("", {"qwen/m", "https://dashscope.aliyuncs.com/compatible-mode/v1"}) ==
        "chat m dashscope.aliyuncs.com DASHSCOPE_API_KEY");
}

TEST_CASE("a proxy gets the protocol, and a key only on request") {
  CHECK(address("", {"anthropic/m", proxy}) == "anthropic m proxy.test");
  CHECK(address("", {"anthropic/m", proxy, "PATH"}) == "anthropic m proxy.test PATH");
  CHECK(agent_of("", {"mistral/m", proxy}).model.value().dialect == "mistral");

  Agent agent = agent_of("name = 'anthropic/m'\nenv = ['T']\nheaders = {a = '${T}', b = 'plain'}");
  override_model(agent, {"", proxy});
  CHECK(address_of(agent) == "anthropic m proxy.test");
  CHECK(agent.model.value().headers == std::vector<Header>{{"b", "plain"}});
  override_model(agent, {"anthropic/larger"});
  CHECK(address_of(agent) == "anthropic larger proxy.test");
}

TEST_CASE("another provider starts from nothing, and another name does not") {
  const Agent before = agent_of(
      "name = 'openai/m'\napi_key_env = 'MINE'\nheaders = {a = 'b'}\nextra = {seed = 1}\n"
      "context_window = 999\nmax_output_tokens = 99\nimages = false\n"
      "prices = {input = 1, output = 2}\ntokenize_url = 'http://count.test'");
  Agent agent = before;
  override_model(agent, {"anthropic/m"});
  CHECK(agent.model == agent_of("name = 'anthropic/m'").model);

  agent = before;
  override_model(agent, {"openai/larger"});
  CHECK(std::exchange(agent.model.value().name, "m") == "larger");
  CHECK(agent.model == before.model);
}

TEST_CASE("prices and fallbacks are read, and a limit on cost needs the prices of each") {
  const std::string model = "name = 'openai/m'\nprices = {input = 2, output = 8, cached = 0.5}\n";
  const Agent agent = agent_of(model + "[fallback]\nname = 'ollama/m'");
  CHECK(agent.model.value().prices ==
        Prices{2 * money_unit, money_unit / 2, 2 * money_unit, 8 * money_unit});
  CHECK(agent.fallbacks.at(0).dialect == "ollama");

  const std::string limited = model + "[limits]\ncost = 1\n[[fallback]]\nname = 'mistral/m'\n";
  CHECK_THROWS_WITH(agent_of(limited), says("under [[fallback]], a limit on cost needs"));
  const std::string priced = limited + "prices = {input = 0, output = 1}";
  CHECK(agent_of(priced, {"mistral/m"}).fallbacks.empty());
  CHECK_THROWS_WITH(agent_of(priced, {"anthropic/m"}), says("the prices of anthropic/m"));
}

TEST_CASE("a model's mistakes are named") {
  CHECK_THROWS_WITH(agent_of("name = 'antropic/m'"), says("starts with anthropic/"));
  CHECK_THROWS_WITH(agent_of("name = 'anthropic/m'\nextra = {max_tokens = 9}"),
                    says("max_output_tokens"));
  CHECK_THROWS_WITH(agent_of("name = 'openai/m'\nextra = {store = true}"), says("'store'"));
  CHECK_THROWS_WITH(agent_of("name = 'openai/m'\nprices = {input = 1}"), says("'output'"));
  CHECK_THROWS_WITH(agent_of("name = 'openai/m'\nheaders = {api-key = 'x'}"), says("a secret"));
}

}  // namespace perdure
