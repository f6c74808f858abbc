// Where each service's requests would go, and what the table says of a name. Nothing is sent.

#include "runtime/models/protocols/services.hpp"

#include <cstdlib>
#include <string>
#include <utility>
#include <vector>

#include "runtime/models/model_table.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

// Sets variables for as long as it lasts.
class Environment {
 public:
  explicit Environment(std::vector<Header> variables) : variables_(std::move(variables)) {
    for (const auto& [name, value] : variables_) {
      setenv(name.c_str(), value.c_str(), 1);
    }
  }
  Environment(const Environment&) = delete;
  Environment& operator=(const Environment&) = delete;
  ~Environment() {
    for (const Header& variable : variables_) {
      unsetenv(variable.name.c_str());
    }
  }

 private:
  std::vector<Header> variables_;
};

ModelSettings named(const std::string& name) { return model_at(service_named(name), name, ""); }

std::string row_of(const std::string& name, const std::string& url = "http://proxy.test/v1") {
  return look_up(model_at(nullptr, name, url)).name;
}

}  // namespace

TEST_CASE("a cloud's address follows from its variables and the model's name") {
  const Environment set({{"AWS_REGION", "eu-west-1"},
                         {"AZURE_OPENAI_ENDPOINT", "https://ours.openai.azure.com/openai/v1/"},
                         {"GOOGLE_CLOUD_PROJECT", "p"},
                         {"GOOGLE_CLOUD_LOCATION", "us-east5"}});
  const std::string mantle = "https://bedrock-mantle.eu-west-1.api.aws";
  const std::string runtime = "https://bedrock-runtime.eu-west-1.amazonaws.com";
  const std::string vertex =
      "https://us-east5-aiplatform.googleapis.com/v1/projects/p/locations/us-east5";
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"azure/m", "https://ours.openai.azure.com/openai/v1/responses"},
      {"bedrock/anthropic.m", mantle + "/anthropic/v1/messages"},
      {"bedrock/eu.anthropic.m", runtime + "/anthropic/v1/messages"},
      {"bedrock/openai.gpt-5.5", mantle + "/openai/v1/responses"},
      {"bedrock/global.openai.gpt-6-sol", runtime + "/openai/v1/responses"},
      {"bedrock/openai.gpt-oss-20b", mantle + "/v1/chat/completions"},
      {"vertex/claude-m", vertex + "/publishers/anthropic/models/claude-m:streamRawPredict"},
      {"vertex/gemini-m", vertex + "/endpoints/openapi/chat/completions"}};
  for (const auto& [name, url] : cases) {
    CHECK(request_url(named(name)) == url);
    CHECK(service_at(url) == service_named(name));
  }
  CHECK(named("vertex/gemini-m").name == "google/gemini-m");
  CHECK(dialect_of(named("vertex/gemini-m")).rules.needs_signed_calls);
  CHECK(named("vertex/claude-m").api_key_command.words.at(0) == "gcloud");
}

TEST_CASE("a cloud's variable that is missing or would change the host is named") {
  const Environment set({{"AZURE_OPENAI_ENDPOINT", ""}, {"AWS_REGION", "other.test/"}});
  CHECK_THROWS_WITH(named("azure/m"), says("AZURE_OPENAI_ENDPOINT"));
  CHECK_THROWS_WITH(named("bedrock/m"), says("AWS_REGION"));
}

TEST_CASE("a bare name gets the protocol and the key of a service only at its own host") {
  const ModelSettings model = model_at(nullptr, "m", "https://api.openai.com/v1");
  CHECK(model == named("openai/m"));
  for (const char* url :
       {"https://api.openai.com.other.test/v1",
        "https://bedrock-runtime.s3-us-west-2.amazonaws.com",
        "https://bedrock-runtime.us-x.s3.amazonaws.com", "https://openai.azure.com.other.test"}) {
    CHECK(service_at(url) == nullptr);
  }
}

TEST_CASE("the table knows a model by its service, and behind a proxy only if it is not open") {
  CHECK(look_up(named("anthropic/claude-sonnet-5-5")).name == "anthropic/claude-sonnet-5-5");
  CHECK(look_up(named("openrouter/anthropic/claude-sonnet-5.5")).prices.has_value());
  CHECK(row_of("gpt-5.5") == "openai/gpt-5.5");
  CHECK(row_of("gpt-5.5-2099-01-01") == "openai/gpt-5.5");
  CHECK(row_of("gemini/gemini-2.5-pro") == "gemini/gemini-2.5-pro");
  for (const char* name :
       {"qwen/qwen3-max", "deepseek/deepseek-v3.2", "mistral/devstral-small", "openai/gpt-oss-120b",
        "deepseek-chat", "gpt-5.5-turbo", "gpt-5.", "\"", ""}) {
    CHECK(row_of(name).empty());
  }
  CHECK(look_up(named("ollama/gpt-4o")) == ListedModel{.prices = Prices()});
  CHECK(!look_up(named("ollama/gpt-oss:20b-cloud")).prices);
}

TEST_CASE("at a service's own host, no other service's row holds") {
  ModelSettings model =
      model_at(nullptr, "claude-sonnet-5-5", "https://api.deepseek.com/anthropic");
  model.provider = Provider::anthropic;
  CHECK(look_up(model) == ListedModel());

  model = named("groq/gpt-5.5");
  for (const char* dialect : {"openai", "ollama"}) {
    model.dialect = dialect;
    CHECK(look_up(model) == ListedModel());
  }
}

TEST_CASE("a faster service or a region costs more") {
  const auto output_price = [](const ModelSettings& model) {
    return look_up(model).prices.value().output;
  };
  ModelSettings model = named("openai/gpt-5.5");
  const Money usual = output_price(model);
  model.extra = R"({"service_tier":"priority"})";
  CHECK(output_price(model) > usual);

  const std::string project = "https://aiplatform.googleapis.com/v1/projects/p/locations/";
  CHECK(output_price(model_at(nullptr, "claude-sonnet-5-5", project + "us-east5")) >
        output_price(model_at(nullptr, "claude-sonnet-5-5", project + "global")));
}

}  // namespace perdure
