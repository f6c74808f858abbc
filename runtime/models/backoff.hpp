#pragma once

// When to ask a model's service again. Nothing here waits, and the caller gives the time. An object
// is for one thread.

#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <tuple>

#include "state/definition/model_settings.hpp"
#include "support/net/http.hpp"

namespace perdure {

// The wait that a service asks for: in a header, in the body of an error, or in `message`, which is
// the text of an error in a stream.
[[nodiscard]] std::optional<Milliseconds> asked_wait(const HttpResponse& response,
                                                     std::string_view message);

// Half a second after the first failure, doubling to half a minute, less up to a quarter at random.
[[nodiscard]] Milliseconds backoff_delay(int failures);

// What the requests to one service know of its trouble. It holds all of them back for as long as
// the service has asked, or once two rounds of them in a row have failed. Those that are held form
// a line: the first finds out whether the service is back, and the rest follow ever faster.
class Backoff {
 public:
  // 0 if a request may go now. Otherwise this takes a place in the line, and gives the time until
  // then, when the caller is to ask again.
  [[nodiscard]] Milliseconds take_turn(Milliseconds now);

  // Requests that were under way together are one round, so the caller says when its own was sent.
  void note_failure(std::string message, Milliseconds sent_at, Milliseconds now,
                    std::optional<Milliseconds> asked);
  void note_success() { failed_rounds_ = 0; }

  // The latest failure, for a request that is held back without having met one.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

  void note_response() { was_reached_ = true; }
  [[nodiscard]] bool was_reached() const { return was_reached_; }

 private:
  std::string trouble_;
  Milliseconds held_until_ = 0;
  Milliseconds failed_at_ = 0;  // When the latest round's first failure came.
  int failed_rounds_ = 0;
  int in_line_ = 0;
  bool was_reached_ = false;
};

// What a process has learned of one model at one service.
struct ServiceState {
  Backoff backoff;
  // Whether its replies begin inside a think block: by the last one, or else by its chat template.
  std::optional<bool> opens_thoughts;
};

// Services count requests by key and model, so each such pair at an address has its own state.
class Backoffs {
 public:
  // It lasts as long as this object.
  [[nodiscard]] ServiceState& of(const ModelSettings& model) {
    return by_service_[{model.base_url, model.api_key_env, model.name}];
  }

 private:
  std::map<std::tuple<std::string, std::string, std::string>, ServiceState> by_service_;
};

}  // namespace perdure
