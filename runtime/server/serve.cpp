#include "runtime/server/serve.hpp"

#include <algorithm>
#include <functional>
#include <future>

#include <fmt/format.h>
#include <unistd.h>

#include "runtime/server/guards.hpp"
#include "runtime/server/http/errors.hpp"
#include "runtime/server/http/server.hpp"
#include "runtime/server/inspector/assets.hpp"
#include "runtime/server/rest/idempotency.hpp"
#include "runtime/server/rest/workers.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/server/telemetry/traces.hpp"
#include "runtime/service/memory.hpp"
#include "runtime/service/types/access.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct FileName {
  std::string file;
};
BOOST_DESCRIBE_STRUCT(FileName, (), (file))

void send_metrics(ApiCall& call) {
  const std::string text = call.backend.metrics.text(call.backend.fleet.running());
  call.reply.send({200, text, "text/plain; version=0.0.4; charset=utf-8"});
}

void send_description(ApiCall& call) {
  static const std::string text = serialize(call.backend.router.description());
  call.reply.send({200, text});
}

void send_health(ApiCall& call) { call.reply.send({200, R"({"status":"ok"})"}); }
void send_inspector(ApiCall& call) { call.reply.send(asset_response("index.html")); }
void send_asset(ApiCall& call) { call.reply.send(asset_response(call.fields["file"].text())); }

void upgrade(ApiCall& call) {
  if (fold_case(header_value(call.request, "upgrade")) != "websocket") {
    throw HttpError(400, "this path takes the handshake of a WebSocket");
  }
  call.reply.upgrade(call.request);
}

bool has_file(const Route& route) {
  return route.traits.takes_file ||
         std::ranges::count(route.operation.responses, "application/octet-stream",
                            &Json::Member::key) > 0;
}

Routes all_routes() {
  const Json nothing = takes<NoFields>();
  const RouteTraits open{.audience = Audience::anyone};
  Routes all = {{"GET", "/metrics", "getMetrics", "Metrics for Prometheus",
                 Operation{nothing, {gives_text("text/plain")}, send_metrics}},
                {"GET", "/v1/connection", "openConnection",
                 "A WebSocket that carries any other request but those with a file",
                 Operation{nothing, {gives<Json::Object>()}, upgrade},
                 RouteTraits{.audience = Audience::users}},
                {"GET", "/healthz", "getHealth", "200 while it serves, and 503 while it drains",
                 Operation{nothing, {gives<Json::Object>()}, send_health}, open},
                {"GET", "/openapi.json", "getOpenApi", "This description",
                 Operation{nothing, {gives<Json::Object>()}, send_description}, open},
                {"GET", "/", "getInspector", "The inspector",
                 Operation{nothing, {gives_text("text/html")}, send_inspector}, open},
                {"GET", "/assets/{file}", "getAsset", "One of the inspector's files",
                 Operation{takes<FileName>(), {gives_text("*/*")}, send_asset}, open}};
  for (const Routes& more :
       {rest_routes(), Routes{event_route()}, run_routes(), worker_routes(), program_routes(),
        graph_routes(), openai_routes(), ui_message_routes(), Routes{ag_ui_route()}}) {
    all.insert(all.end(), more.begin(), more.end());
  }
  return all;
}

class Server {
 public:
  Server(const OpenStore& storage, const ServeOptions& options)
      : options_(&options),
        host_(storage),
        client_tools_(host_.loop),
        exporter_(host_.loop, host_.http),
        traces_(exporter_),
        fleet_(host_, options.fleet,
               [this](const std::string& id, const Session& session, const Entry& entry) {
                 metrics_.note_entry(id, session, entry);
                 traces_.note_entry(id, session, entry);
               }),
        workers_(fleet_, client_tools_),
        backend_{storage, host_, fleet_, router_, jobs_, client_tools_, workers_, metrics_, kept_},
        router_(all_routes()),
        jobs_(host_, fleet_) {
    host_.functions = &client_tools_;
  }

  void run(const std::function<void(const std::string&)>& on_ready) {
    const Listener listener = listen(host_.loop, options_->address, options_->port,
                                     {std::bind_front(&Server::admit, this),
                                      [this](int status) { metrics_.note_response(status); }});
    const Handle lifeline = options_->attached ? watch_input() : nullptr;
    if (options_->attached) {
      index_now(host_);  // What the last one left, as it ended without warning.
    } else {
      fleet_.start_claiming();
    }
    const std::string& address = options_->address;
    fleet_.run_until_signal([&] {
      on_ready(fmt::format("http://{}:{}",
                           address.find(':') == std::string::npos ? address : "[" + address + "]",
                           listener.port));
    });

    // The last responses are made on the pool, and they and the last spans take a moment to leave.
    exporter_.flush();
    for (int round = 0; round < 2; ++round) {
      bool has_waited = false;
      const Handle moment = host_.loop.after(25, [&] { has_waited = true; });
      host_.loop.run_until([&] {
        return abandoned_ || (has_waited && !exporter_.busy() && !jobs_.has_short_work());
      });
    }
  }

 private:
  Handle watch_input() {
    return host_.loop.watch(STDIN_FILENO, {.read = true}, [this](EventLoop::Readiness) {
      char ignored = 0;
      if (read(STDIN_FILENO, &ignored, 1) <= 0) {
        abandoned_ = true;
        fleet_.end_now();
      }
    });
  }

  // A user's token is looked up first, so that no body is read for one who has none.
  void admit(Request& head, Reply& reply, const std::function<void(Admission)>& decided) {
    reply.further_headers = cross_origin_headers(head, *options_);
    const std::string token = user_token_in(head, *options_);
    if (token.empty()) {
      decided(admission(head, {}));
      return;
    }
    reply.keep(host_.store_pool.run(
        [&store = *backend_.storage.store, token] { return grant_of(store, token); },
        [this, &head, decided](std::future<std::optional<Grant>> lookup) {
          decided(admission(head, std::move(lookup)));
        }));
  }

  Admission admission(Request& head, std::future<std::optional<Grant>> lookup) {
    // Whoever claims to be a user is told as little as one.
    const Requester who{.storage = backend_.storage, .user = lookup.valid() ? "unknown" : ""};
    try {
      if (std::optional<Response> response = preflight_response(router_, head, *options_)) {
        return std::move(*response);
      }
      const std::optional<Grant> grant = lookup.valid() ? lookup.get() : std::nullopt;
      Router::Match match = guarded_route(router_, head, grant, *options_);
      const RouteTraits& traits = match.entry->route.traits;
      if (fleet_.is_winding_down() && !traits.is_open_while_stopping) {
        throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});
      }
      if (head.is_framed && has_file(match.entry->route)) {
        throw HttpError(400, "a file needs a request of its own");
      }
      if (traits.takes_file) {
        head.upload = temporary_file(backend_.storage.directory);
      }
      return RequestHandler([this, match = std::move(match), grant](Request request, Reply& reply) {
        const auto call = std::make_shared<ApiCall>(backend_, std::move(request), reply);
        reply.keep(Handle(nullptr, [call](void*) { call->has_left = true; }));
        if (grant) {
          call->who.user = grant->user;
          call->who.may_approve = grant->may_approve;
          call->expires_at = grant->expires_at;
        }
        call->answer([&] { handle(match, *call); });
      });
    } catch (const std::exception&) {
      return current_error_for(who);
    }
  }

  // An operator's small request is read on the loop, so that /healthz needs no thread of the pool.
  void handle(const Router::Match& match, ApiCall& call) {
    constexpr std::size_t small_body_bytes = 65'536;
    const auto read = [this, match, &call]() -> Jobs::Then {
      const Route& route = match.entry->route;
      Requester& who = call.who;
      call.fields = read_fields(match, call.request);
      const std::string user = who.user.empty() ? user_named(call.fields) : who.user;
      who.key = key_of_user(call.fields["Idempotency-Key"].text(), user);
      authorize(who, route.operation.request["properties"], call.fields);
      const bool is_kept = !who.key.empty() && route.traits.keeps_responses;
      const std::string hash =
          is_kept ? digest(call.request.target + '\n' + call.request.body) : "";
      return [this, &route, &call, hash, user] {
        call.answer([&] {
          if (hash.empty() || kept_.admit(call.who.key, hash, user, call.reply)) {
            route.operation.handle(call);
          }
        });
      };
    };
    if (call.who.user.empty() && call.request.body.size() <= small_body_bytes) {
      read()();
    } else {
      jobs_.run(call, Lane::quick, read);
    }
  }

  const ServeOptions* options_;
  Host host_;
  ClientToolBridge client_tools_;
  Metrics metrics_;
  OtlpExporter exporter_;
  Traces traces_;
  Fleet fleet_;
  Workers workers_;
  Backend backend_;
  Router router_;
  KeptResponses kept_;
  Jobs jobs_;  // Last, as its work uses the rest.
  bool abandoned_ = false;
};

}  // namespace

void serve(const OpenStore& storage, const ServeOptions& options,
           const std::function<void(const std::string&)>& on_ready) {
  check_origins(options);
  Server(storage, options).run(on_ready);
}

}  // namespace perdure
