#include "runtime/transcripts/transcripts.hpp"

#include <algorithm>
#include <array>

#include <fmt/format.h>

#include "runtime/transcripts/formats.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

struct TranscriptFormat {
  std::string_view name;
  bool (*is_it)(const Json&);
  Transcript (*read)(const Json&);
};

constexpr TranscriptFormat openai_chat{"OpenAI chat messages", is_openai_chat, read_openai_chat};

// The first that knows a document reads it.
constexpr auto transcript_formats = std::to_array<TranscriptFormat>({
    {"ATIF", is_atif, read_atif},
    {"a session of Claude Code", is_claude_code, read_claude_code},
    {"a session of Codex", is_codex, read_codex},
    openai_chat,
    {"AI SDK messages", is_ai_sdk, read_ai_sdk},
    {"Responses items", is_responses_items, read_responses_items},
    {"Bedrock Converse messages", is_bedrock, read_bedrock},
    {"Anthropic messages", is_anthropic_messages, read_anthropic_messages},
});

constexpr std::size_t max_declared_tools = 1000;
// Each stays in the session's state, and so in every snapshot, until a person settles it.
constexpr std::size_t max_unanswered_calls = 1000;

Json as_document(std::string_view text, const std::string& name) {
  const std::string_view body = trim(text);
  const std::size_t first_end = body.find('\n');
  if (first_end == std::string_view::npos || !parse_json(body.substr(0, first_end))) {
    Json whole = saved_json(text, name);
    const bool is_one_line = whole.find("role") != nullptr || whole.find("type") != nullptr;
    return is_one_line && !whole["messages"].is_array() ? Json(Json::Array(1, whole)) : whole;
  }
  Json::Array messages;
  read_json_lines(text, name, [&](Json message) { messages.push_back(std::move(message)); });
  return messages;
}

std::size_t unanswered_calls(const Transcript& transcript) {
  std::size_t count = 0;
  for (const Line& line : transcript.lines) {
    if (const auto* reply = std::get_if<ModelReplied>(&line)) {
      count += reply->calls.size();
    } else if (std::holds_alternative<CallFinished>(line)) {
      --count;
    }
  }
  return count;
}

// `aside` follows the reason of a refusal.
Transcript read_checked(Transcript (*read)(const Json&), const Json& document,
                        const std::string& name, const std::string& aside) {
  Transcript transcript;
  try {
    transcript = read(document);
  } catch (const Error& error) {
    throw error.reworded(fmt::format("{}: {}{}", name, error.what(), aside));
  }
  if (transcript.lines.empty()) {
    throw bad_input(name +
                    " holds no conversation: expected a list of messages, an object with "
                    "\"messages\", or a message a line" +
                    aside);
  }
  if (transcript.tools.size() > max_declared_tools ||
      unanswered_calls(transcript) > max_unanswered_calls) {
    throw bad_input(
        fmt::format("{}: a transcript has at most {} tools, and {} calls without a result", name,
                    max_declared_tools, max_unanswered_calls));
  }
  return transcript;
}

}  // namespace

Transcript parse_transcript(std::string_view text, const std::string& name) {
  // A program in JavaScript that shortens a text can cut a surrogate pair in two.
  const Json document =
      as_document(mend_json(saved_text(text, name), LoneSurrogate::replaced), name);
  const auto* const known = std::ranges::find_if(
      transcript_formats, [&](const TranscriptFormat& format) { return format.is_it(document); });
  const TranscriptFormat& format = known == transcript_formats.end() ? openai_chat : *known;
  return read_checked(format.read, document, name,
                      fmt::format(". It was taken for {}", format.name));
}

Transcript transcript_of(const Json& document, const std::string& name) {
  return read_checked(read_openai_texts, document, name, "");
}

}  // namespace perdure
