// What the server gives of itself: the inspector's files, the API's description, and its health.

#include "runtime/server/inspector/assets.hpp"
#include "runtime/server/rest/api.hpp"

namespace perdure {
namespace {

void send_asset(const ApiCall& call, const std::string& name) {
  static const std::map<std::string, std::string> types = {{"html", "text/html; charset=utf-8"},
                                                           {"js", "text/javascript; charset=utf-8"},
                                                           {"css", "text/css; charset=utf-8"},
                                                           {"svg", "image/svg+xml"},
                                                           {"json", "application/json"}};
  const std::optional<std::string_view> content = find_asset(name);
  if (!content) {
    throw HttpError(404, "there is no such file");
  }
  call.reply.send(
      {200,
       std::string(*content),
       types.at(name.substr(name.rfind('.') + 1)),
       {{"Content-Security-Policy",
         "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
         "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
         "require-trusted-types-for 'script'"},
        {"Referrer-Policy", "no-referrer"}}});
}

void inspector(ApiCall& call) { send_asset(call, "index.html"); }
void asset(ApiCall& call) { send_asset(call, call.parameters["file"].text()); }
void describe_api(ApiCall& call) { send_asset(call, "openapi.json"); }
void health(ApiCall& call) { send_json(call.reply, Json::Object{{"status", "ok"}}); }

void metrics(ApiCall& call) {
  call.reply.send({200, call.backend.metrics.text(call.backend.fleet.running()),
                   "text/plain; version=0.0.4; charset=utf-8"});
}

}  // namespace

ApiHandlers site_handlers() {
  return {{"getInspector", inspector},
          {"getAsset", asset},
          {"getOpenApi", describe_api},
          {"getHealth", health},
          {"getMetrics", metrics}};
}

}  // namespace perdure
