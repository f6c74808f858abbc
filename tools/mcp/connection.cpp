#include "tools/mcp/connection.hpp"

#include <algorithm>
#include <functional>
#include <utility>

#include <fmt/format.h>

#include "support/log.hpp"
#include "support/os/shortage.hpp"
#include "tools/mcp/login.hpp"

namespace perdure {
namespace {

using Ending = McpReply::Ending;

// Some legacy servers ignore what they do not know. It need not cover a slow start: a modern server
// then refuses `initialize`, and is asked again.
constexpr Milliseconds probe_patience = 2000;

constexpr std::int64_t missing_capability = -32021;
constexpr std::int64_t unsupported_revision = -32022;

McpReply no_common_revision(const Json& offered) {
  return {
      .ending = Ending::refused,
      .problem = fmt::format("it speaks the revision {}, and Perdure those from 2024-11-05 to {}",
                             serialize(offered), modern_revision)};
}

// Finds a revision that both sides speak, and makes the transport ready for requests in it. Only
// with `probe` is the modern one tried first. The reply is `answered` on success, with what the
// server says of itself, and `done` may destroy this object.
class Handshake {
 public:
  Handshake(const McpSite& site, std::shared_ptr<McpTransport> transport, bool probe, OnReply done)
      : transport_(std::move(transport)), done_(std::move(done)) {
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
    const bool hopeless = reply.ending == Ending::unsent || reply.ending == Ending::unauthorized ||
                          code == header_mismatch || code == missing_capability ||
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
    ask(initialize_request(), &Handshake::initialized);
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
      introduction_ = reply.value;
      ask({.method = "notifications/initialized"}, &Handshake::confirmed);
    }
  }

  void confirmed(McpReply reply) {
    reply.value = std::move(introduction_);
    finish(std::move(reply));
  }

  void finish(McpReply reply) { std::exchange(done_, {})(std::move(reply)); }

  std::shared_ptr<McpTransport> transport_;
  OnReply done_;
  int probes_answered_ = 0;
  std::optional<McpReply> refusal_;  // Of `initialize`.
  Json introduction_;                // Its result.
  Handle pending_;
  Handle timer_;
};

using State = McpTransport::State;

constexpr Milliseconds poll_interval = 20;
constexpr Milliseconds least_patience = 10'000;
constexpr int max_openings = 2;  // For one request.
constexpr int max_rejections = 3;
constexpr Milliseconds lock_interval = 50;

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
    if (request_.on_form) {
      request_.on_form = std::bind_front(&Request::take_form, this, std::move(request_.on_form));
    }
    if (connection_->is_token_due()) {
      authorize(std::nullopt);
    } else {
      advance_after(0);
    }
  }

 private:
  [[nodiscard]] bool is_remote() const { return !connection_->server().url.empty(); }

  void start_timer() {
    timer_ = connection_->loop().after(timeout_, [this] {
      finish({.ending = sent_ ? Ending::lost : Ending::unsent,
              .problem = "timed out after " + format_duration(timeout_)});
    });
  }

  // The time that a person takes is not the call's, and a token may run out meanwhile.
  void take_form(const std::function<void(const Json&, Respond)>& on_form, const Json& form,
                 Respond respond) {
    timer_.reset();
    on_form(form, [this, respond = std::move(respond)](const Json& result) {
      start_timer();
      if (connection_->is_token_due()) {
        renewal_ =
            connection_->renew_token(std::nullopt, true, [=](const McpReply&) { respond(result); });
      } else {
        respond(result);
      }
    });
  }

  // A request that was turned away has done nothing, so it is sent again with a new token. If that
  // is turned away too, refreshing is no use, but another process may have a better one.
  void authorize(std::optional<Rejection> rejection) {
    sent_ = false;
    openings_ = 0;
    rejections_ += rejection ? 1 : 0;
    pending_ =
        connection_->renew_token(std::move(rejection), rejections_ <= 1, [this](McpReply reply) {
          if (reply.ending != Ending::answered) {
            finish(std::move(reply));
          } else if (rejections_ == max_rejections) {
            finish(
                {.ending = Ending::unauthorized, .problem = "it refuses every token of its login"});
          } else {
            advance_after(0);
          }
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
        if (opened.ending == Ending::unauthorized) {
          authorize(opened.rejection);
          return;
        }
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
      renewal_.reset();
      if (reply.ending == Ending::unauthorized) {
        authorize(std::move(reply.rejection));
        return;
      }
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
    renewal_.reset();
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
  int rejections_ = 0;
  bool sent_ = false;
  bool shortage_ = false;
  std::string problem_ = "it closes each connection at once";
  Handle pending_;
  Handle renewal_;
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

bool McpConnection::is_token_due() const {
  return takes_login(server()) && wall_clock() >= renew_token_at_;
}

// The job outlives a dropped handle, so that a refresh token which was just replaced is saved.
Handle McpConnection::renew_token(std::optional<Rejection> rejection, bool may_refresh,
                                  OnReply done) {
  const auto step = std::make_shared<Handle>();
  const auto take = [this, step = step.get(), rejection, may_refresh,
                     done = std::move(done)](std::future<std::optional<AccessToken>> outcome) {
    std::optional<AccessToken> access;
    try {
      access = outcome.get();
    } catch (const std::exception& error) {
      done({.ending = Ending::unsent,
            .problem = error.what(),
            .shortage = dynamic_cast<const Shortage*>(&error) != nullptr});
      return;
    }
    if (!access) {
      *step = loop().after(lock_interval, [this, step, rejection, may_refresh, done] {
        *step = renew_token(rejection, may_refresh, done);
      });
    } else if (!access->problem.empty()) {
      renew_token_at_ = 0;
      done({.ending = Ending::unauthorized, .problem = access->problem});
    } else {
      token_ = access->token;
      renew_token_at_ = access->renew_at;
      if (transport_) {
        transport_->present(token_);
      }
      done({});
    }
  };
  *step = site_.pool->run(
      [site = site_, rejection = std::move(rejection), may_refresh] {
        return try_access(filled_in(site).url, rejection, may_refresh);
      },
      take);
  return step;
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
  transport_->present(token_);
  opening_ = std::make_shared<Handshake>(site_, transport_, !is_legacy_,
                                         [this](const McpReply& reply) { after_handshake(reply); });
}

void McpConnection::after_handshake(const McpReply& reply) {
  const bool died = transport_->state() != State::open && reply.ending != Ending::unsent;
  if (reply.ending == Ending::answered) {
    log_debug(fmt::format("MCP server {} speaks {}", server().name, transport_->revision()));
    is_legacy_ = !transport_->is_modern();
    instructions_ = reply.value["instructions"].text();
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
