// The commands that run many sessions until they are stopped.

#include <algorithm>
#include <cstdlib>

#include <fmt/format.h>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/host/fleet.hpp"
#include "runtime/server/http/errors.hpp"
#include "support/hash.hpp"
#include "support/os/launcher.hpp"

namespace perdure {

int serve_command(const Options& options) {
  ServeOptions serving = options.serving;
  const char* given = std::getenv("PERDURE_TOKEN");
  const bool generated = given == nullptr || *given == '\0';
  serving.token = generated ? random_name(40) : given;
  if (!std::ranges::all_of(serving.token, [](unsigned char c) { return std::isgraph(c) != 0; })) {
    throw bad_input("PERDURE_TOKEN must be ASCII without spaces, as it goes into a header");
  }
  const Launcher launcher;
  bool is_serving = false;
  const auto announce = [&](const std::string& url) {
    is_serving = true;
    if (options.json) {
      print_json(Json::Object{{"url", url}, {"token", generated ? Json(serving.token) : Json()}});
    } else if (generated) {
      print(Stream::err, fmt::format("Serving at {0}\nToken: {1}\nInspector: {0}/#token={1}\n", url,
                                     serving.token));
    } else {
      print_line(Stream::err, fmt::format("Serving at {}, with the token in PERDURE_TOKEN", url));
    }
  };
  try {
    serve(open_store(options.store, Intent::create), serving, announce);
  } catch (const Error&) {
    // The program that started it gives advice in its own terms, by the error's code.
    if (serving.attached && options.json && !is_serving) {
      print_line(Stream::out, current_error().body);
    }
    throw;
  }
  return exit_done;
}

int worker_command(const Options& options) {
  const Launcher launcher;
  work(open_store(options.store, Intent::create), options.working, [&] {
    if (options.json) {
      print_json(Json::Object{{"ready", true}});
    } else {
      print_line(Stream::err, "Ready. `perdure run --detach` queues a task.");
    }
  });
  return exit_done;
}

}  // namespace perdure
