#include "runtime/models/window_probe.hpp"

#include <algorithm>
#include <utility>

#include "runtime/models/protocol.hpp"
#include "runtime/models/services.hpp"
#include "runtime/models/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds patience = 5000;
constexpr std::size_t smallest_ollama_window = 4096;

class Probe {
 public:
  Probe(HttpClient& http, const ModelSettings& model, std::vector<Header> headers,
        std::function<void(ProbeResult)> done)
      : http_(&http), model_(model), headers_(std::move(headers)), done_(std::move(done)) {
    root_ = api_url(model, "");
    root_.resize(std::min(root_.find('?'), root_.size()));
    root_.resize(root_.size() - (root_.ends_with("/v1") ? 3 : 0));
    if (!protocol_of(model).window_field.empty()) {
      // The list is in pages, and has no aliases.
      const std::string name = replace_all(model.name, " ", "%20");
      send({.url = api_url(model, "/models/" + name)}, &Probe::read_model);
    } else if (dialect_of(model).window == WindowProbe::any) {
      ask_llama_cpp();
    } else {
      ask_model_list();
    }
  }

 private:
  // A connection of its own, so that none is left open to hold up a server with one thread.
  void send(HttpRequest request, void (Probe::*read)(const Json&)) {
    request.headers = headers_;
    request.timeout = request.body ? model_.timeout : patience;
    request.send_at_most_once = true;
    pending_ = http_->send(std::move(request), [this, read](const HttpResponse& response) {
      if (response.ending == HttpResponse::Ending::unsent) {
        finish({.unreachable = response.problem});
      } else {
        (this->*read)(response.status == 200 ? parse_json(response.body).value_or(Json()) : Json());
      }
    });
  }

  void finish(ProbeResult result) { std::exchange(done_, {})(std::move(result)); }

  void read_model(const Json& model) {
    if (const std::size_t window = count_of(model[protocol_of(model_).window_field])) {
      finish({window});
    } else {
      ask_llama_cpp();
    }
  }

  void ask_llama_cpp() { send({.url = root_ + "/props"}, &Probe::read_llama_cpp); }

  void read_llama_cpp(const Json& props) {
    if (const std::size_t window = count_of(props["default_generation_settings"]["n_ctx"])) {
      finish({window});
    } else {
      ask_model_list();
    }
  }

  void ask_model_list() { send({.url = api_url(model_, "/models")}, &Probe::read_model_list); }

  // The names are vLLM's, OpenRouter's and Mistral's.
  void read_model_list(const Json& list) {
    for (const Json& model : list["data"].items()) {
      const std::size_t window =
          std::max({count_of(model["max_model_len"]), count_of(model["context_length"]),
                    count_of(model["max_context_length"])});
      if (window > 0 && model["id"].text() == model_.name) {
        finish({window});
        return;
      }
    }
    send({.url = root_ + "/api/ps"}, &Probe::read_ollama);
  }

  // Ollama lists only the models that are loaded, and a request without a prompt loads one.
  void read_ollama(const Json& list) {
    for (const Json& model : list["models"].items()) {
      const std::string& name = model["name"].text();
      if ((name == model_.name || name == model_.name + ":latest") &&
          count_of(model["context_length"]) > 0) {
        finish({count_of(model["context_length"])});
        return;
      }
    }
    if (loaded_ || !list["models"].is_array()) {
      finish({loaded_ ? smallest_ollama_window : 0});
      return;
    }
    loaded_ = true;
    send({.url = root_ + "/api/generate",
          .body = body_of(serialize(Json::Object{{"model", model_.name}}))},
         &Probe::read_loading);
  }

  void read_loading(const Json&) { send({.url = root_ + "/api/ps"}, &Probe::read_ollama); }

  HttpClient* http_;
  ModelSettings model_;
  std::vector<Header> headers_;
  std::function<void(ProbeResult)> done_;
  std::string root_;
  bool loaded_ = false;
  Handle pending_;
};

}  // namespace

Handle probe_window(HttpClient& http, const ModelSettings& model, std::vector<Header> headers,
                    std::function<void(ProbeResult)> done) {
  return std::make_shared<Probe>(http, model, std::move(headers), std::move(done));
}

}  // namespace perdure
