// The Model that sends requests over HTTP, in any protocol.

#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "runtime/models/backoff.hpp"
#include "runtime/models/key_command.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/failures.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "runtime/models/protocols/services.hpp"
#include "runtime/models/protocols/thoughts.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/models/window_probe.hpp"
#include "support/log.hpp"
#include "support/net/server_events.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// A session sleeps through a longer wait, and then holds nothing of this process.
constexpr Milliseconds longest_quick_wait = 15'000;
constexpr std::size_t longest_failure = 1000;

struct Endpoint {
  ModelSettings settings;
  std::vector<Header> headers;
  Secrets secrets;
  EventLoop* loop;
  HttpClient* http;
  ServiceState* service = nullptr;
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

std::size_t tokens_in_strings(const Json& value) {
  std::size_t tokens = estimate_tokens(value.text());
  for (const Json& item : value.items()) {
    tokens += tokens_in_strings(item);
  }
  for (const auto& [key, member] : value.members()) {
    tokens += is_among(key, {"type", "role", "id", "signature"}) ? 0 : tokens_in_strings(member);
  }
  return tokens;
}

// Every protocol has the model's text, reasoning and arguments in a `delta`.
std::size_t tokens_in(const Json& chunk) {
  const Json::Array& choices = chunk["choices"].items();
  return tokens_in_strings((choices.empty() ? chunk : choices.front())["delta"]);
}

// A server that sends reasoning apart leaves none in the text.
bool has_reasoning(const Json& chunk) {
  const Json::Array& choices = chunk["choices"].items();
  const Json& delta = (choices.empty() ? chunk : choices.front())["delta"];
  return chunk["type"].text().starts_with("response.reasoning") ||
         std::ranges::any_of(std::array{"reasoning_content", "reasoning", "thinking"},
                             [&](const char* field) { return !delta[field].text().empty(); });
}

// What one attempt has received.
struct Reception {
  std::unique_ptr<ReplyReader> reply;
  EventStream events;
  std::optional<LiveText> text;  // From the first reasoning or text on.
  std::string last_event;
  std::size_t written = 0;  // Estimated tokens.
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
    const Milliseconds wait = endpoint_->service->backoff.take_turn(wall_clock());
    if (wait == 0) {
      attempt();
    } else if (wait <= longest_quick_wait) {
      pending_ = endpoint_->loop->after(wait, [this] { take_turn(); });
    } else {
      pending_ = endpoint_->loop->after(
          0, [this, wait] { give_up(transient(endpoint_->service->backoff.trouble()), wait); });
    }
  }

  // The callback may drop this object.
  void give_up(ModelFailure failure, Milliseconds wait) {
    failure.wait = wait;
    failure.never_reached = !endpoint_->service->backoff.was_reached();
    std::exchange(callbacks_.done, {})(std::move(failure));
  }

  // Unlike a keep-alive, each piece of the reply gives the server its whole timeout again.
  void note_progress() {
    const Milliseconds timeout = endpoint_->settings.timeout;
    silence_ = endpoint_->loop->after(timeout, [this, timeout] {
      pending_.reset();
      endpoint_->service->backoff.note_response();  // A wrong address fails sooner.
      retry_or_fail(
          transient(no_reply(*endpoint_, "it made no progress for " + format_duration(timeout))),
          {});
    });
  }

  void attempt() {
    const ModelSettings& settings = endpoint_->settings;
    HttpRequest request{
        .url = request_url(settings), .headers = endpoint_->headers, .body = request_.body};
    sent_at_ = wall_clock();
    note_progress();
    reception_ = {.reply = protocol_of(settings).reader()};
    pending_ = send_with_key(
        *endpoint_->loop, *endpoint_->http, settings, std::move(request),
        [this](const HttpResponse& response) { conclude(response); },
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
          reception_.written += tokens_in(*chunk);
        }
        reception_.last_event = data;
        show(*chunk, text);
      } else {
        reception_.garbled = true;
      }
    }
  }

  void show(const Json& chunk, const std::string& text) {
    if (!reception_.text && has_reasoning(chunk)) {
      reception_.text.emplace();
    } else if (!reception_.text && !text.empty()) {
      const std::optional<bool> known = endpoint_->service->opens_thoughts;
      reception_.text.emplace(known ? *known : is_known_to_open_thoughts(endpoint_->settings.name));
    }
    callbacks_.on_text(reception_.text ? reception_.text->add(text) : "");
  }

  // A reply that was cut off or has only calls may lack the closing tag under any template.
  void separate_thoughts(ModelReplied& reply) const {
    const bool opened = take_out_thoughts(reply);
    if (opened || (reply.finish == Finish::complete && !reply.text.empty())) {
      endpoint_->service->opens_thoughts = opened;
    }
  }

  ModelOutcome streamed_outcome(const HttpResponse& response) {
    receive("\n\n");  // Some servers close without ending their last event.
    ModelOutcome outcome = reception_.reply->finish(origin_of(endpoint_->settings));
    const bool whole =
        reception_.reply->has_ending() || (reception_.ended && reception_.reply->has_message());
    if (!whole || (std::holds_alternative<ModelReplied>(outcome) && reception_.garbled)) {
      return with_usage(
          transient("the model's reply broke off before its end. " + response.problem),
          std::visit([](const auto& known) { return known.usage; }, outcome));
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
    if (!reception_.reply->has_message() &&
        (std::holds_alternative<ModelReplied>(outcome) || !reception_.reply->has_ending())) {
      return transient("the model's server sent no reply in its protocol, but: " +
                       brief(redact(endpoint_->secrets, response.body), 200));
    }
    return outcome;
  }

  void conclude(const HttpResponse& response) {
    silence_.reset();
    if (response.ending != HttpResponse::Ending::unsent) {
      endpoint_->service->backoff.note_response();
    }
    ModelOutcome outcome = outcome_of(response);
    auto* failure = std::get_if<ModelFailure>(&outcome);
    if (failure == nullptr) {
      endpoint_->service->backoff.note_success();
      separate_thoughts(std::get<ModelReplied>(outcome));
      std::exchange(callbacks_.done, {})(std::move(outcome));  // It may drop this object.
      return;
    }
    failure->message = brief(redact(endpoint_->secrets, failure->message), longest_failure);
    weigh_failure(*failure, response.status, endpoint_->settings, *request_.body);
    retry_or_fail(std::move(*failure), response);
  }

  // A stream tells its output last, and what the model wrote before it broke off is billed too.
  [[nodiscard]] bool bill(Usage usage) const {
    const bool counts_first = endpoint_->settings.provider == Provider::anthropic;
    if (reception_.written > 0 && (usage.input == 0 || counts_first)) {
      usage.input = usage.input > 0 ? usage.input : request_.tokens;
      usage.output = std::max(usage.output, reception_.written);
    }
    usage.cost = cost_of(usage, endpoint_->settings);
    return usage == Usage() || callbacks_.on_billed(usage);
  }

  void retry_or_fail(ModelFailure failure, const HttpResponse& response) {
    const bool is_affordable = bill(failure.usage);
    const std::string wish = header_value(response, "x-should-retry");
    if (wish == "false" && failure.kind == ModelFailure::Kind::transient) {
      failure.kind = ModelFailure::Kind::exhausted;  // Only another model can help.
    }
    const bool is_outage = failure.kind == ModelFailure::Kind::transient;
    const bool may_retry = is_worth_retrying(failure) ||
                           (wish == "true" && failure.kind != ModelFailure::Kind::policy);
    const std::optional<Milliseconds> asked = asked_wait(response, failure.message);
    Backoff& backoff = endpoint_->service->backoff;
    if (is_outage) {
      backoff.note_failure(failure.message, sent_at_, wall_clock(), asked);
    }
    ++failures_;
    const Milliseconds wait = may_retry ? std::max(backoff.take_turn(wall_clock()),
                                                   asked.value_or(backoff_delay(failures_)))
                                        : 0;
    if (!may_retry || !is_affordable || wait > longest_quick_wait ||
        failures_ > endpoint_->settings.retries) {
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
    pending_ =
        probe_window(*endpoint_->loop, *endpoint_->http, endpoint_->settings, endpoint_->headers,
                     [this](const ProbeResult& result) { conclude(result); });
  }

  void conclude(const ProbeResult& result) {
    const std::string problem = no_reply(*endpoint_, result.unreachable);
    if (result.opens_thoughts && !endpoint_->service->opens_thoughts.has_value()) {
      endpoint_->service->opens_thoughts = true;
    }
    if (result.unreachable.empty()) {
      std::exchange(done_, {})(result.window);
    } else if (failures_++ < endpoint_->settings.retries) {
      const Milliseconds delay = backoff_delay(failures_);
      warn_of_retry(problem, delay);
      pending_ = endpoint_->loop->after(delay, [this] { attempt(); });
    } else {
      ModelFailure failure = transient(problem);
      failure.wait = backoff_delay(failures_);
      failure.never_reached = !endpoint_->service->backoff.was_reached();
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
    endpoint_.service = shared != nullptr ? &shared->of(endpoint_.settings) : &own_state_;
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
    return send_with_key(*endpoint_.loop, *endpoint_.http, same_host ? settings : ModelSettings(),
                         std::move(request), [done](const HttpResponse& response) {
                           const Json answer = parse_json(response.body).value_or(Json());
                           if (answer["tokens"].is_array()) {
                             done(answer["tokens"].items().size());
                             return;
                           }
                           log_warning(fmt::format(
                               "tokenize_url gave no tokens (status {}), so they are estimated. {}",
                               response.status, response.problem));
                           done(std::nullopt);
                         });
  }

 private:
  ServiceState own_state_;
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
