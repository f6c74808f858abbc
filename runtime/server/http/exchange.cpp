#include "runtime/server/http/exchange.hpp"

#include <algorithm>

#include <fmt/format.h>

namespace perdure {

std::string header_value(const Request& request, std::string_view name) {
  const auto found = std::ranges::find(request.headers, name, &Header::name);
  return found == request.headers.end() ? "" : found->value;
}

std::string server_event(std::string_view name, const Json& data) {
  return fmt::format("event: {}\ndata: {}\n\n", name, serialize(data));
}

}  // namespace perdure
