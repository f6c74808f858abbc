#include "tools/mcp/handshake.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

namespace perdure {
namespace {

using Ending = McpReply::Ending;

// Some legacy servers ignore what they do not know. It need not cover a slow start: a modern server
// then refuses `initialize`, and is asked again.
constexpr Milliseconds probe_patience = 2000;

constexpr std::int64_t header_mismatch = -32020;
constexpr std::int64_t missing_capability = -32021;
constexpr std::int64_t unsupported_revision = -32022;

McpReply no_common_revision(const Json& offered) {
  return {
      .ending = Ending::refused,
      .problem = fmt::format("it speaks the revision {}, and Perdure those from 2024-11-05 to {}",
                             serialize(offered), modern_revision)};
}

// `done` may destroy this object.
class Handshake {
 public:
  Handshake(const McpSite& site, std::shared_ptr<McpTransport> transport, bool probe, OnReply done)
      : transport_(std::move(transport)),
        harmless_(site.server.defaults.effect == Effect::none),
        done_(std::move(done)) {
    if (!probe) {
      initialize();
      return;
    }
    discover();
    if (site.server.url.empty()) {
      timer_ = site.loop->after(probe_patience, [this] { initialize(); });
    }
  }

 private:
  void ask(const McpRequest& request, void (Handshake::*next)(McpReply)) {
    pending_ = transport_->ask(request, std::bind_front(next, this));
  }

  void discover() {
    transport_->speak(modern_revision);
    ask({.method = "server/discover"}, &Handshake::discovered);
  }

  void discovered(McpReply reply) {
    timer_.reset();
    ++probes_answered_;
    const std::int64_t code = reply.value["code"].integer().value_or(0);
    const Json offered = code == unsupported_revision ? reply.value["data"]["supported"]
                                                      : reply.value["supportedVersions"];
    const auto is_legacy = [](const Json& revision) { return is_legacy_revision(revision.text()); };
    const bool modern = std::ranges::count(offered.items(), modern_revision, &Json::text) > 0;
    const bool hopeless = reply.ending == Ending::unsent || code == header_mismatch ||
                          code == missing_capability ||
                          transport_->state() != McpTransport::State::open;
    if (modern && reply.ending == Ending::refused && probes_answered_ == 1) {
      discover();
    } else if (modern || (hopeless && reply.ending != Ending::answered)) {
      finish(std::move(reply));
    } else if (offered.is_array() && std::ranges::none_of(offered.items(), is_legacy)) {
      finish(no_common_revision(offered));
    } else if (refusal_) {
      finish(std::move(*refusal_));
    } else {
      initialize();
    }
  }

  void initialize() {
    transport_->speak("");
    ask(initialize_request(harmless_), &Handshake::initialized);
  }

  void initialized(McpReply reply) {
    const Json& revision = reply.value["protocolVersion"];
    if (reply.ending == Ending::refused && probes_answered_ == 0) {
      refusal_ = std::move(reply);
      discover();
    } else if (reply.ending != Ending::answered) {
      finish(std::move(reply));
    } else if (!is_legacy_revision(revision.text())) {
      finish(no_common_revision(revision));
    } else {
      transport_->speak(revision.text());
      ask({.method = "notifications/initialized"}, &Handshake::finish);
    }
  }

  void finish(McpReply reply) { std::exchange(done_, {})(std::move(reply)); }

  std::shared_ptr<McpTransport> transport_;
  bool harmless_;
  OnReply done_;
  int probes_answered_ = 0;
  std::optional<McpReply> refusal_;  // Of `initialize`.
  Handle pending_;
  Handle timer_;
};

}  // namespace

Handle shake_hands(const McpSite& site, std::shared_ptr<McpTransport> transport, bool probe,
                   OnReply done) {
  return std::make_shared<Handshake>(site, std::move(transport), probe, std::move(done));
}

}  // namespace perdure
