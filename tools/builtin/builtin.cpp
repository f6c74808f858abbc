#include "tools/builtin/builtin.hpp"

#include "support/json.hpp"

namespace perdure {
namespace {

// Completes a tool whose `parameters` give only the properties, so that a misspelt one is refused.
Tool builtin(Tool tool, Json::Array required) {
  tool.kind = ToolKind::workspace;
  tool.timeout = default_tool_timeout;
  Json schema;
  schema.set("type", "object");
  schema.set("properties", parse_stored_json(tool.parameters));
  if (!required.empty()) {
    schema.set("required", std::move(required));
  }
  schema.set("additionalProperties", false);
  tool.parameters = serialize(schema);
  return tool;
}

}  // namespace

const std::vector<Tool>& builtin_tools() {
  static const std::vector<Tool> tools{
      {.name = "ask_user",
       .description = "Ask the user something that you cannot find out, and wait for the answer.",
       .parameters =
           R"({"type":"object","properties":{"question":{"type":"string"}},"required":["question"]})",
       .kind = ToolKind::question,
       .effect = Effect::none},
      builtin({.name = "edit_file",
               .description = "Replace old_text, which must occur exactly once in the file.",
               .parameters = R"({"path": {"type": "string"},
                                 "old_text": {"type": "string"},
                                 "new_text": {"type": "string"}})",
               .effect = Effect::once,
               .key = {"path", "old_text"}},
              {"path", "old_text", "new_text"}),
      builtin({.name = "list_files",
               .description = "List the files below a folder, by default the whole workspace.",
               .parameters = R"({"path": {"type": "string"},
                                 "glob": {"type": "string", "description": "Such as *.py"},
                                 "depth": {"type": "integer", "minimum": 1}})",
               .effect = Effect::none},
              {}),
      builtin({.name = "read_file",
               .description = "Read a file, or `limit` lines of it from line `offset`.",
               .parameters = R"({"path": {"type": "string"},
                                 "offset": {"type": "integer", "minimum": 1},
                                 "limit": {"type": "integer", "minimum": 1}})",
               .effect = Effect::none},
              {"path"}),
      builtin({.name = "search_files",
               .description = "Find the lines that match a regular expression; (?i) ignores case.",
               .parameters = R"({"pattern": {"type": "string"},
                                 "path": {"type": "string"},
                                 "glob": {"type": "string", "description": "Such as *.py"}})",
               .effect = Effect::none},
              {"pattern"}),
      builtin({.name = "shell",
               .description =
                   "Run a command with sh in the workspace. Background processes end with it.",
               .parameters = R"({"command": {"type": "string"}})",
               .effect = Effect::once,
               .key = {"command"},
               .approval = true},
              {"command"}),
      builtin({.name = "write_file",
               .description = "Create or replace a file, and any missing folders.",
               .parameters = R"({"path": {"type": "string"}, "content": {"type": "string"}})",
               .effect = Effect::idempotent},
              {"path", "content"}),
  };
  return tools;
}

}  // namespace perdure
