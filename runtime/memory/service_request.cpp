#include "runtime/memory/service_request.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "runtime/models/protocol.hpp"
#include "runtime/models/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds first_pause = 250;
constexpr Milliseconds longest_pause = 10'000;

class Request {
 public:
  Request(const Memory& memory, const ModelSettings& model, std::string_view path, std::string body,
          std::function<void(ServiceReply)> done)
      : loop_(memory.loop),
        http_(memory.http),
        secrets_(memory.secrets),
        retries_(model.retries),
        request_{.url = api_url(model, path),
                 .body = body_of(std::move(body)),
                 .timeout = model.timeout},
        done_(std::move(done)) {
    try {
      request_.headers = request_headers(model, secrets_);
      send();
    } catch (const Error& error) {
      pending_ = loop_->after(0, [this, why = std::string(error.what())] { fail(why); });
    }
  }

 private:
  void send() {
    pending_ = http_->send(request_, [this](const HttpResponse& response) { read(response); });
  }

  void read(const HttpResponse& response) {
    if (response.ending != HttpResponse::Ending::complete) {
      fail(response.problem);
      return;
    }
    const int status = response.status;
    if (status == 200) {
      std::exchange(done_, {})({parse_json(response.body).value_or(Json())});
      return;
    }
    // llama.cpp says it with a 500.
    const bool too_large = status == 400 || status == 413 || status == 422 ||
                           response.body.find("too large") != std::string::npos;
    const ModelFailure failure = classify_failure(status, redact(secrets_, response.body));
    if (!too_large && failure.kind == ModelFailure::Kind::transient && tries_ < retries_) {
      const Milliseconds pause = retry_after(response).value_or(first_pause << std::min(tries_, 6));
      ++tries_;
      pending_ = loop_->after(std::min(pause, longest_pause), [this] { send(); });
    } else {
      fail(failure.message, too_large);
    }
  }

  void fail(const std::string& why, bool too_large = false) {
    std::exchange(done_, {})({{}, brief(redact(secrets_, why), 400), too_large});
  }

  EventLoop* loop_;
  HttpClient* http_;
  Secrets secrets_;
  int retries_;
  int tries_ = 0;
  HttpRequest request_;
  std::function<void(ServiceReply)> done_;
  Handle pending_;
};

}  // namespace

Handle post_to(const Memory& memory, const ModelSettings& model, std::string_view path, Json body,
               std::function<void(ServiceReply)> done) {
  body.set("model", model.name);
  add_members(body, stored_object(model.extra));
  return std::make_shared<Request>(memory, model, path, serialize(body), std::move(done));
}

// Gemini leaves out an index of 0.
std::optional<std::vector<const Json*>> by_index(const Json& items, std::size_t count) {
  std::vector<const Json*> ordered(count);
  std::int64_t place = 0;
  for (const Json& item : items.items()) {
    const auto index = static_cast<std::size_t>(item["index"].integer().value_or(place++));
    if (index >= count || std::exchange(ordered[index], &item) != nullptr) {
      return std::nullopt;
    }
  }
  return items.items().size() == count ? std::optional(ordered) : std::nullopt;
}

}  // namespace perdure
