#include "runtime/server/inspector/assets.hpp"

#include <map>

#include "runtime/server/http/errors.hpp"

namespace perdure {

Response asset_response(const std::string& name) {
  static const std::map<std::string, std::string> types = {{"html", "text/html; charset=utf-8"},
                                                           {"js", "text/javascript; charset=utf-8"},
                                                           {"css", "text/css; charset=utf-8"},
                                                           {"svg", "image/svg+xml"}};
  const std::optional<std::string_view> content = find_asset(name);
  if (!content) {
    throw HttpError(404, "there is no such file");
  }
  return {200,
          std::string(*content),
          types.at(name.substr(name.rfind('.') + 1)),
          {{"Content-Security-Policy",
            "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self'; "
            "connect-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'; "
            "require-trusted-types-for 'script'"},
           {"Referrer-Policy", "no-referrer"}}};
}

}  // namespace perdure
