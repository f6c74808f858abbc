#include "world/model_server.hpp"

#include <array>

#include "referees/chronicle.hpp"
#include "support/json.hpp"

namespace perdure::sim {
namespace {

// Short waits keep the schedules short.
const Header retry_soon{"retry-after-ms", "5"};

HttpResponse error_response(int status, std::string_view message) {
  return {.status = status,
          .headers = {retry_soon},
          .body = serialize(Json::Object{{"error", Json::Object{{"message", message}}}})};
}

Json wire_call(const ProposedCall& call, std::size_t index) {
  return Json::Object{
      {"index", index},
      {"id", "call" + std::to_string(index)},
      {"function", Json::Object{{"name", call.tool}, {"arguments", call.arguments}}}};
}

Json ending(const char* key, Json message, const Answer& answer, std::string_view request) {
  constexpr std::array reasons = {"stop", "length", "content_filter"};
  const Json choice =
      Json::Object{{key, std::move(message)},
                   {"finish_reason", reasons.at(static_cast<std::size_t>(answer.reply.finish))}};
  return Json::Object{
      {"choices", Json::Array{choice}},
      {"usage", Json::Object{{"prompt_tokens", answer.reports_usage ? tokens_in(request) : 0}}}};
}

// Up to the last byte that the reply needs to be whole.
std::string streamed(const Answer& answer, std::string_view request) {
  std::string stream;
  const auto add = [&](const char* key, const Json& value) {
    stream += R"(data: {"choices":[{"delta":)" + serialize(Json::Object{{key, value}}) + "}]}\n\n";
  };
  add("content", answer.reply.text);
  for (std::size_t index = 0; index < answer.reply.calls.size(); ++index) {
    add("tool_calls", Json::Array{wire_call(answer.reply.calls[index], index)});
  }
  return stream + "data: " + serialize(ending("delta", Json::Object(), answer, request));
}

std::string in_one_piece(const Answer& answer, std::string_view request) {
  Json::Array calls;
  for (const ProposedCall& call : answer.reply.calls) {
    calls.push_back(wire_call(call, calls.size()));
  }
  return serialize(ending("message",
                          Json::Object{{"content", answer.reply.text}, {"tool_calls", calls}},
                          answer, request));
}

HttpResponse reply_response(const Answer& answer, std::string_view request) {
  const bool streams = request.find(R"("stream":true)") != std::string_view::npos;
  HttpResponse response{
      .status = 200,
      .headers = {retry_soon, {"content-type", streams ? "text/event-stream" : "application/json"}},
      .body = streams ? streamed(answer, request) : in_one_piece(answer, request)};
  if (answer.trouble != Answer::Trouble::cut) {
    response.body += streams ? "\n\ndata: [DONE]\n\n" : "";
    return response;
  }
  happened("model's stream cut");
  // Half are cut between two events, where a proxy closes the connection as if all were well.
  const std::size_t at = response.body.size() * answer.cut_at / 100;
  const std::size_t last_whole = response.body.rfind("\n\n", at);
  const bool tidy = answer.cut_at % 2 == 0 && last_whole != std::string::npos;
  response.body.resize(tidy ? last_whole + 2 : at);
  response.ending = tidy ? HttpResponse::Ending::complete : HttpResponse::Ending::lost;
  return response;
}

}  // namespace

HttpResponse completion_response(const Answer& answer, std::string_view request) {
  using enum Answer::Trouble;
  switch (answer.trouble) {
    case unreachable:
      happened("model unreachable");
      return {HttpResponse::Ending::unsent, "connection refused", 0, {retry_soon}};
    case overloaded:
      happened("model overloaded");
      return error_response(503, "overloaded");
    case refusal:
      happened("model refused the request");
      return error_response(401, std::string("the key ") + secret + " is wrong");
    case overflow:
      happened("model overflowed");
      return error_response(
          400, answer.reports_usage ? "maximum context length is 4000" : "prompt is too long");
    default:
      return reply_response(answer, request);
  }
}

HttpResponse side_response(const HttpRequest& request) {
  if (!request.body) {
    return {.status = 200, .body = R"({"default_generation_settings": {"n_ctx": 32000}})"};
  }
  const Json::Array tokens(tokens_in(parse_stored_json(*request.body)["content"].text()));
  return {.status = 200, .body = serialize(Json::Object{{"tokens", tokens}})};
}

}  // namespace perdure::sim
