#include "runtime/models/window_probe.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "runtime/models/key_command.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/thoughts.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds probe_timeout = 5000;
constexpr std::size_t smallest_ollama_window = 4096;

class Probe {
 public:
  Probe(EventLoop& loop, HttpClient& http, const ModelSettings& model, std::vector<Header> headers,
        std::function<void(ProbeResult)> done)
      : loop_(&loop),
        http_(&http),
        model_(model),
        headers_(std::move(headers)),
        done_(std::move(done)) {
    root_ = api_url(model, "");
    root_.resize(std::min(root_.find('?'), root_.size()));
    root_.resize(root_.size() - (root_.ends_with("/v1") ? 3 : 0));
    if (!protocol_of(model).window_field.empty() && !dialect_of(model).is_local) {
      // The list is in pages, and has no aliases.
      const std::string name = replace_all(model.name, " ", "%20");
      send({.url = api_url(model, "/models/" + name)}, &Probe::read_model);
    } else if (dialect_of(model).window == WindowProbe::any) {
      ask_llama_cpp();
    } else if (dialect_of(model).window == WindowProbe::lm_studio) {
      ask_lm_studio();
    } else {
      ask_model_list();
    }
  }

 private:
  // A connection of its own, so that none is left open to hold up a server with one thread.
  void send(HttpRequest request, void (Probe::*read)(const Json&)) {
    request.headers = headers_;
    request.timeout = request.body ? model_.timeout : probe_timeout;
    request.send_at_most_once = true;
    pending_ = send_with_key(
        *loop_, *http_, model_, std::move(request), [this, read](const HttpResponse& response) {
          if (response.ending == HttpResponse::Ending::unsent) {
            finish({.unreachable = response.problem});
          } else {
            (this->*read)(response.status == 200 ? parse_json(response.body).value_or(Json())
                                                 : Json());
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
      finish({.window = window,
              .opens_thoughts = template_opens_thoughts(props["chat_template"].text())});
    } else {
      ask_model_list();
    }
  }

  void ask_model_list() { send({.url = api_url(model_, "/models")}, &Probe::read_model_list); }

  // The names are vLLM's, OpenRouter's, Mistral's and Groq's.
  void read_model_list(const Json& list) {
    for (const Json& model : list["data"].items()) {
      const std::size_t window =
          std::max({count_of(model["max_model_len"]), count_of(model["context_length"]),
                    count_of(model["max_context_length"]), count_of(model["context_window"])});
      if (window > 0 && model["id"].text() == model_.name) {
        // Under an alias, vLLM has the model's own name as its root.
        finish(
            {.window = window, .opens_thoughts = is_known_to_open_thoughts(model["root"].text())});
        return;
      }
    }
    ask_ollama();
  }

  void ask_lm_studio() { send({.url = root_ + "/api/v0/models"}, &Probe::read_lm_studio); }

  // LM Studio loads a model for its first request, with a window that may be far below its largest.
  void read_lm_studio(const Json& list) {
    for (const Json& model : list["data"].items()) {
      if (model["id"].text() != model_.name) {
        continue;
      }
      if (const std::size_t window = count_of(model["loaded_context_length"]); window > 0) {
        finish({window});
      } else if (std::exchange(loaded_, true)) {
        finish({count_of(model["max_context_length"])});
      } else {
        const Json message = Json::Object{{"role", "user"}, {"content", "Hello."}};
        const Json request = Json::Object{
            {"model", model_.name}, {"max_tokens", 1}, {"messages", Json::Array{message}}};
        send({.url = root_ + "/v1/chat/completions", .body = body_of(serialize(request))},
             &Probe::read_lm_studio_loading);
      }
      return;
    }
    finish({});
  }

  void read_lm_studio_loading(const Json&) { ask_lm_studio(); }

  void ask_ollama() { send({.url = root_ + "/api/ps"}, &Probe::read_ollama); }

  void tell_ollama(const char* path, void (Probe::*read)(const Json&)) {
    send({.url = root_ + path, .body = body_of(serialize(Json::Object{{"model", model_.name}}))},
         read);
  }

  // Ollama lists only the models that are loaded here.
  void read_ollama(const Json& list) {
    for (const Json& model : list["models"].items()) {
      const std::string& name = model["name"].text();
      if ((name == model_.name || name == model_.name + ":latest") &&
          count_of(model["context_length"]) > 0) {
        finish({count_of(model["context_length"])});
        return;
      }
    }
    if (is_in_ollamas_cloud(model_)) {
      tell_ollama("/api/show", &Probe::read_cloud_model);
    } else if (loaded_) {
      // It drops what does not fit without a word, so only the agent file can allow more.
      finish({model_.context_window > 0 ? 0 : smallest_ollama_window});
    } else if (list["models"].is_array()) {
      loaded_ = true;
      tell_ollama("/api/generate", &Probe::read_loading);  // Without a prompt, it only loads.
    } else {
      finish({});
    }
  }

  // A model in the cloud may have been given another name.
  void read_loading(const Json& answer) {
    if (answer["remote_host"].text().empty()) {
      ask_ollama();
    } else {
      tell_ollama("/api/show", &Probe::read_cloud_model);
    }
  }

  // It runs there with its whole window.
  void read_cloud_model(const Json& shown) {
    const Json::Object& facts = shown["model_info"].members();
    const auto found = std::ranges::find_if(
        facts, [](const Json::Member& fact) { return fact.key.ends_with(".context_length"); });
    finish({found != facts.end() ? count_of(found->value) : 0});
  }

  EventLoop* loop_;
  HttpClient* http_;
  ModelSettings model_;
  std::vector<Header> headers_;
  std::function<void(ProbeResult)> done_;
  std::string root_;
  bool loaded_ = false;
  Handle pending_;
};

}  // namespace

Handle probe_window(EventLoop& loop, HttpClient& http, const ModelSettings& model,
                    std::vector<Header> headers, std::function<void(ProbeResult)> done) {
  return std::make_shared<Probe>(loop, http, model, std::move(headers), std::move(done));
}

}  // namespace perdure
