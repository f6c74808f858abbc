#pragma once

// What the loop asks of a model. A Model is used on the event loop's thread, and must outlive the
// Handles that it returns. Dropping a Handle cancels its request. A failed request is a value given
// to `done`, never an exception.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <variant>

#include "runtime/models/protocols/outcome.hpp"
#include "runtime/models/protocols/request_writer.hpp"
#include "support/net/http.hpp"
#include "support/os/event_loop.hpp"
#include "support/secrets.hpp"

namespace perdure {

class Backoffs;

struct ModelRequest {
  int turn = 0;
  Body body;
  std::size_t tokens = 0;  // Estimated, for an attempt that breaks off before its usage is told.
};

// 0 if the server does not tell. A failure means that there is no server.
using WindowOutcome = std::variant<std::size_t, ModelFailure>;

struct ModelCallbacks {
  std::function<void(std::string_view)> on_text;  // For display only: an attempt may yet fail.
  std::function<void(ModelOutcome)> done;
  std::function<void()> on_retry = [] {};  // The text so far is void.
  // For each attempt that fails and is billed all the same, with its cost. Returns whether
  // another can be afforded.
  std::function<bool(const Usage&)> on_billed = [](const Usage&) { return true; };
};

// The seam between the loop and a model. An implementation retries by itself.
class Model {
 public:
  virtual ~Model() = default;
  [[nodiscard]] virtual Handle ask(ModelRequest request, ModelCallbacks callbacks) = 0;
  [[nodiscard]] virtual Handle find_window(std::function<void(WindowOutcome)> done) = 0;

  // At the model's tokenize_url. Nothing if that fails.
  [[nodiscard]] virtual Handle count_tokens(
      const std::string& text, std::function<void(std::optional<std::size_t>)> done) = 0;
};

// One of the agent's models. Throws bad input if its key is not set or its recording does not
// parse.
[[nodiscard]] std::unique_ptr<Model> connect_model(const Agent& agent,
                                                   const ModelSettings& settings,
                                                   const Secrets& secrets, EventLoop& loop,
                                                   HttpClient& http, Backoffs* shared = nullptr);

// A model behind an HTTP endpoint. It tries again after a transient failure, unless the wait would
// be long. Models with the same `shared` back off together. Throws bad input if its key is not set.
// All that it is given by reference or pointer must outlive it.
[[nodiscard]] std::unique_ptr<Model> remote_model(ModelSettings settings, Secrets secrets,
                                                  EventLoop& loop, HttpClient& http,
                                                  Backoffs* shared = nullptr);

}  // namespace perdure
