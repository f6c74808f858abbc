#include <algorithm>

#include "runtime/models/pieces.hpp"
#include "runtime/models/responses.hpp"
#include "runtime/models/sampling.hpp"
#include "runtime/models/wire.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

Json content_of(std::string_view text, const std::vector<const Image*>& images) {
  if (images.empty()) {
    return text;
  }
  Json::Array parts;
  if (!text.empty()) {
    parts.emplace_back(Json::Object{{"type", "input_text"}, {"text", text}});
  }
  for (const Image* image : images) {
    parts.emplace_back(
        Json::Object{{"type", "input_image"}, {"image_url", data_url(*image)}, {"detail", "auto"}});
  }
  return parts;
}

// With an id it has to have the form in which it came.
Json message_item(const Piece& piece) {
  Json item = Json::Object{{"type", "message"}, {"role", "assistant"}, {"content", piece.text}};
  if (piece.fields["id"].is_string()) {
    item.set("status", "completed");
    item.set("content",
             Json::Array{Json::Object{
                 {"type", "output_text"}, {"text", piece.text}, {"annotations", Json::Array{}}}});
  }
  return item;
}

Json output_item(const std::string& id, const CallFinished& result) {
  std::vector<const Image*> images(result.images.size());
  std::ranges::transform(result.images, images.begin(), [](const Image& image) { return &image; });
  return Json::Object{{"type", "function_call_output"},
                      {"call_id", id},
                      {"output", content_of(wire_output(result), images)}};
}

void add_reply(Json::Array& items, const Exchange& exchange, const std::vector<Piece>& pieces) {
  Json::Array outputs;
  for (const Piece& piece : pieces) {
    Json item;
    if (piece.kind == Piece::Kind::text) {
      item = message_item(piece);
    } else if (piece.kind == Piece::Kind::call) {
      item = Json::Object{{"type", "function_call"},
                          {"call_id", piece.call.id},
                          {"name", piece.call.tool},
                          {"arguments", piece.call.arguments}};
      outputs.push_back(output_item(piece.call.id, *exchange.results.at(outputs.size())));
    }
    add_members(item, piece.fields);
    items.push_back(std::move(item));
  }
  std::ranges::move(outputs, std::back_inserter(items));
}

Json::Array wire_input(const Passage& passage, WireIds& ids) {
  Json::Array items;
  if (passage.answered != nullptr) {
    add_reply(items, *passage.answered, pieces_for(*passage.answered, passage.origin, ids));
  }
  if (const Exchange* next = passage.next;
      next != nullptr && (!next->input.empty() || !next->images.empty())) {
    items.emplace_back(Json::Object{
        {"type", "message"}, {"role", "user"}, {"content", content_of(next->input, next->images)}});
  }
  return items;
}

// Unless told otherwise the server makes a schema strict, and with that every property required.
Json::Array wire_tools(const Agent& agent) {
  Json::Array tools;
  for (const Tool& tool : agent.tools) {
    tools.emplace_back(Json::Object{{"type", "function"},
                                    {"name", tool.name},
                                    {"description", tool.description},
                                    {"parameters", object_schema(tool)},
                                    {"strict", false}});
  }
  return tools;
}

void add_sampling(Json& request, const Json& sampling, const Json& extra) {
  constexpr std::size_t least_output_tokens = 16;
  if (const std::size_t most = count_of(sampling["max_tokens"])) {
    request.set("max_output_tokens", std::max(most, least_output_tokens));
  }
  if (sampling["reasoning_effort"].is_string()) {
    request.set("reasoning", Json::Object{{"effort", sampling["reasoning_effort"]}});
  }
  // A model that reasons refuses these two.
  const Json& effort = (extra["reasoning"].is_null() ? request : extra)["reasoning"]["effort"];
  if (effort.is_null() || effort.text() == "none") {
    set_given(request, "temperature", sampling["temperature"]);
    set_given(request, "top_p", sampling["top_p"]);
  }
  const Json& choice = sampling["tool_choice"];
  set_given(request, "tool_choice",
            choice.is_object()
                ? Json::Object{{"type", "function"}, {"name", choice["function"]["name"]}}
                : choice);
  set_given(request, "parallel_tool_calls", sampling["parallel_tool_calls"]);
}

Json options(const Prompt& prompt) {
  const ModelSettings& model = prompt.agent->model.value();
  Json request = Json::Object{{"model", model.name},
                              {"stream", model.stream},
                              {"store", false},
                              {"include", Json::Array{"reasoning.encrypted_content"}}};
  if (model.max_output_tokens > 0) {
    request.set("max_output_tokens", model.max_output_tokens);
  }
  const Json extra = stored_object(model.extra);
  add_sampling(request, sampling_for(prompt), extra);
  add_members(request, extra);
  return request;
}

Json preamble(const Prompt& prompt) {
  Json request;
  if (!prompt.agent->tools.empty()) {
    request.set("tools", wire_tools(*prompt.agent));
  }
  if (!trim(prompt.role).empty()) {
    request.set("instructions", prompt.role);
  }
  return request;
}

}  // namespace

RequestForm responses_request() {
  return {.options = options, .preamble = preamble, .list = "input", .messages = wire_input};
}

}  // namespace perdure
