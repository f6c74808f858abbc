#pragma once

// The table of routes is the one description of the API. Requests are routed and checked by it, and
// /openapi.json is written from it. Its schemas come from the service's types.

#include <functional>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/server/rest/api_call.hpp"
#include "runtime/service/types/json_form.hpp"

namespace perdure {

// What a route takes and gives, and the handler, which answers now or later, or throws.
struct Operation {
  // The schema of an object. Its fields are in the path if that names them, where {id} is the field
  // `session`. The rest are in the query of a GET or an upload, and else in the body.
  Json request;
  Json::Object responses;  // The schema for each media type.
  std::function<void(ApiCall&)> handle;
};

// Who may use a route. Nothing but this makes one public.
enum class Audience {
  operators,  // With the server's token.
  users,      // Also with a user's token, as far as the service lets that reach.
  anyone,
};
BOOST_DESCRIBE_ENUM(Audience, operators, users, anyone)

struct RouteTraits {
  Audience audience = Audience::operators;
  bool may_create = false;
  bool may_be_empty = false;  // It can answer with 204.
  bool takes_file = false;
  bool is_open_while_stopping = false;
  bool keeps_responses = true;  // For requests that repeat an Idempotency-Key.
  Json::Object headers;         // The schema of each that it reads.
};

struct Route {
  std::string method;
  std::string path;
  std::string name;  // Its operationId.
  std::string summary;
  Operation operation;
  RouteTraits traits;
};

using Routes = std::vector<Route>;

// The table has these rows, those of streams.hpp, and the few in which the server shows itself.
[[nodiscard]] Routes rest_routes();
[[nodiscard]] Routes openai_routes();

struct NoFields {};
BOOST_DESCRIBE_STRUCT(NoFields, (), ())

// With the descriptions and the limits that the API gives to fields of those names.
[[nodiscard]] Json annotated(Json request_schema);

template <class Fields>
[[nodiscard]] Json takes() {
  return annotated(schema_of<Fields>(Flow::request));
}

template <class Result>
[[nodiscard]] Json::Member gives() {
  return {"application/json", schema_of<Result>(Flow::result)};
}

[[nodiscard]] inline Json::Member gives_text(const char* media_type) {
  return {media_type, schema_of<std::string>(Flow::result)};
}

// The schema is that of one server-sent event.
[[nodiscard]] inline Json::Member gives_events() {
  return {"text/event-stream", schema_of<Json::Object>(Flow::result)};
}

// An operation of the service as it is, done on the pool.
template <class Result, class Fields>
[[nodiscard]] Operation operation(Result (*work)(const Requester&, const Fields&),
                                  Lane lane = Lane::quick) {
  return {takes<Fields>(), {gives<Result>()}, [work, lane](ApiCall& call) {
            respond_from_pool(call, lane, [work, &call] {
              const Result result = work(call.who, from_json<Fields>(call.fields));
              Response response{200, serialize(to_json(result))};
              if constexpr (requires { result.created; }) {
                response.status = result.created ? 201 : 200;
              }
              return response;
            });
          }};
}

// A route's request, by where its fields are.
struct Parameter {
  std::string name;
  std::string field;
  std::string_view place;  // "path", "query" or "header".
  bool is_required = false;
  Json schema;
};

// Any thread may use it.
class Router {
 public:
  struct Entry {
    Route route;
    std::vector<std::string> parts;  // Of its path.
    std::vector<Parameter> parameters;
    Json body;  // Its schema; null if it takes no JSON.
  };

  struct Match {
    const Entry* entry = nullptr;
    Json in_path;
  };

  explicit Router(Routes routes);

  // Throws an HttpError for a path or a method that the API lacks.
  [[nodiscard]] Match find(const Request& request) const;

  // The OpenAPI document.
  [[nodiscard]] Json description() const;

 private:
  std::vector<Entry> entries_;
};

// The fields of the path, the query, the headers and the body. Throws bad input for one that does
// not fit the route, or that it does not know.
[[nodiscard]] Json read_fields(const Router::Match& match, const Request& request);

}  // namespace perdure
