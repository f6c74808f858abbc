#include "runtime/server/serve.hpp"

#include <algorithm>
#include <cmath>

#include <fmt/core.h>
#include <unistd.h>

#include "runtime/operations/memory.hpp"
#include "runtime/operations/served_agents.hpp"
#include "runtime/server/api.hpp"
#include "runtime/server/guard.hpp"
#include "runtime/server/idempotency.hpp"
#include "runtime/server/traces.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

class Server {
 public:
  Server(const Place& place, const ServeOptions& options)
      : options_(&options),
        host_(place),
        attendance_(host_.loop),
        traces_(host_.loop, host_.http),
        fleet_(host_, read_served_agents(options.agent_files), options.max_running,
               [this](const std::string& id, const Session& session, const Entry& entry) {
                 metrics_.note_entry(id, session, entry);
                 traces_.note_entry(id, session, entry);
               }),
        backend_{place, host_, fleet_, attendance_, metrics_} {
    host_.functions = &attendance_;
    host_.guarded_files = files_of_agents(options.agent_files);
    for (ApiHandlers more : {running_handlers(), reading_handlers(), job_handlers(),
                             openai_handlers(), memory_handlers()}) {
      handlers_.merge(more);
    }
  }

  void run(const std::function<void(const std::string&)>& on_ready) {
    const Listener listener =
        listen(host_.loop, options_->address, options_->port,
               {[this](Request& request) { return check_head(request); },
                [this](Request request, Reply& reply) {
                  answer_errors(reply, [&] { handle(request, reply); });
                },
                error_response, [this](int status) { metrics_.note_response(status); }});
    const Handle lifeline = options_->attached ? watch_input() : nullptr;
    if (options_->attached) {
      index_now(host_);  // What the last one left, as it ended without warning.
    } else {
      fleet_.start_claiming();
    }
    const std::string& address = options_->address;
    fleet_.run_until_signal(std::llround(options_->grace * 1000), abandoned_, [&] {
      on_ready(fmt::format("http://{}:{}",
                           address.find(':') == std::string::npos ? address : "[" + address + "]",
                           listener.port));
    });

    // For the last responses and spans.
    bool flushed = false;
    const Handle moment = host_.loop.after(50, [&] { flushed = true; });
    traces_.flush();
    host_.loop.run_until([&] { return abandoned_ || (flushed && !traces_.busy()); });
  }

 private:
  Handle watch_input() {
    return host_.loop.watch(STDIN_FILENO, {.read = true}, [this](EventLoop::Readiness) {
      char ignored = 0;
      abandoned_ = abandoned_ || read(STDIN_FILENO, &ignored, 1) <= 0;
    });
  }

  std::optional<Response> check_head(Request& request) {
    try {
      if (const Refusal refusal = check_host_and_origin(request, *options_)) {
        throw HttpError(403, *refusal);
      }
      const Route route = find_route(request);
      if (!route.is_public && !has_token(request, options_->token)) {
        throw HttpError(401, "send the server's token as `Authorization: Bearer TOKEN`",
                        {{"WWW-Authenticate", "Bearer"}});
      }
      if (route.is_public &&
          request.headers.end() != std::ranges::find_if(request.headers, [](const Header& header) {
            return header.name == "transfer-encoding" ||
                   (header.name == "content-length" && header.value != "0");
          })) {
        throw bad_input("this path takes no body");
      }
      if (fleet_.is_winding_down() && route.name != "reportResult") {
        throw HttpError(503, "the server is stopping", {{"Retry-After", "1"}});
      }
      if (route.takes_file) {
        request.upload = temporary_file(backend_.place.directory);
      }
      return std::nullopt;
    } catch (const std::exception&) {
      return current_error();
    }
  }

  void handle(Request& request, Reply& reply) {
    const Route route = find_route(request);
    ApiCall call{backend_,
                 request,
                 reply,
                 read_parameters(route, request),
                 read_body(route, request),
                 route.parameters["id"].text()};
    if (!call.id.empty() && !backend_.place.store->head(call.id)) {
      throw HttpError(404, fmt::format("there is no session '{}'", call.id));
    }
    if (const std::string& key = call.parameters["Idempotency-Key"].text(); !key.empty()) {
      call.key = digest(key);
      // A chat completion and an import know a repeat by its content.
      if (route.name != "createChatCompletion" && !route.takes_file &&
          !replays_.admit(call.key, request, reply)) {
        return;
      }
    }
    handlers_.at(route.name)(call);
  }

  const ServeOptions* options_;
  Host host_;
  Attendance attendance_;
  Metrics metrics_;
  Traces traces_;
  Fleet fleet_;
  Backend backend_;
  ApiHandlers handlers_;
  Replays replays_;
  bool abandoned_ = false;
};

}  // namespace

void serve(const Place& place, const ServeOptions& options,
           const std::function<void(const std::string&)>& on_ready) {
  Server(place, options).run(on_ready);
}

}  // namespace perdure
