#include "runtime/server/rest/request_input.hpp"

#include "support/text.hpp"

namespace perdure {

Input input_of(const ApiCall& call) {
  const Json& body = call.body;
  const std::string& message = body["message"].text();
  // Member by member: g++ 12 can destroy twice what is in inner braces, if a later part throws.
  Input input;
  input.id = call.id.empty() ? body["id"].text() : call.id;
  input.message = trim(message).empty() ? "" : checked_text(message, "a message");
  input.labels = labels_of(body["type"].text(), body["importance"].number());
  input.labels.metadata = body["metadata"].is_null() ? "" : serialize(body["metadata"]);
  input.labels.override = {body["preset"].text(), body["mode"].text()};
  input.variables = variables_in(body["variables"]);
  input.pins = texts_in(body["pins"]);
  input.reclaim = body["reclaim"].is_true();
  input.key = call.key;
  if (body["agent"].is_string()) {
    input.agent_file = served_agent(call, body["agent"].text()).file;
  }
  for (const Json& url : body["images"].items()) {
    input.images.push_back(image_at(url.text()));
  }
  return input;
}

Tool described_tool(Tool tool, const Json& described) {
  const Json& schema = described["parameters"];
  tool.name = described["name"].text();
  tool.description = described["description"].text();
  return with_parameters(std::move(tool), schema.members().empty() ? Json() : schema);
}

Image image_at(const std::string& url) {
  constexpr std::string_view marker = ";base64,";
  const std::size_t start = url.starts_with("data:") ? url.find(marker) : std::string::npos;
  std::optional<Image> image = start == std::string::npos
                                   ? std::nullopt
                                   : checked_image({.base64 = url.substr(start + marker.size())});
  if (!image) {
    throw bad_input(
        "an image must be a data: URL that holds a PNG, JPEG, GIF or WebP of at most 3.75 MiB");
  }
  return std::move(*image);
}

Variables variables_in(const Json& object) {
  Variables variables;
  for (const auto& [name, value] : object.members()) {
    if (const Refusal refusal = check_assignment(variables, {{name, serialize(value)}})) {
      throw bad_input(*refusal);
    }
    assign(variables, {{name, serialize(value)}});
  }
  return variables;
}

}  // namespace perdure
