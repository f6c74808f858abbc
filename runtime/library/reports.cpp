#include "runtime/library/reports.hpp"

namespace perdure {
namespace {

api::Status status_named(const std::string& name) {
  using enum api::Status;
  static const std::map<std::string, api::Status> statuses = {
      {"running", running}, {"interrupted", interrupted}, {"waiting", waiting},
      {"done", done},       {"failed", failed},           {"cancelled", cancelled},
      {"moved", moved},     {"damaged", damaged}};
  return statuses.at(name);
}

std::map<std::string, std::string> texts_by_name(const Json& object) {
  std::map<std::string, std::string> texts;
  for (const auto& [name, value] : object.members()) {
    texts[name] = as_text(value);
  }
  return texts;
}

std::vector<api::OpenCall> open_calls(const Json& reports) {
  std::vector<api::OpenCall> calls;
  for (const Json& report : reports.items()) {
    api::OpenCall& open = calls.emplace_back();
    open.call = public_call(report["call"].text(), report["tool"].text(), report["arguments"]);
    open.reason = report["reason"].text();
    open.question = report["question"].is_true();
  }
  return calls;
}

api::Step public_step(const Json& report) {
  return {.id = report["id"].text(),
          .goal = report["goal"].text(),
          .needs = texts_in(report["needs"]),
          .done = report["done"].is_true(),
          .result = report["result"].text()};
}

int turn_in(const Json& report) { return static_cast<int>(report["turn"].integer().value_or(0)); }

}  // namespace

api::Call public_call(const std::string& id, const std::string& tool, const Json& arguments) {
  return {
      .id = id, .tool = tool, .json = serialize(arguments), .arguments = texts_by_name(arguments)};
}

api::Session public_session(const Json& shown) {
  api::Session session{.id = shown["id"].text(),
                       .status = status_named(shown["status"].text()),
                       .reason = shown["reason"].text(),
                       .answer = shown["answer"].text(),
                       .turn = turn_in(shown),
                       .variables = texts_by_name(shown["variables"]),
                       .waiting = open_calls(shown["waiting"]),
                       .unknown = open_calls(shown["unknown"]),
                       .json = serialize(shown)};
  for (const Json& step : shown["steps"].items()) {
    session.steps.push_back(public_step(step));
  }
  return session;
}

api::Summary public_summary(const Json& listed) {
  return {.id = listed["id"].text(),
          .status = status_named(listed["status"].text()),
          .turn = turn_in(listed),
          .agent = listed["agent"].text(),
          .task = listed["task"].text()};
}

}  // namespace perdure
