#include <algorithm>
#include <ranges>

#include <fmt/format.h>

#include "runtime/server/rest/routes.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

std::vector<std::string> split(std::string_view text, char separator) {
  std::vector<std::string> parts;
  for (const auto part : std::views::split(text, separator)) {
    parts.emplace_back(part.begin(), part.end());
  }
  return parts;
}

// Nothing unless the path fits the template.
std::optional<Json> match_path(const std::vector<std::string>& path,
                               const std::vector<std::string>& parts) {
  if (parts.size() != path.size()) {
    return std::nullopt;
  }
  Json values = Json::Object();
  for (std::size_t i = 0; i < parts.size(); ++i) {
    if (parts[i].starts_with('{') && !path[i].empty()) {
      values.set(parts[i].substr(1, parts[i].size() - 2), to_utf8(percent_decoded(path[i])));
    } else if (parts[i] != path[i]) {
      return std::nullopt;
    }
  }
  return values;
}

Router::Entry entry_for(Route route) {
  Router::Entry entry;
  const Json& request = route.operation.request;
  const bool has_json = route.method == "POST" && !route.traits.takes_file;
  Json::Array required = request["required"].items();
  Json::Object in_body;
  for (const auto& [field, schema] : request["properties"].members()) {
    const std::string name = field == "session" ? "id" : field;
    if (field != "id" && route.path.find('{' + name + '}') != std::string::npos) {
      entry.parameters.push_back({name, field, "path", true, schema});
    } else if (has_json) {
      in_body.push_back({field, schema});
    } else {
      const bool is_required = std::ranges::count(required, Json(field)) > 0;
      entry.parameters.push_back({field, field, "query", is_required, schema});
    }
  }
  Json::Object headers = route.traits.headers;
  if (route.method == "POST") {
    headers.push_back({"Idempotency-Key",
                       Json::Object{{"type", "string"},
                                    {"maxLength", 255},
                                    {"description", "Makes sending the request again harmless."}}});
  }
  for (const auto& [name, schema] : headers) {
    entry.parameters.push_back({name, name, "header", false, schema});
  }
  if (has_json) {
    entry.body = request;
    entry.body.set("properties", std::move(in_body));
  }
  entry.parts = split(route.path, '/');
  entry.route = std::move(route);
  return entry;
}

// Each as text. To pass over a name that is misspelt would look like obeying it.
Json query_of(const Router::Entry& entry, const Request& request) {
  std::vector<std::string> known;
  for (const Parameter& parameter : entry.parameters) {
    if (parameter.place == "query") {
      known.push_back(parameter.name);
    }
  }
  Json values = Json::Object();
  const std::size_t mark = request.target.find('?');
  for (const std::string& pair :
       split(mark == std::string::npos ? "" : request.target.substr(mark + 1), '&')) {
    const std::size_t sign = std::min(pair.find('='), pair.size());
    const std::string name = to_utf8(percent_decoded(pair.substr(0, sign)));
    if (!pair.empty() && std::ranges::count(known, name) == 0) {
      throw bad_input(fmt::format("there is no query parameter '{}' here; this path takes {}",
                                  brief(name, 80), known.empty() ? "none" : join(known, ", ")));
    }
    const std::string value = pair.substr(std::min(sign + 1, pair.size()));
    values.set(name, to_utf8(percent_decoded(replace_all(value, "+", " "))));
  }
  return values;
}

Json read_parameters(const Router::Match& match, const Request& request) {
  const Json query = query_of(*match.entry, request);
  Json fields = Json::Object();
  for (const auto& [name, field, place, is_required, schema] : match.entry->parameters) {
    Json value = (place == "path" ? match.in_path : query)[name];
    if (place == "header") {
      value = to_json(unless_empty(to_utf8(header_value(request, fold_case(name)))));
    }
    if (value.is_null() && !is_required) {
      if (place == "header") {
        fields.set(field, Json());  // A chat request's body may have any member.
      }
      continue;
    }
    if (schema["type"].text() != "string") {
      value = parse_json(value.text()).value_or(value);
    }
    if (const Refusal refusal =
            value.is_null() ? "it is required" : validate(schema, value, "it")) {
      throw bad_input(fmt::format("parameter {}: {}", name, *refusal));
    }
    fields.set(field, std::move(value));
  }
  return fields;
}

Json read_body(const Router::Match& match, const Request& request) {
  const Json& schema = match.entry->body;
  if (schema.is_null()) {
    return Json::Object();
  }
  JsonFault fault;
  std::optional<Json> body = trim(request.body).empty()
                                 ? Json(Json::Object())
                                 : parse_json(as_typed(request.body), &fault);
  if (const Refusal refusal = body ? validate(schema, *body, "body")
                                   : "the body is not JSON in UTF-8: " + describe(fault)) {
    throw bad_input(*refusal);
  }
  return std::move(*body);
}

}  // namespace

Router::Router(Routes routes) {
  std::ranges::transform(routes, std::back_inserter(entries_), entry_for);
}

Router::Match Router::find(const Request& request) const {
  const std::vector<std::string> path =
      split(request.target.substr(0, request.target.find('?')), '/');
  std::vector<std::string> allowed;
  for (const Entry& entry : entries_) {
    if (std::optional<Json> values = match_path(path, entry.parts)) {
      if (entry.route.method == request.method) {
        return {&entry, std::move(*values)};
      }
      allowed.push_back(entry.route.method);
    }
  }
  if (allowed.empty()) {
    throw HttpError(404, "there is no such path; /openapi.json lists those that are");
  }
  throw HttpError(405, "this path takes " + join(allowed, " and "),
                  {{"Allow", join(allowed, ", ")}});
}

// What the body holds cannot replace a parameter.
Json read_fields(const Router::Match& match, const Request& request) {
  const Json parameters = read_parameters(match, request);
  Json fields = read_body(match, request);
  for (const auto& [name, value] : parameters.members()) {
    fields.set(name, value);
  }
  return fields;
}

}  // namespace perdure
