#pragma once

// A reader for each format, in a file of its name. Each takes the whole document, in which JSON
// Lines are a list. An `is_` function looks for something that only its format has.

#include "runtime/transcripts/builder.hpp"

namespace perdure {

// OpenAI's chat messages, which are also what a list of plain messages is taken for.
[[nodiscard]] bool is_openai_chat(const Json& document);
[[nodiscard]] Transcript read_openai_chat(const Json& document);
[[nodiscard]] Transcript read_openai_texts(const Json& document);  // It passes over other parts.

// A session of Claude Code, from ~/.claude/projects.
[[nodiscard]] bool is_claude_code(const Json& document);
[[nodiscard]] Transcript read_claude_code(const Json& document);

// A rollout of Codex, from ~/.codex/sessions.
[[nodiscard]] bool is_codex(const Json& document);
[[nodiscard]] Transcript read_codex(const Json& document);

// Harbor's Agent Trajectory Interchange Format.
[[nodiscard]] bool is_atif(const Json& document);
[[nodiscard]] Transcript read_atif(const Json& document);

// The messages of Anthropic's API, alone or in a request. Claude Code's records hold them too.
[[nodiscard]] bool is_anthropic_messages(const Json& document);
[[nodiscard]] Transcript read_anthropic_messages(const Json& document);
void add_anthropic_message(TranscriptBuilder& builder, const Json& message);
[[nodiscard]] Content anthropic_content(const Json& content);

// The items of OpenAI's Responses API, alone or in a request or a response. Codex's records too.
[[nodiscard]] bool is_responses_items(const Json& document);
[[nodiscard]] Transcript read_responses_items(const Json& document);
void add_responses_item(TranscriptBuilder& builder, const Json& item);

// The UI messages and the model messages of Vercel's AI SDK.
[[nodiscard]] bool is_ai_sdk(const Json& document);
[[nodiscard]] Transcript read_ai_sdk(const Json& document);

// The messages of Amazon Bedrock's Converse API.
[[nodiscard]] bool is_bedrock(const Json& document);
[[nodiscard]] Transcript read_bedrock(const Json& document);

}  // namespace perdure
