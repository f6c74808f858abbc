#include "tools/mcp/result.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

Json each_redacted(const Secrets& secrets, const Json& value) {
  if (value.is_string()) {
    return redact(secrets, value.text());
  }
  if (value.is_array()) {
    return map_to_vector(value.items(),
                         [&](const Json& item) { return each_redacted(secrets, item); });
  }
  Json::Object members;
  for (const auto& [key, inner] : value.members()) {
    members.push_back({redact(secrets, key), each_redacted(secrets, inner)});
  }
  return value.is_object() ? Json(std::move(members)) : value;
}

void add_text(std::string& output, std::string_view text) {
  if (!output.empty() && !output.ends_with('\n')) {
    output += '\n';
  }
  output += text;
}

// An image is kept as it came, whatever it turns out to be: what a model is shown is decided later.
void add_bytes(const Secrets& secrets, const Json& label, const std::string& base64, bool is_image,
               ToolResult& result) {
  constexpr std::size_t longest_label = 100;
  const std::string type = brief(redact(secrets, label.text()), longest_label);
  const std::optional<std::string> bytes = from_base64(base64);
  const std::string what = type.empty() ? "data" : type;
  if (!bytes) {
    add_remark(result.output, what + " that is not base64 was left out");
  } else if (!is_image && is_utf8(*bytes) && bytes->find('\0') == std::string::npos) {
    add_text(result.output, *bytes);
  } else if (holds_secret(secrets, *bytes) || holds_secret(secrets, base64)) {
    add_remark(result.output, what + " that holds a secret was left out");
  } else if (is_image || !image_type(*bytes).empty()) {
    result.images.push_back({type, base64});
  } else {
    add_remark(result.output, fmt::format("{} bytes of {} were left out", bytes->size(), what));
  }
}

void add_block(const Secrets& secrets, const Json& block, ToolResult& result) {
  const std::string& type = block["type"].text();
  if (type == "text") {
    add_text(result.output, block["text"].text());
  } else if (type == "image" || type == "audio") {
    add_bytes(secrets, block["mimeType"], block["data"].text(), type == "image", result);
  } else if (type == "resource") {
    const Json& resource = block["resource"];
    add_remark(result.output, "resource " + resource["uri"].text());
    if (resource["blob"].is_string()) {
      add_bytes(secrets, resource["mimeType"], resource["blob"].text(), false, result);
    } else {
      add_text(result.output, resource["text"].text());
    }
  } else if (type == "resource_link") {
    add_remark(result.output, trim(fmt::format("link {} {} {}", block["uri"].text(),
                                               block["name"].text(), block["description"].text())));
  } else {
    add_text(result.output, as_text(block));
  }
}

// As the text itself, or as JSON in any layout.
bool spells(const Json& block, const Json& value) {
  const std::string& text = block["text"].text();
  if (value.is_string() && value.text() == text) {
    return true;
  }
  const std::optional<Json> parsed = parse_json(text);
  return parsed && canonical(*parsed) == canonical(value);
}

// Servers should repeat the data as text, and twice would cost twice the tokens. The SDKs wrap what
// is no object in one with a single member, and give each item of a list a block of its own.
bool repeats(const Json& content, const Json& data) {
  const Json::Array& blocks = content.items();
  const auto is_in_a_block = [&](const Json& value) {
    return std::ranges::any_of(blocks, [&](const Json& block) { return spells(block, value); });
  };
  if (is_in_a_block(data)) {
    return true;
  }
  if (data.members().size() != 1 || blocks.empty()) {
    return false;
  }
  const Json& inner = data.members()[0].value;
  return is_in_a_block(inner) || canonical(inner) == canonical(content) ||
         std::ranges::equal(blocks, inner.items(), spells);
}

// The bytes of an image are of no use to a model as text.
std::string without_bytes(std::string data, const Json& content) {
  constexpr std::size_t shortest_bytes = 64;
  for (const Json& block : content.items()) {
    const Json& bytes = block["data"].is_string() ? block["data"] : block["resource"]["blob"];
    if (bytes.text().size() >= shortest_bytes) {
      data = replace_all(data, serialize(bytes), R"("[the bytes of this result]")");
    }
  }
  return data;
}

}  // namespace

Json redacted(const Secrets& secrets, const Json& value) {
  return holds_secret(secrets, serialize(value)) ? each_redacted(secrets, value) : value;
}

ToolResult mcp_result(const Secrets& secrets, const Tool& tool, const Json& result) {
  const bool failed = result["isError"].is_true();
  const Json& content = result["content"];
  ToolResult made{.ending = failed ? ToolResult::Ending::failed : ToolResult::Ending::succeeded};
  for (const Json& block : content.items()) {
    add_block(secrets, block, made);
  }
  if (const Json& structured = result["structuredContent"]; !structured.is_null()) {
    if (!repeats(content, structured) || (made.output.empty() && made.images.empty())) {
      add_text(made.output, without_bytes(serialize(structured), content));
    }
    // The call has had its effect, so a misfit must not look like a failure that invites a retry.
    const std::optional<Json> schema = failed ? std::nullopt : parse_json(tool.output_schema);
    if (const Refusal refusal =
            schema ? validate(*schema, redacted(secrets, structured), "output", Formats::ignored)
                   : Refusal()) {
      add_remark(made.output, "this does not fit the tool's output schema: " + *refusal);
    }
  }
  made.output = redact(secrets, made.output);
  return made;
}

}  // namespace perdure
