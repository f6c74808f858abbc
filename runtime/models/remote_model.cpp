// The Model that sends requests over HTTP, in any protocol.

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/core.h>

#include "runtime/models/backoff.hpp"
#include "runtime/models/chat_completions.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/protocol.hpp"
#include "runtime/models/services.hpp"
#include "runtime/models/wire.hpp"
#include "support/log.hpp"
#include "support/net/server_events.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct ProbeResult {
  std::size_t window = 0;   // 0 if the server does not tell.
  std::string unreachable;  // Why, if there was no server to ask.
};

constexpr Milliseconds probe_timeout = 5000;
constexpr std::size_t smallest_ollama_window = 4096;

// Asks for the model's window in the ways of Anthropic, llama.cpp, vLLM and Ollama, in turn. Ollama
// drops what does not fit without a word, so for it the answer is never 0.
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
    request.timeout = request.body ? model_.timeout : probe_timeout;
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

// Requests, and their retries.

// A session sleeps through a longer wait, and then holds nothing of this process.
constexpr Milliseconds longest_quick_wait = 15'000;
constexpr std::size_t longest_failure = 1000;

struct Endpoint {
  ModelSettings settings;
  std::vector<Header> headers;
  Secrets secrets;
  EventLoop* loop;
  HttpClient* http;
  Backoff* backoff = nullptr;
};

std::string no_reply(const Endpoint& endpoint, const std::string& problem) {
  return fmt::format("no reply from the model at {}: {}", endpoint.settings.base_url, problem);
}

void warn_of_retry(const std::string& message, Milliseconds delay) {
  log_warning(
      fmt::format("{}; trying again in {:.1f} s", message, static_cast<double>(delay) / 1000));
}

ModelFailure transient(std::string message) {
  return {ModelFailure::Kind::transient, std::move(message)};
}

// Some services send these, or comments or blank lines, for as long as a request waits.
bool is_keep_alive(const Json& chunk) {
  return chunk["type"].text() == "ping" || chunk["type"].text() == "keepalive";
}

// What one attempt has received.
struct Reception {
  std::unique_ptr<ReplyReader> reply;
  EventStream events;
  std::string last_event;
  bool ended = false;
  bool garbled = false;
};

// One request, through all its attempts.
class ModelCall {
 public:
  ModelCall(const Endpoint& endpoint, ModelRequest request, ModelCallbacks callbacks)
      : endpoint_(&endpoint), request_(std::move(request)), callbacks_(std::move(callbacks)) {
    take_turn();
  }

 private:
  // Servers have been seen to answer a streaming request in one piece, so the reply decides.
  static bool is_stream(const HttpResponse& response) {
    return response.status / 100 == 2 &&
           fold_case(header_value(response, "content-type")).starts_with("text/event-stream");
  }

  void take_turn() {
    const Milliseconds wait = endpoint_->backoff->take_turn(wall_clock());
    if (wait == 0) {
      attempt();
    } else if (wait <= longest_quick_wait) {
      pending_ = endpoint_->loop->after(wait, [this] { take_turn(); });
    } else {
      pending_ = endpoint_->loop->after(
          0, [this, wait] { give_up(transient(endpoint_->backoff->trouble()), wait); });
    }
  }

  // The callback may drop this object.
  void give_up(ModelFailure failure, Milliseconds wait) {
    failure.wait = wait;
    failure.never_reached = !endpoint_->backoff->was_reached();
    std::exchange(callbacks_.done, {})(std::move(failure));
  }

  // Unlike a keep-alive, each piece of the reply gives the server its whole timeout again.
  void note_progress() {
    const Milliseconds timeout = endpoint_->settings.timeout;
    silence_ = endpoint_->loop->after(timeout, [this, timeout] {
      pending_.reset();
      endpoint_->backoff->note_response();  // A wrong address fails sooner.
      retry_or_fail(
          transient(no_reply(*endpoint_, "it made no progress for " + format_duration(timeout))),
          {});
    });
  }

  void attempt() {
    const ModelSettings& settings = endpoint_->settings;
    HttpRequest request{.url = api_url(settings, protocol_of(settings).path),
                        .headers = endpoint_->headers,
                        .body = request_.body};
    sent_at_ = wall_clock();
    note_progress();
    reception_ = {protocol_of(settings).reader()};
    pending_ = endpoint_->http->send(
        std::move(request), [this](const HttpResponse& response) { conclude(response); },
        [this](const HttpResponse& response, std::string_view bytes) {
          if (is_stream(response)) {
            receive(bytes);
          } else if (!trim(bytes).empty()) {
            note_progress();
          }
        });
  }

  void receive(std::string_view bytes) {
    for (const std::string& data : reception_.events.feed(bytes)) {
      if (trim(data) == "[DONE]") {
        reception_.ended = true;
      } else if (const std::optional<Json> chunk = parse_wire_json(data)) {
        const std::string text = reception_.reply->add(*chunk);
        if (!text.empty() || (!is_keep_alive(*chunk) && data != reception_.last_event)) {
          note_progress();
        }
        reception_.last_event = data;
        callbacks_.on_text(text);
      } else {
        reception_.garbled = true;
      }
    }
  }

  ModelOutcome streamed_outcome(const HttpResponse& response) {
    receive("\n\n");  // Some servers close without ending their last event.
    ModelOutcome outcome = reception_.reply->finish(origin_of(endpoint_->settings));
    const bool whole =
        reception_.reply->has_ending() || (reception_.ended && reception_.reply->has_message());
    if (std::holds_alternative<ModelReplied>(outcome) && (reception_.garbled || !whole)) {
      return transient("the model's reply broke off before its end. " + response.problem);
    }
    return outcome;
  }

  ModelOutcome outcome_of(const HttpResponse& response) {
    if (response.ending == HttpResponse::Ending::too_large) {
      return ModelFailure{.message = "the model's reply is too large: " + response.problem};
    }
    if (is_stream(response)) {
      return streamed_outcome(response);
    }
    if (response.ending != HttpResponse::Ending::complete) {
      return transient(no_reply(*endpoint_, response.problem));
    }
    if (response.status / 100 != 2) {
      return classify_failure(response.status, redact(endpoint_->secrets, response.body));
    }
    // A reply is redacted field by field later, as its names and signatures have to stay whole.
    reception_.reply->add(parse_wire_json(response.body).value_or(Json()));
    ModelOutcome outcome = reception_.reply->finish(origin_of(endpoint_->settings));
    if (std::holds_alternative<ModelReplied>(outcome) && !reception_.reply->has_message()) {
      return transient("the model's server sent no reply in its protocol, but: " +
                       brief(redact(endpoint_->secrets, response.body), 200));
    }
    return outcome;
  }

  void conclude(const HttpResponse& response) {
    silence_.reset();
    if (response.ending != HttpResponse::Ending::unsent) {
      endpoint_->backoff->note_response();
    }
    ModelOutcome outcome = outcome_of(response);
    auto* failure = std::get_if<ModelFailure>(&outcome);
    if (failure == nullptr) {
      endpoint_->backoff->note_success();
      std::exchange(callbacks_.done, {})(std::move(outcome));  // It may drop this object.
      return;
    }
    failure->message = brief(redact(endpoint_->secrets, failure->message), longest_failure);
    const std::string_view image_part = protocol_of(endpoint_->settings).image_part;
    failure->about_images =
        failure->about_images && request_.body->find(image_part) != std::string::npos;
    if (failure->about_images) {
      failure->kind = ModelFailure::Kind::permanent;  // llama.cpp refuses one with a 500.
    }
    retry_or_fail(std::move(*failure), response);
  }

  void retry_or_fail(ModelFailure failure, const HttpResponse& response) {
    const std::string wish = header_value(response, "x-should-retry");
    if (wish == "false" && failure.kind == ModelFailure::Kind::transient) {
      failure.kind = ModelFailure::Kind::exhausted;  // Only another model can help.
    }
    const bool is_outage = failure.kind == ModelFailure::Kind::transient;
    const bool may_retry = wish == "true" || is_outage;
    const std::optional<Milliseconds> asked = asked_wait(response, failure.message);
    Backoff& backoff = *endpoint_->backoff;
    if (is_outage) {
      backoff.note_failure(failure.message, sent_at_, wall_clock(), asked);
    }
    ++failures_;
    const Milliseconds wait = may_retry ? std::max(backoff.take_turn(wall_clock()),
                                                   asked.value_or(backoff_delay(failures_)))
                                        : 0;
    if (!may_retry || wait > longest_quick_wait || failures_ > endpoint_->settings.retries) {
      give_up(std::move(failure), wait);
      return;
    }
    warn_of_retry(failure.message, wait);
    callbacks_.on_retry();
    pending_ = endpoint_->loop->after(wait, [this] { take_turn(); });
  }

  const Endpoint* endpoint_;
  ModelRequest request_;
  ModelCallbacks callbacks_;
  Reception reception_;
  int failures_ = 0;
  Milliseconds sent_at_ = 0;
  Handle silence_;
  Handle pending_;
};

// A server that is still starting must not be taken for one that does not tell its window.
class WindowQuery {
 public:
  WindowQuery(const Endpoint& endpoint, std::function<void(WindowOutcome)> done)
      : endpoint_(&endpoint), done_(std::move(done)) {
    attempt();
  }

 private:
  void attempt() {
    pending_ = std::make_shared<Probe>(*endpoint_->http, endpoint_->settings, endpoint_->headers,
                                       [this](const ProbeResult& result) { conclude(result); });
  }

  void conclude(const ProbeResult& result) {
    const std::string problem = no_reply(*endpoint_, result.unreachable);
    if (result.unreachable.empty()) {
      std::exchange(done_, {})(result.window);
    } else if (failures_++ < endpoint_->settings.retries) {
      const Milliseconds delay = backoff_delay(failures_);
      warn_of_retry(problem, delay);
      pending_ = endpoint_->loop->after(delay, [this] { attempt(); });
    } else {
      ModelFailure failure = transient(problem);
      failure.wait = backoff_delay(failures_);
      failure.never_reached = !endpoint_->backoff->was_reached();
      std::exchange(done_, {})(std::move(failure));
    }
  }

  const Endpoint* endpoint_;
  std::function<void(WindowOutcome)> done_;
  int failures_ = 0;
  Handle pending_;
};

class RemoteModel final : public Model {
 public:
  RemoteModel(Endpoint endpoint, Backoffs* shared) : endpoint_(std::move(endpoint)) {
    endpoint_.backoff = shared != nullptr ? &shared->of(endpoint_.settings) : &own_backoff_;
  }

  Handle ask(ModelRequest request, ModelCallbacks callbacks) override {
    return std::make_shared<ModelCall>(endpoint_, std::move(request), std::move(callbacks));
  }

  Handle find_window(std::function<void(WindowOutcome)> done) override {
    if (window_ || dialect_of(endpoint_.settings).window == WindowProbe::none) {
      return endpoint_.loop->after(0, [this, done] { done(window_.value_or(0)); });
    }
    return std::make_shared<WindowQuery>(endpoint_, [this, done](const WindowOutcome& outcome) {
      if (const auto* tokens = std::get_if<std::size_t>(&outcome)) {
        window_ = *tokens;
      }
      done(outcome);
    });
  }

  // llama.cpp reads `content` and answers with `tokens`; vLLM reads `prompt`.
  Handle count_tokens(const std::string& text,
                      std::function<void(std::optional<std::size_t>)> done) override {
    constexpr Milliseconds patience = 30'000;
    const ModelSettings& settings = endpoint_.settings;
    const bool same_host = url_host(settings.tokenize_url) == url_host(settings.base_url);
    HttpRequest request{.url = settings.tokenize_url,
                        .headers = same_host ? endpoint_.headers : std::vector<Header>(),
                        .body = body_of(serialize(Json::Object{
                            {"model", settings.name}, {"content", text}, {"prompt", text}})),
                        .timeout = patience};
    return endpoint_.http->send(std::move(request), [done](const HttpResponse& response) {
      const Json answer = parse_json(response.body).value_or(Json());
      if (answer["tokens"].is_array()) {
        done(answer["tokens"].items().size());
        return;
      }
      log_warning(fmt::format("tokenize_url gave no tokens (status {}), so they are estimated. {}",
                              response.status, response.problem));
      done(std::nullopt);
    });
  }

 private:
  Backoff own_backoff_;
  Endpoint endpoint_;
  std::optional<std::size_t> window_;
};

}  // namespace

std::unique_ptr<Model> remote_model(ModelSettings settings, Secrets secrets, EventLoop& loop,
                                    HttpClient& http, Backoffs* shared) {
  std::vector<Header> headers = request_headers(settings, secrets);
  return std::make_unique<RemoteModel>(
      Endpoint{std::move(settings), std::move(headers), std::move(secrets), &loop, &http}, shared);
}

}  // namespace perdure
