#include "runtime/server/serve.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/server/guard.hpp"
#include "runtime/server/http/server.hpp"
#include "runtime/server/inspector/assets.hpp"
#include "runtime/server/rest/idempotency.hpp"
#include "runtime/server/streams/streams.hpp"
#include "runtime/server/telemetry/traces.hpp"
#include "runtime/service/memory.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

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
        backend_{storage, host_, fleet_, jobs_, client_tools_, metrics_},
        router_(routes()),
        jobs_(host_, fleet_) {
    host_.functions = &client_tools_;
  }

  void run(const std::function<void(const std::string&)>& on_ready) {
    const Listener listener = listen(host_.loop, options_->address, options_->port,
                                     {[this](Request& request) { return admit(request); },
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

    // For the last responses and spans.
    bool flushed = false;
    const Handle moment = host_.loop.after(50, [&] { flushed = true; });
    exporter_.flush();
    host_.loop.run_until([&] { return abandoned_ || (flushed && !exporter_.busy()); });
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

  struct FileName {
    std::string file;
    BOOST_DESCRIBE_CLASS(FileName, (), (file), (), ())
  };

  Routes routes() {
    const auto own = [](Json request, Json::Member gives, std::function<Response(ApiCall&)> make) {
      return Operation{std::move(request),
                       {std::move(gives)},
                       [make = std::move(make)](ApiCall& call) { call.reply.send(make(call)); }};
    };
    const Json nothing = takes<NoFields>();
    const RouteTraits open{.is_public = true};
    Routes all = {{"GET", "/metrics", "getMetrics", "Metrics for Prometheus",
                   own(nothing, gives_text("text/plain"),
                       [this](ApiCall&) {
                         return Response{200, metrics_.text(fleet_.running()),
                                         "text/plain; version=0.0.4; charset=utf-8"};
                       })},
                  {"GET", "/healthz", "getHealth", "200 while it serves, and 503 while it drains",
                   own(nothing, gives<Json::Object>(),
                       [](ApiCall&) { return Response{200, R"({"status":"ok"})"}; }),
                   open},
                  {"GET", "/openapi.json", "getOpenApi", "This description",
                   own(nothing, gives<Json::Object>(),
                       [this](ApiCall&) { return Response{200, description()}; }),
                   open},
                  {"GET", "/", "getInspector", "The inspector",
                   own(nothing, gives_text("text/html"),
                       [](ApiCall&) { return asset_response("index.html"); }),
                   open},
                  {"GET", "/assets/{file}", "getAsset", "One of the inspector's files",
                   own(takes<FileName>(), gives_text("*/*"),
                       [](ApiCall& call) { return asset_response(call.fields["file"].text()); }),
                   open}};
    for (const Routes& more :
         {rest_routes(), Routes{event_route()}, run_routes(), openai_routes()}) {
      all.insert(all.end(), more.begin(), more.end());
    }
    return all;
  }

  const std::string& description() {
    if (description_.empty()) {
      description_ = serialize(router_.description());
    }
    return description_;
  }

  Admission admit(Request& head) {
    try {
      Router::Match match = guarded_route(router_, head, *options_);
      const RouteTraits& traits = match.entry->route.traits;
      if (fleet_.is_winding_down() && !traits.is_open_while_stopping) {
        throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});
      }
      if (traits.takes_file) {
        head.upload = temporary_file(backend_.storage.directory);
      }
      return RequestHandler([this, match = std::move(match)](Request request, Reply& reply) {
        const auto call = std::make_shared<ApiCall>(backend_, std::move(request), reply);
        reply.keep(Handle(nullptr, [call](void*) { call->has_left = true; }));
        call->answer([&] { handle(match, *call); });
      });
    } catch (const std::exception&) {
      return current_error();
    }
  }

  // A small request is read on the loop, so that /healthz needs no thread of the pool.
  void handle(const Router::Match& match, ApiCall& call) {
    constexpr std::size_t small_body_bytes = 65'536;
    const auto read = [this, match, &call]() -> Jobs::Then {
      call.fields = read_fields(match, call.request);
      const std::string& key = call.fields["Idempotency-Key"].text();
      call.who.key = key.empty() ? "" : digest(key);
      const Route& route = match.entry->route;
      const bool is_kept = !key.empty() && route.traits.keeps_responses;
      const std::string hash =
          is_kept ? digest(call.request.target + '\n' + call.request.body) : "";
      return [this, &route, &call, hash] {
        call.answer([&] {
          if (hash.empty() || kept_.admit(call.who.key, hash, call.reply)) {
            route.operation.handle(call);
          }
        });
      };
    };
    if (call.request.body.size() <= small_body_bytes) {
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
  Backend backend_;
  Router router_;
  std::string description_;
  KeptResponses kept_;
  Jobs jobs_;  // Last, as its work uses the rest.
  bool abandoned_ = false;
};

}  // namespace

void serve(const OpenStore& storage, const ServeOptions& options,
           const std::function<void(const std::string&)>& on_ready) {
  Server(storage, options).run(on_ready);
}

}  // namespace perdure
