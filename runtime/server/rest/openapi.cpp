// What the API says of its fields beyond their types, and the OpenAPI document.

#include <map>

#include "runtime/server/rest/routes.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct FieldNote {
  const char* description = nullptr;
  const char* limits = "{}";  // Keywords of JSON Schema.
};

// A name means the same in every request. A field of a list's items is named after the list, and a
// field of a result after its type.
const std::map<std::string, FieldNote>& field_notes() {
  static const std::map<std::string, FieldNote> notes = {
      {"after", {"The `next` of the page before."}},
      {"again", {"If the call under this key has failed, make it anew."}},
      {"agent", {"The name of a served agent.", R"({"minLength":1})"}},
      {"arguments", {"Of the call. With an approval, in place of those that it has."}},
      {"attend",
       {"If false, the agent's workers run its functions, and the session outlasts this."}},
      {"awaited", {"The keys that the program takes to be waiting.", R"({"maxItems":10000})"}},
      {"block", {"Do not answer `waiting` or `in_doubt`, but wait for what follows."}},
      {"call", {"A call's id."}},
      {"deadline", {"In seconds.", R"({"minimum":0,"maximum":315360000})"}},
      {"expires_in",
       {"Seconds, or an age such as 15m. An hour by default, and 30 days at most.",
        R"({"type":["number","string"]})"}},
      {"from", {"A turn; 0 is the start."}},
      {"id", {"The session's id.", R"({"pattern":"^[A-Za-z0-9_][A-Za-z0-9_.-]{0,127}$"})"}},
      {"images", {"Each is a data: URL.", R"({"maxItems":20})"}},
      {"importance", {"How long the message stays in view.", R"({"minimum":0,"maximum":1})"}},
      {"key", {.limits = R"({"maxLength":1000})"}},
      {"limit", {"The size of a page.", R"({"minimum":1,"maximum":1000})"}},
      {"may_approve", {"It can approve and settle the calls of that user's sessions."}},
      {"move", {"It will not run here again."}},
      {"notes", {.limits = R"({"maxItems":2000})"}},
      {"older_than", {"An age, such as 30d.", R"({"pattern":"^[0-9]{1,9}[smhdw]$"})"}},
      {"patch", {"Also give the changes to the files, as `git diff --binary` would."}},
      {"path", {"As `diff` gives it."}},
      {"pin", {"Its text, or its number from 1."}},
      {"pins", {.limits = R"({"maxItems":1000,"items":{"type":"string","minLength":1}})"}},
      {"program", {"From the event `start`."}},
      {"queue", {"The message is never taken as the answer to a question."}},
      {"queued", {"The id of a message in the session's `queue`."}},
      {"quiet", {"Leave out the events that only report."}},
      {"reclaim", {"Take back a moved session whose bundle was lost."}},
      {"reopen", {"A session that is done goes on too."}},
      {"resume", {"Carry on the session `id`, with `message` as the next one."}},
      {"scope", {"Such as user:ada."}},
      {"scopes", {.limits = R"({"maxItems":1000})"}},
      {"seconds", {.limits = R"({"minimum":0,"maximum":315360000})"}},
      {"session", {"A session.", R"({"pattern":"^[A-Za-z0-9_][A-Za-z0-9_.:-]{0,249}$"})"}},
      {"ticket", {"From the event, or from the opening of a move."}},
      {"to", {"Another turn."}},
      {"tool.name", {.limits = R"({"minLength":1,"maxLength":200})"}},
      {"tool.timeout", {"In seconds.", R"({"minimum":0.001,"maximum":2592000})"}},
      {"tools", {.limits = R"({"maxItems":1000})"}},
      {"tools.approval_deadline", {R"(In seconds, or a text such as "2d".)"}},
      {"tools.name", {.limits = R"({"pattern":"^[A-Za-z0-9_-]{1,64}$"})"}},
      {"tools.timeout", {"In seconds.", R"({"minimum":0.001,"maximum":2592000})"}},
      {"top", {.limits = R"({"minimum":1,"maximum":1000})"}},
      {"turn", {"A turn; 0 is the start. If it may be left out, the latest is meant."}},
      {"usage.cost", {.limits = R"({"minimum":0,"maximum":1000000})"}},
      {"user", {"A user's name.", R"({"minLength":1})"}},
      {"version", {"The call's, as it was shown. The decision applies to no other."}},
      {"wait", {"Respond once the session has stopped."}},
      {"window", {"In tokens.", R"({"minimum":256})"}},
      {"without", {"Turns to leave out: 3,7-9", R"({"pattern":"^[0-9,-]{0,200}$"})"}},
      {"worker", {"From the event `ready`."}},
      {"workflows", {.limits = R"({"maxItems":1000})"}},
      {"workflows.settings", {"Its `schedules`, `limits` and `notify`, as in an agent file."}},
      {"Activity.item", {"Its place in the step's `for_each`, from 0."}},
      {"Activity.step", {"Or the key that a program gave the call."}},
      {"ItemsView.done", {"These include the undone."}},
      {"StepView.done", {"Those that need it can go on, so a skipped step is done too."}},
      {"CallView.question", {"It waits for an answer, and not for approval."}},
      {"EntryView.time", {"Milliseconds since 1970."}},
      {"FileView.text", {"Null if it is absent, binary or over 1 MiB."}},
      {"SessionView.seq", {"Its last event."}},
      {"TurnRow.open", {"It has not ended."}},
      {"TurnRow.shared_tokens", {"With the request before."}}};
  return notes;
}

Json with_note(Json schema, const std::string& name) {
  if (const auto note = field_notes().find(name); note != field_notes().end()) {
    const Json limits = parse_stored_json(note->second.limits);
    for (const auto& [keyword, value] : limits.members()) {
      schema.set(keyword, value);
    }
    if (note->second.description != nullptr) {
      schema.set("description", note->second.description);
    }
  }
  return schema;
}

// Every integer is bounded, so that it fits whatever type it is read into.
Json with_notes(Json object, const std::string& prefix) {
  Json::Object properties = object["properties"].members();
  for (auto& [name, schema] : properties) {
    if (schema["type"].text() == "integer") {
      schema.set("minimum", 0);
      schema.set("maximum", 1'000'000'000);
    } else if (schema["items"]["properties"].is_object()) {
      schema.set("items", with_notes(schema["items"], name + "."));
    } else if (schema["properties"].is_object()) {
      schema = with_notes(schema, name + ".");
    }
    schema = with_note(schema, prefix + name);
  }
  object.set("properties", std::move(properties));
  return object;
}

// Moves each struct of a result into `named`, and leaves a reference in its place.
Json with_references(Json schema, Json& named) {
  const std::string title = schema["title"].text();
  if (schema["items"].is_object()) {
    schema.set("items", with_references(schema["items"], named));
  }
  if (Json::Array choices = schema["anyOf"].items(); !choices.empty()) {
    for (Json& choice : choices) {
      choice = with_references(choice, named);
    }
    schema.set("anyOf", std::move(choices));
  }
  if (Json::Object properties = schema["properties"].members(); !properties.empty()) {
    for (auto& [name, property] : properties) {
      property = with_note(with_references(property, named), fmt::format("{}.{}", title, name));
    }
    schema.set("properties", std::move(properties));
  }
  if (title.empty()) {
    return schema;
  }
  named.set(title, std::move(schema));
  return Json::Object{{"$ref", "#/components/schemas/" + title}};
}

Json content_of(const Json::Object& schemas, Json& named) {
  Json content;
  for (const auto& [type, schema] : schemas) {
    content.set(type, Json::Object{{"schema", with_references(schema, named)}});
  }
  return content;
}

struct ErrorDetail {
  std::string message;
  std::string type;
  std::string code;
  Json::Object facts;
  Omittable<std::string> advice;
};
BOOST_DESCRIBE_STRUCT(ErrorDetail, (), (message, type, code, facts, advice))

struct ErrorBody {
  ErrorDetail error;
};
BOOST_DESCRIBE_STRUCT(ErrorBody, (), (error))

Json operation_of(const Router::Entry& entry, Json& named) {
  const Route& route = entry.route;
  Json::Array parameters;
  for (const Parameter& parameter : entry.parameters) {
    parameters.emplace_back(Json::Object{{"name", parameter.name},
                                         {"in", parameter.place},
                                         {"required", parameter.is_required},
                                         {"schema", parameter.schema}});
  }
  const auto response = [&](const char* description, const Json::Object& schemas) {
    return Json::Object{{"description", description}, {"content", content_of(schemas, named)}};
  };
  Json responses;
  responses.set(route.traits.may_create ? "2XX" : "200",
                response("Done.", route.operation.responses));
  if (route.traits.may_be_empty) {
    responses.set("204", Json::Object{{"description", "There is nothing to send."}});
  }
  responses.set("default", response("Why not.", {gives<ErrorBody>()}));
  Json operation = Json::Object{{"operationId", route.name},
                                {"summary", route.summary},
                                {"x-audience", to_json(route.traits.audience)},
                                {"parameters", std::move(parameters)},
                                {"responses", std::move(responses)}};
  if (route.traits.takes_file || entry.body.is_object()) {
    const Json::Member body = route.traits.takes_file
                                  ? gives_text("application/octet-stream")
                                  : Json::Member{"application/json", entry.body};
    operation.set("requestBody",
                  Json::Object{{"required",
                                route.traits.takes_file || !entry.body["required"].items().empty()},
                               {"content", content_of({body}, named)}});
  }
  if (route.traits.audience == Audience::anyone) {
    operation.set("security", Json::Array());
  }
  return operation;
}

}  // namespace

Json annotated(Json request_schema) { return with_notes(std::move(request_schema), ""); }

Json Router::description() const {
  Json document = parse_stored_json(R"({
    "openapi": "3.1.0",
    "info": {"title": "Perdure", "version": "1",
             "description": "Runs tool-calling agents that survive crashes and moves."},
    "security": [{"token": []}]})");
  Json paths;
  Json named;
  for (const Entry& entry : entries_) {
    Json methods = paths[entry.route.path];
    methods.set(fold_case(entry.route.method), operation_of(entry, named));
    paths.set(entry.route.path, std::move(methods));
  }
  document.set("paths", std::move(paths));
  const Json token = Json::Object{{"type", "http"}, {"scheme", "bearer"}};
  document.set("components", Json::Object{{"securitySchemes", Json::Object{{"token", token}}},
                                          {"schemas", std::move(named)}});
  return document;
}

}  // namespace perdure
