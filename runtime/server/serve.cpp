#include "runtime/server/serve.hpp"

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/server/guard.hpp"
#include "runtime/server/http/server.hpp"
#include "runtime/server/rest/api.hpp"
#include "runtime/server/rest/idempotency.hpp"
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
        attendance_(host_.loop),
        exporter_(host_.loop, host_.http),
        traces_(exporter_),
        fleet_(host_, options.fleet,
               [this](const std::string& id, const Session& session, const Entry& entry) {
                 metrics_.note_entry(id, session, entry);
                 traces_.note_entry(id, session, entry);
               }),
        backend_{storage, host_, fleet_, attendance_, metrics_} {
    host_.functions = &attendance_;
    for (ApiHandlers more :
         {site_handlers(), steering_handlers(), run_handlers(), reading_handlers(),
          event_handlers(), job_handlers(), openai_handlers(), memory_handlers()}) {
      handlers_.merge(more);
    }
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

  Admission admit(Request& head) {
    try {
      Route route = guarded_route(head, *options_);
      if (fleet_.is_winding_down() && route.name != "reportResult") {
        throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});
      }
      if (route.takes_file) {
        head.upload = temporary_file(backend_.storage.directory);
      }
      return RequestHandler([this, route = std::move(route)](Request request, Reply& reply) {
        answer_errors(reply, [&] { handle(route, request, reply); });
      });
    } catch (const std::exception&) {
      return current_error();
    }
  }

  void handle(const Route& route, Request& request, Reply& reply) {
    ApiCall call{backend_,
                 request,
                 reply,
                 read_parameters(route, request),
                 read_body(route, request),
                 route.parameters["id"].text()};
    if (!call.id.empty()) {
      require_known(backend_.storage, call.id);
    }
    if (const std::string& key = call.parameters["Idempotency-Key"].text(); !key.empty()) {
      call.key = digest(key);
      // A chat completion knows a repeat by its content, and an upload is too large to compare.
      if (route.name != "createChatCompletion" && !route.takes_file &&
          !kept_.admit(call.key, request, reply)) {
        return;
      }
    }
    handlers_.at(route.name)(call);
  }

  const ServeOptions* options_;
  Host host_;
  ClientToolBridge attendance_;
  Metrics metrics_;
  OtlpExporter exporter_;
  Traces traces_;
  Fleet fleet_;
  Backend backend_;
  ApiHandlers handlers_;
  KeptResponses kept_;
  bool abandoned_ = false;
};

}  // namespace

void serve(const OpenStore& storage, const ServeOptions& options,
           const std::function<void(const std::string&)>& on_ready) {
  Server(storage, options).run(on_ready);
}

}  // namespace perdure
