#include "tools/mcp/transport.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "support/text.hpp"
#include "tools/external_tool.hpp"
#include "tools/mcp/references.hpp"

namespace perdure {

struct McpTransport::Exchange {
  Exchange(std::shared_ptr<McpTransport> transport, const McpRequest& request, OnReply on_reply)
      : owner(std::move(transport)),
        id(++owner->last_id_),
        harmless(request.harmless),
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
  bool harmless;
  bool cancellable;
  OnReply done;
  Handle wire;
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
      // A request does not say which of our calls it belongs to.
      const auto harmless = [](const auto& entry) { return entry.second->harmless; };
      tell(response_to(message, !awaited_.empty() && std::ranges::all_of(awaited_, harmless)));
    }
  }
  return !messages.empty();
}

void McpTransport::settle(std::int64_t id, McpReply reply) {
  const auto found = awaited_.find(id);
  if (found == awaited_.end()) {
    return;
  }
  Exchange* exchange = found->second;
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
  if (awaited_.erase(id) > 0 && awaited_.empty()) {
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
