#include "tools/mcp/transport.hpp"

#include <algorithm>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "support/text.hpp"
#include "tools/external_tool.hpp"
#include "tools/mcp/references.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_waiting_forms = 64;

Json cancelled_form() { return Json::Object{{"action", "cancel"}}; }

}  // namespace

struct McpTransport::Exchange {
  Exchange(std::shared_ptr<McpTransport> transport, const McpRequest& request, OnReply on_reply)
      : owner(std::move(transport)),
        id(++owner->last_id_),
        on_form(request.on_form),
        // The protocol forbids cancelling the handshake.
        cancellable(request.method.starts_with("tools/")),
        done(std::move(on_reply)) {}
  Exchange(const Exchange&) = delete;
  Exchange& operator=(const Exchange&) = delete;

  ~Exchange() {
    if (owner->is_awaited(id) && cancellable) {
      owner->cancel(id);
    }
    owner->forget(id);
  }

  std::shared_ptr<McpTransport> owner;
  std::int64_t id;
  std::function<void(const Json&, Respond)> on_form;
  bool cancellable;
  OnReply done;
  bool has_form = false;  // One that is not answered yet.
  Handle wire;
  Handle asking;
  Handle delivery;
};

Handle McpTransport::ask(const McpRequest& request, OnReply done) {
  auto exchange = std::make_shared<Exchange>(shared_from_this(), request, std::move(done));
  awaited_[exchange->id] = exchange.get();
  exchange->wire = transmit(exchange->id, request);
  return exchange;
}

bool McpTransport::receive(std::string_view text) {
  const std::vector<Json> messages = parse_messages(text);
  for (const Json& message : messages) {
    if (message.find("method") == nullptr) {
      settle(message["id"].integer().value_or(0), reply_in(message));
    } else if (!message["id"].is_null() && !is_modern()) {
      take_request(message);
    }
  }
  return !messages.empty();
}

void McpTransport::take_request(const Json& request) {
  const std::string& method = request["method"].text();
  if (method != elicitation_method) {
    tell(response_to(request,
                     method == "ping" ? std::optional<Json>(Json::Object()) : std::nullopt));
  } else if (forms_.size() == max_waiting_forms) {
    tell(response_to(request, cancelled_form()));
  } else {
    forms_.push_back(request);
    hand_out_forms();
  }
}

// A form does not say which call it belongs to. That shows once the calls without one have ended.
void McpTransport::hand_out_forms() {
  std::vector<Exchange*> calls;
  bool has_calls = false;
  for (const auto& [id, exchange] : awaited_) {
    has_calls = has_calls || exchange->on_form != nullptr;
    if (exchange->on_form && !exchange->has_form) {
      calls.push_back(exchange);
    }
  }
  for (; !has_calls && !forms_.empty(); forms_.pop_front()) {
    tell(response_to(forms_.front(), cancelled_form()));
  }
  if (calls.size() > forms_.size()) {
    return;
  }
  for (Exchange* call : calls) {
    call->has_form = true;
    call->asking = site_.loop->after(0, [this, call, request = std::move(forms_.front())] {
      std::function(call->on_form)(request["params"], [this, call, request](const Json& result) {
        tell(response_to(request, result));
        call->has_form = false;
        hand_out_forms();
      });
    });
    forms_.pop_front();
  }
}

void McpTransport::settle(std::int64_t id, McpReply reply) {
  const auto found = awaited_.find(id);
  if (found == awaited_.end()) {
    return;
  }
  Exchange* exchange = found->second;
  exchange->asking.reset();
  exchange->delivery = site_.loop->after(0, [exchange, whole = std::move(reply)]() mutable {
    exchange->wire.reset();
    std::exchange(exchange->done, {})(std::move(whole));
  });
  forget(id);
}

void McpTransport::settle_all(const McpReply& reply) {
  while (!awaited_.empty()) {
    settle(awaited_.begin()->first, reply);
  }
}

void McpTransport::forget(std::int64_t id) {
  if (awaited_.erase(id) == 0) {
    return;
  }
  hand_out_forms();
  if (awaited_.empty()) {
    on_idle();
  }
}

McpServer filled_in(const McpSite& site) {
  McpServer server = site.server;
  // An import shows `secrets`, so a server gets no other.
  Secrets values;
  for (const std::string& name : server.secrets) {
    values.push_back({name, secret_value(site.tools->secrets, name)});
  }
  std::vector<std::string> missing;
  const auto fill = [&](std::string& text) { text = expand_references(text, values, missing); };
  Secrets own = {{workspace_reference, site.tools->workspace}};
  for (Header& variable : server.env) {
    fill(variable.value);
    own.push_back({variable.name, variable.value});
  }
  for (Header& header : server.headers) {
    fill(header.value);
  }
  values.insert(values.begin(), own.begin(), own.end());
  std::ranges::for_each(server.command.words, fill);
  fill(server.cwd);
  fill(server.url);
  if (!missing.empty()) {
    throw bad_input(fmt::format("it needs {}, which neither the environment nor {} gives here",
                                join(missing, ", "), server.source));
  }
  server.command = {words_at(*site.tools, server.command)};
  return server;
}

}  // namespace perdure
