#include "runtime/server/openai/response_object.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>
#include <fmt/ranges.h>

#include "runtime/models/protocols/wire.hpp"
#include "runtime/server/openai/completion_response.hpp"
#include "runtime/server/openai/decision_calls.hpp"
#include "runtime/server/openai/responses_request.hpp"
#include "runtime/service/chat/client_tools.hpp"

namespace perdure {
namespace {

// Redacting a secret that is not within a string can leave it unreadable.
Json echo_of(const Round& round) { return parse_json(round.exchange.echo).value_or(Json()); }

Json function_call_item(const Round& round, const Call& call, std::size_t index) {
  return Json::Object{{"id", write_id({"fc", round.start, std::to_string(index)})},
                      {"type", "function_call"},
                      {"call_id", call.id},
                      {"name", call.tool},
                      {"arguments", call.arguments},
                      {"status", "completed"}};
}

// An approval has the name and the arguments of the call itself, as an MCP server's would.
Json approval_request_item(const update::DecisionNeeded& pending, const Call& call) {
  const bool is_approval = pending.kind == DecisionKind::approval;
  return Json::Object{{"id", call.id},
                      {"type", "mcp_approval_request"},
                      {"server_label", server_label},
                      {"name", is_approval ? pending.tool : call.tool},
                      {"arguments", is_approval ? as_text(pending.arguments) : call.arguments}};
}

void add_decisions(const Round& round, ResponseOutput& output) {
  const Json::Array ways = echo_of(round)["asks_by"].items();
  const bool takes_items = std::ranges::count(ways, Json("mcp")) > 0;
  std::vector<std::string> unseen;
  for (const update::DecisionNeeded& pending : round.pending) {
    const Call call = decision_call(round, pending);
    if (std::ranges::count(ways, Json(call.tool)) > 0) {
      output.requests.push_back(function_call_item(round, call, output.requests.size()));
      continue;
    }
    if (takes_items || ways.empty()) {
      output.requests.push_back(approval_request_item(pending, call));
    }
    if (!takes_items) {
      unseen.push_back(pending.tool);
    }
  }
  // A client that passes over those items would take the response for an empty one, and ask again.
  if (!unseen.empty() && !output.has_answer) {
    output.texts.push_back(
        fmt::format("Waiting for a person to decide on: {}.", fmt::join(unseen, ", ")));
  }
}

const char* response_status(const Round& round) {
  switch (round.state) {
    case Round::State::open:
      return "in_progress";
    case Round::State::finished:
      return round.outcome.is_cut_off ? "incomplete" : "completed";
    case Round::State::failed:
      return "failed";
    case Round::State::cancelled:
    case Round::State::overtaken:
      break;
  }
  return "cancelled";
}

Json response_usage(const Usage& usage) {
  return Json::Object{{"input_tokens", usage.input},
                      {"input_tokens_details", Json::Object{{"cached_tokens", usage.cached},
                                                            {"cache_write_tokens", usage.written}}},
                      {"output_tokens", usage.output},
                      {"output_tokens_details", Json::Object{{"reasoning_tokens", 0}}},
                      {"total_tokens", usage.input + usage.output}};
}

}  // namespace

ResponseOutput output_of(const Round& round) {
  ResponseOutput output{round.remarks};
  const ChatOutcome& outcome = round.outcome;
  if (outcome.kind == ChatOutcome::Kind::calls) {
    for (const Call& call : outcome.calls) {
      output.requests.push_back(function_call_item(round, call, output.requests.size()));
    }
  } else if (outcome.kind != ChatOutcome::Kind::nothing) {
    output.texts.push_back(outcome.text);
    output.has_answer = true;
  }
  add_decisions(round, output);
  return output;
}

std::string message_id(const Round& round, std::size_t index) {
  return write_id({"msg", round.start, std::to_string(index)});
}

Json text_part(std::string_view text) {
  return Json::Object{{"type", "output_text"},
                      {"text", text},
                      {"annotations", Json::Array()},
                      {"logprobs", Json::Array()}};
}

Json message_item(const Round& round, std::size_t index, const char* status) {
  return Json::Object{{"id", message_id(round, index)},
                      {"type", "message"},
                      {"role", "assistant"},
                      {"status", status},
                      {"content", Json::Array()}};
}

Json message_item(const Round& round, const ResponseOutput& output, std::size_t index) {
  const bool is_answer = output.has_answer && index + 1 == output.texts.size();
  Json item = message_item(round, index,
                           is_answer && round.outcome.is_cut_off ? "incomplete" : "completed");
  item.set("content", Json::Array(1, text_part(output.texts[index])));
  item.set("phase", index < round.remarks.size() ? "commentary" : "final_answer");
  return item;
}

Json begun_response(const Round& round) {
  Json::Array tools;
  for (const Tool& tool : round.client_tools) {
    tools.emplace_back(Json::Object{{"type", "function"},
                                    {"name", name_for_client(tool)},
                                    {"description", tool.description},
                                    {"parameters", parse_stored_json(tool.parameters)},
                                    {"strict", false}});
  }
  Json response = Json::Object{{"id", write_id({"resp", round.start})},
                               {"object", "response"},
                               {"created_at", round.began_at / 1000},
                               {"status", "in_progress"},
                               {"model", round.agent},
                               {"output", Json::Array()},
                               {"error", Json()},
                               {"incomplete_details", Json()},
                               {"usage", Json()},
                               {"previous_response_id", Json()},
                               {"instructions", to_json(unless_empty(round.instructions))},
                               {"tools", std::move(tools)},
                               {"tool_choice", "auto"},
                               {"parallel_tool_calls", true},
                               {"metadata", Json::Object()}};
  const Json echo = echo_of(round);
  for (const auto& [key, value] : echo.members()) {
    if (key != "asks_by") {
      response.set(key, value);
    }
  }
  if (round.previous) {
    response.set("previous_response_id", write_id({"resp", *round.previous}));
  }
  return response;
}

Json response_object(const Requester& who, const Round& round) {
  const ResponseOutput output = output_of(round);
  Json::Array items;
  for (std::size_t index = 0; index < output.texts.size(); ++index) {
    items.push_back(message_item(round, output, index));
  }
  items.insert(items.end(), output.requests.begin(), output.requests.end());
  Json response = begun_response(round);
  response.set("status", response_status(round));
  response.set("output", std::move(items));
  if (round.state != Round::State::open) {
    response.set("usage", response_usage(round.outcome.usage));
  }
  if (round.state == Round::State::finished) {
    response.set("completed_at", round.ended_at / 1000);
  }
  if (round.state == Round::State::failed) {
    response.set("error", Json::Object{{"code", "server_error"},
                                       {"message", as_told(who, 422, round.failure)}});
  }
  if (round.outcome.is_cut_off) {
    response.set("incomplete_details", Json::Object{{"reason", "max_output_tokens"}});
  }
  add_doubts(response, round.outcome);
  return response;
}

}  // namespace perdure
