#include "runtime/models/remote_model.hpp"

#include <algorithm>
#include <random>
#include <utility>

#include <fmt/core.h>

#include "runtime/models/chat_completions.hpp"
#include "runtime/models/protocol.hpp"
#include "runtime/models/services.hpp"
#include "runtime/models/window_probe.hpp"
#include "support/log.hpp"
#include "support/net/server_events.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds longest_retry_after = 120'000;
constexpr std::size_t longest_failure = 1000;

struct Endpoint {
  ModelSettings settings;
  std::vector<Header> headers;
  Secrets secrets;
  EventLoop* loop;
  HttpClient* http;
};

// Half a second, doubling to eight, less up to a quarter so that clients drift apart.
Milliseconds backoff(int failures) {
  const Milliseconds full = Milliseconds{500} << std::min(failures - 1, 4);
  return full - static_cast<Milliseconds>(std::random_device()() % (full / 4));
}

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

// What one attempt has received.
struct Reception {
  std::unique_ptr<ReplyReader> reply;
  EventStream events;
  bool ended = false;
  bool garbled = false;
};

// One request, through all its attempts.
class Asking {
 public:
  Asking(const Endpoint& endpoint, ModelRequest request, ModelCallbacks callbacks)
      : endpoint_(&endpoint), request_(std::move(request)), callbacks_(std::move(callbacks)) {
    attempt();
  }

 private:
  // Servers have been seen to answer a streaming request in one piece, so the reply decides.
  static bool is_stream(const HttpResponse& response) {
    return response.status / 100 == 2 &&
           fold_case(header_value(response, "content-type")).starts_with("text/event-stream");
  }

  void attempt() {
    const ModelSettings& settings = endpoint_->settings;
    HttpRequest request{.url = api_url(settings, protocol_of(settings).path),
                        .headers = endpoint_->headers,
                        .body = request_.body,
                        .idle_timeout = settings.timeout};
    reception_ = {protocol_of(settings).reader()};
    pending_ = endpoint_->http->send(
        std::move(request), [this](const HttpResponse& response) { conclude(response); },
        [this](const HttpResponse& response, std::string_view bytes) {
          if (is_stream(response)) {
            receive(bytes);
          }
        });
  }

  void receive(std::string_view bytes) {
    for (const std::string& data : reception_.events.feed(bytes)) {
      if (trim(data) == "[DONE]") {
        reception_.ended = true;
      } else if (const std::optional<Json> chunk = parse_wire_json(data)) {
        callbacks_.on_text(reception_.reply->add(*chunk));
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
    ModelOutcome outcome = outcome_of(response);
    if (auto* failure = std::get_if<ModelFailure>(&outcome)) {
      failure->message = brief(redact(endpoint_->secrets, failure->message), longest_failure);
      const std::string_view image_part = protocol_of(endpoint_->settings).image_part;
      failure->about_images =
          failure->about_images && request_.body->find(image_part) != std::string::npos;
      if (failure->about_images) {
        failure->kind = ModelFailure::Kind::permanent;  // llama.cpp refuses one with a 500.
      }
      const std::string wish = header_value(response, "x-should-retry");
      const bool retry =
          wish == "true" || (wish != "false" && failure->kind == ModelFailure::Kind::transient);
      const Milliseconds delay = retry_after(response).value_or(backoff(failures_ + 1));
      if (retry && delay <= longest_retry_after && failures_++ < endpoint_->settings.retries) {
        warn_of_retry(failure->message, delay);
        callbacks_.on_retry();
        pending_ = endpoint_->loop->after(delay, [this] { attempt(); });
        return;
      }
    }
    // The callback may drop this object.
    std::exchange(callbacks_.done, {})(std::move(outcome));
  }

  const Endpoint* endpoint_;
  ModelRequest request_;
  ModelCallbacks callbacks_;
  Reception reception_;
  int failures_ = 0;
  Handle pending_;
};

// A server that is still starting must not be taken for one that does not tell its window.
class Probing {
 public:
  Probing(const Endpoint& endpoint, std::function<void(WindowOutcome)> done)
      : endpoint_(&endpoint), done_(std::move(done)) {
    attempt();
  }

 private:
  void attempt() {
    pending_ = probe_window(*endpoint_->http, endpoint_->settings, endpoint_->headers,
                            [this](const ProbeResult& result) { conclude(result); });
  }

  void conclude(const ProbeResult& result) {
    const std::string problem = no_reply(*endpoint_, result.unreachable);
    if (result.unreachable.empty()) {
      std::exchange(done_, {})(result.window);
    } else if (failures_++ < endpoint_->settings.retries) {
      const Milliseconds delay = backoff(failures_);
      warn_of_retry(problem, delay);
      pending_ = endpoint_->loop->after(delay, [this] { attempt(); });
    } else {
      std::exchange(done_, {})(transient(problem));
    }
  }

  const Endpoint* endpoint_;
  std::function<void(WindowOutcome)> done_;
  int failures_ = 0;
  Handle pending_;
};

class RemoteModel final : public Model {
 public:
  explicit RemoteModel(Endpoint endpoint) : endpoint_(std::move(endpoint)) {}

  Handle ask(ModelRequest request, ModelCallbacks callbacks) override {
    return std::make_shared<Asking>(endpoint_, std::move(request), std::move(callbacks));
  }

  Handle find_window(std::function<void(WindowOutcome)> done) override {
    if (window_ || dialect_of(endpoint_.settings).window == WindowProbe::none) {
      return endpoint_.loop->after(0, [this, done] { done(window_.value_or(0)); });
    }
    return std::make_shared<Probing>(endpoint_, [this, done](const WindowOutcome& outcome) {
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
  Endpoint endpoint_;
  std::optional<std::size_t> window_;
};

}  // namespace

std::unique_ptr<Model> remote_model(ModelSettings settings, Secrets secrets, EventLoop& loop,
                                    HttpClient& http) {
  std::vector<Header> headers = request_headers(settings, secrets);
  return std::make_unique<RemoteModel>(
      Endpoint{std::move(settings), std::move(headers), std::move(secrets), &loop, &http});
}

}  // namespace perdure
