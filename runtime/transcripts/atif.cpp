// A trajectory is a list of steps. One of the agent's holds its reply, its calls and what it then
// observed.

#include <algorithm>

#include <fmt/format.h>

#include "runtime/transcripts/formats.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// An image is the path of a file, which is not read unless it is a data: URL.
Content atif_content(const Json& parts) {
  Content content;
  for (const Json& part : content_parts(parts)) {
    if (part["type"].text() == "text") {
      content.add_text(required_text(part, "text"));
    } else if (part["type"].text() == "image") {
      content.add_image(part["source"]["path"].text());
    } else {
      throw unreadable_part(part);
    }
  }
  return content;
}

Content observed(const Json& result) {
  if (!result["content"].is_null()) {
    return atif_content(result["content"]);
  }
  return {.text = result["subagent_trajectory_ref"].is_null()
                      ? ""
                      : "A subagent did this; its steps are in another trajectory."};
}

// A result without an id, such as a terminal's screen, is what came of all the step's other calls.
void add_observation(TranscriptBuilder& builder, const Json& step) {
  std::vector<std::string> unanswered;
  for (const Json& call : step["tool_calls"].items()) {
    unanswered.push_back(call["tool_call_id"].text());
  }
  std::vector<const Json*> loose;
  for (const Json& result : step["observation"]["results"].items()) {
    if (const Json& id = result["source_call_id"]; id.is_string()) {
      builder.add_result(id.text(), observed(result));
      std::erase(unanswered, id.text());
    } else {
      loose.push_back(&result);
    }
  }
  for (std::size_t index = 0; !loose.empty() && index + 1 < unanswered.size(); ++index) {
    builder.add_result(unanswered[index], {.text = "See the result of the last of these calls."});
  }
  for (const Json* result : loose) {
    if (unanswered.empty()) {
      builder.add_note(observed(*result));
    } else {
      builder.add_result(unanswered.back(), observed(*result));
    }
  }
}

void add_atif_step(TranscriptBuilder& builder, const Json& step) {
  const std::string& source = required_text(step, "source");
  builder.end_reply();
  builder.add_message(source == "agent" ? "assistant" : source, atif_content(step["message"]));
  if (step["reasoning_content"].is_string()) {
    builder.add_thoughts(step["reasoning_content"].text());
  }
  for (const Json& call : step["tool_calls"].items()) {
    builder.add_call(required_text(call, "tool_call_id"), call["function_name"].text(),
                     call["arguments"]);
  }
  add_observation(builder, step);
}

}  // namespace

bool is_atif(const Json& document) { return document["schema_version"].text().starts_with("ATIF"); }

Transcript read_atif(const Json& document) {
  if (const std::string& version = document["schema_version"].text();
      !version.starts_with("ATIF-v1.")) {
    throw bad_input(fmt::format("its version is {}, and only 1 can be read", brief(version, 40)));
  }
  TranscriptBuilder builder;
  for (const Json& tool : document["agent"]["tool_definitions"].items()) {
    const Json& function = tool["function"];
    builder.declare_tool(function["name"], function["description"], function["parameters"]);
  }
  read_each(document["steps"].items(), "step",
            [&](const Json& step) { add_atif_step(builder, step); });
  if (const Json& next = document["continued_trajectory_ref"]; next.is_string()) {
    log_warning(fmt::format("the trajectory goes on in {}, which is not imported",
                            brief(next.text(), 200)));
  }
  return std::move(builder).finish();
}

}  // namespace perdure
