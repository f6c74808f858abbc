#include "tools/mcp/result.hpp"

#include <fmt/core.h>

#include "support/base64.hpp"
#include "support/text.hpp"
#include "tools/remarks.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

Json each_redacted(const Secrets& secrets, const Json& value) {
  if (value.is_string()) {
    return redact(secrets, value.text());
  }
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) {
      items.push_back(each_redacted(secrets, item));
    }
    return items;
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

}  // namespace

Json redacted(const Secrets& secrets, const Json& value) {
  return holds_secret(secrets, serialize(value)) ? each_redacted(secrets, value) : value;
}

ToolResult mcp_result(const Secrets& secrets, const Tool& tool, const Json& result) {
  const bool failed = result["isError"].is_true();
  ToolResult made{.ending = failed ? ToolResult::Ending::failed : ToolResult::Ending::succeeded};
  bool has_text = false;
  for (const Json& block : result["content"].items()) {
    add_block(secrets, block, made);
    has_text = has_text || !block["text"].text().empty();
  }
  if (const Json& structured = result["structuredContent"]; !structured.is_null()) {
    // Servers are to repeat it as text, and twice would cost twice the tokens.
    if (!has_text && made.images.empty()) {
      add_text(made.output, serialize(structured));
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
