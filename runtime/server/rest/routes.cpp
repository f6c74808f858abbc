#include "runtime/server/rest/routes.hpp"

#include <algorithm>
#include <map>
#include <ranges>

#include <fmt/core.h>

#include "runtime/server/http/errors.hpp"
#include "runtime/server/inspector/assets.hpp"
#include "runtime/service/views/report_parts.hpp"
#include "support/ascii.hpp"
#include "support/text.hpp"
#include "tools/schema/references.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

const Json& description() {
  static const Json document = parse_stored_json(find_asset("openapi.json").value());
  return document;
}

const Json* resolved(const Json* node) {
  static References references(description());
  const Json& ref = (*node)["$ref"];
  return ref.is_string() ? references.follow(ref.text()) : node;
}

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

// Nothing unless the path fits the template.
std::optional<Json> match(const std::vector<std::string>& path, std::string_view pattern) {
  const std::vector<std::string> parts = split(pattern, '/');
  Json parameters = Json::Object();
  for (std::size_t i = 0; i < parts.size() && parts.size() == path.size(); ++i) {
    if (parts[i].starts_with('{') && !path[i].empty()) {
      parameters.set(parts[i].substr(1, parts[i].size() - 2), to_utf8(percent_decoded(path[i])));
    } else if (parts[i] != path[i]) {
      return std::nullopt;
    }
  }
  return parts.size() == path.size() ? std::optional(parameters) : std::nullopt;
}

// validate() resolves references within the schema that it is given.
Refusal check(const Json& schema, const Json& value) {
  static std::map<const Json*, Json> rooted;
  const auto [known, is_new] = rooted.try_emplace(&schema, schema);
  if (is_new) {
    known->second.set("components", description()["components"]);
  }
  return validate(known->second, value);
}

// Each as text. The query cannot replace one that is in the path.
Json path_and_query(const Route& route, const Request& request) {
  Json given = route.parameters;
  const std::size_t mark = request.target.find('?');
  for (const std::string& pair :
       split(mark == std::string::npos ? "" : request.target.substr(mark + 1), '&')) {
    const std::size_t sign = std::min(pair.find('='), pair.size());
    const std::string name = percent_decoded(pair.substr(0, sign));
    if (route.parameters.find(name) == nullptr) {
      given.set(name, to_utf8(percent_decoded(
                          replace_all(pair.substr(std::min(sign + 1, pair.size())), "+", " "))));
    }
  }
  return given;
}

Json header_parameter(const Request& request, const std::string& name) {
  return text_or_null(to_utf8(header_value(request, fold_case(name))));
}

}  // namespace

Route find_route(const Request& request) {
  const std::vector<std::string> path =
      split(request.target.substr(0, request.target.find('?')), '/');
  for (const auto& [pattern, methods] : description()["paths"].members()) {
    std::optional<Json> parameters = match(path, pattern);
    if (!parameters) {
      continue;
    }
    std::vector<std::string> allowed;
    for (const auto& [method, operation] : methods.members()) {
      allowed.emplace_back(method.size(), ' ');
      std::ranges::transform(method, allowed.back().begin(), to_upper);
      if (allowed.back() == request.method) {
        return {&operation, operation["operationId"].text(), std::move(*parameters),
                operation["security"].is_array(),
                operation["requestBody"]["content"]["application/octet-stream"].is_object()};
      }
    }
    throw HttpError(405, "this path takes " + join(allowed, " and "),
                    {{"Allow", join(allowed, ", ")}});
  }
  throw HttpError(404, "there is no such path; /openapi.json lists those that are");
}

Json read_parameters(const Route& route, const Request& request) {
  const Json given = path_and_query(route, request);
  Json parameters = Json::Object();
  for (const Json& entry : (*route.operation)["parameters"].items()) {
    const Json& parameter = *resolved(&entry);
    const std::string& name = parameter["name"].text();
    const Json& schema = parameter["schema"];
    Json value = parameter["in"].text() == "header" ? header_parameter(request, name) : given[name];
    if (value.is_null() && !parameter["required"].is_true()) {
      parameters.set(name, schema["default"]);
      continue;
    }
    if ((*resolved(&schema))["type"].text() != "string") {
      value = parse_json(value.text()).value_or(value);
    }
    if (const Refusal refusal = value.is_null() ? "it is required" : check(schema, value)) {
      throw bad_input(fmt::format("parameter {}: {}", name, *refusal));
    }
    parameters.set(name, std::move(value));
  }
  return parameters;
}

Json read_body(const Route& route, const Request& request) {
  const Json& schema = (*route.operation)["requestBody"]["content"]["application/json"]["schema"];
  if (schema.is_null()) {
    return {};
  }
  JsonFault fault;
  std::optional<Json> body = trim(request.body).empty()
                                 ? Json(Json::Object())
                                 : parse_json(as_typed(request.body), &fault);
  if (const Refusal refusal =
          body ? check(schema, *body) : "it is not JSON in UTF-8: " + describe(fault)) {
    throw bad_input("the body: " + *refusal);
  }
  return std::move(*body);
}

}  // namespace perdure
