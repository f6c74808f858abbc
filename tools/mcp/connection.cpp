#include "tools/mcp/connection.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/core.h>

#include "support/log.hpp"
#include "support/os/shortage.hpp"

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

// Finds a revision that both sides speak, and makes the transport ready for requests in it. Only
// with `probe` is the modern one tried first. The reply is `answered` on success, and `done` may
// destroy this object.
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

using State = McpTransport::State;

constexpr Milliseconds poll_interval = 20;
constexpr Milliseconds least_patience = 10'000;
constexpr int max_openings = 2;  // For one request.

}  // namespace

// One request on its way. `done` may destroy this object.
class McpConnection::Request {
 public:
  Request(std::shared_ptr<McpConnection> connection, McpRequest request, std::string session,
          Milliseconds timeout, OnReply done)
      : connection_(std::move(connection)),
        request_(std::move(request)),
        session_(std::move(session)),
        timeout_(timeout),
        done_(std::move(done)) {
    // An investigation counts on a remote call to be over one timeout after its start. The time
    // that a process takes to start is not the call's.
    if (is_remote()) {
      start_timer();
    }
    advance_after(0);
  }

 private:
  [[nodiscard]] bool is_remote() const { return !connection_->server().url.empty(); }

  void start_timer() {
    timer_ = connection_->loop().after(timeout_, [this] {
      finish({.ending = sent_ ? Ending::lost : Ending::unsent,
              .problem = "timed out after " + format_duration(timeout_)});
    });
  }

  void advance_after(Milliseconds delay) {
    pending_ = connection_->loop().after(delay, [this] { advance(); });
  }

  void advance() {
    if (connection_->is_open()) {
      send();
    } else if (++openings_ > max_openings) {
      finish({.ending = Ending::unsent, .problem = std::move(problem_), .shortage = shortage_});
    } else {
      pending_ = connection_->open([this](const McpReply& opened) {
        if (opened.ending != Ending::answered) {
          problem_ = opened.problem;
          shortage_ = opened.shortage;
          openings_ = max_openings;
        }
        advance_after(0);
      });
    }
  }

  void send() {
    if (!timer_) {
      start_timer();
    }
    McpTransport& transport = *connection_->transport_;
    if (!session_.empty() && !transport.claim(session_)) {
      advance_after(poll_interval);
      return;
    }
    sent_ = true;
    pending_ = transport.ask(request_, [this](McpReply reply) {
      if (reply.ending != Ending::stale) {
        finish(std::move(reply));
        return;
      }
      sent_ = false;
      problem_ = std::move(reply.problem);
      advance_after(0);
    });
  }

  void finish(McpReply reply) {
    pending_.reset();
    timer_.reset();
    std::exchange(done_, {})(std::move(reply));
  }

  std::shared_ptr<McpConnection> connection_;
  McpRequest request_;
  std::string session_;
  Milliseconds timeout_;
  OnReply done_;
  int openings_ = 0;
  bool sent_ = false;
  bool shortage_ = false;
  std::string problem_ = "it closes each connection at once";
  Handle pending_;
  Handle timer_;
};

Handle McpConnection::send(McpRequest request, std::string session, Milliseconds timeout,
                           OnReply done) {
  return std::make_shared<Request>(shared_from_this(), std::move(request), std::move(session),
                                   timeout, std::move(done));
}

void McpConnection::close() {
  opening_.reset();
  deadline_.reset();
  if (transport_) {
    transport_->close();
  }
}

bool McpConnection::serves(const std::string& session) const {
  return transport_ && transport_->serves(session);
}

bool McpConnection::mirrors_parameters() const {
  return !server().url.empty() && transport_ && transport_->is_modern();
}

Milliseconds McpConnection::patience() const {
  const Milliseconds timeout = server().defaults.timeout;
  return timeout > 0 ? std::max(timeout, least_patience) : default_tool_timeout;
}

bool McpConnection::is_open() const {
  return !opening_ && transport_ && transport_->state() == State::open;
}

Handle McpConnection::open(OnReply done) {
  auto waiter = std::make_shared<OnReply>(std::move(done));
  waiting_.push_back(waiter);
  if (!opening_) {
    opening_ = loop().after(0, [this] { prepare_transport(); });
    deadline_ = loop().after(patience(), [this] {
      end_opening(
          {.ending = Ending::unsent,
           .problem = fmt::format("it did not answer within {}{}", format_duration(patience()),
                                  transport_ ? transport_->error_output() : "")});
    });
  }
  return waiter;
}

// Two processes of one server might contend for its files, so the earlier ones go first.
void McpConnection::prepare_transport() {
  if (transport_ && transport_->state() == State::closing) {
    opening_ = loop().after(poll_interval, [this] { prepare_transport(); });
  } else if (server().url.empty()) {
    opening_ = kill_orphaned_servers(site_, [this] { start_transport(); });
  } else {
    start_transport();
  }
}

void McpConnection::start_transport() {
  try {
    transport_ = server().url.empty() ? stdio_transport(site_) : http_transport(site_);
  } catch (const Error& error) {
    end_opening({.ending = Ending::unsent,
                 .problem = error.what(),
                 .shortage = dynamic_cast<const Shortage*>(&error) != nullptr});
    return;
  }
  opening_ = std::make_shared<Handshake>(site_, transport_, !is_legacy_,
                                         [this](const McpReply& reply) { after_handshake(reply); });
}

void McpConnection::after_handshake(const McpReply& reply) {
  const bool died = transport_->state() != State::open && reply.ending != Ending::unsent;
  if (reply.ending == Ending::answered) {
    log_debug(fmt::format("MCP server {} speaks {}", server().name, transport_->revision()));
    is_legacy_ = !transport_->is_modern();
    end_opening(reply);
  } else if (died && !is_legacy_) {
    // Some legacy servers exit if their first request is not `initialize`.
    is_legacy_ = true;
    prepare_transport();
  } else {
    end_opening(reply);
  }
}

void McpConnection::end_opening(const McpReply& reply) {
  if (reply.ending != Ending::answered) {
    close();
  }
  opening_.reset();
  deadline_.reset();
  for (const std::weak_ptr<OnReply>& waiter : std::exchange(waiting_, {})) {
    if (const std::shared_ptr<OnReply> done = waiter.lock()) {
      (*done)(reply);
    }
  }
}

}  // namespace perdure
