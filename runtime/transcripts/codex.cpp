// A rollout of Codex has a record a line. Those of the type `response_item` hold the items of the
// Responses API, and most others repeat them for the screen. Early versions wrote the bare items.

#include <algorithm>
#include <array>
#include <set>

#include "runtime/transcripts/formats.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Null for a record that holds none.
const Json* item_in(const Json& record) {
  if (record["type"].text() == "response_item") {
    return &record["payload"];
  }
  return record["type"].is_string() && record.find("payload") == nullptr ? &record : nullptr;
}

// Codex gives the model its surroundings in the user's name.
bool is_codex_context(const Json& item) {
  static constexpr auto starts = std::to_array<std::string_view>(
      {"<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>",
       "<skill>", "<subagent_notification>"});
  const Json::Array& parts = item["content"].items();
  return item["role"].text() == "user" && !parts.empty() &&
         std::ranges::all_of(parts, [](const Json& part) {
           return std::ranges::any_of(starts, [&](std::string_view start) {
             return trim(part["text"].text()).starts_with(start);
           });
         });
}

// The records that count: a rollback takes back the latest prompts, with all that followed them.
std::set<const Json*> standing_records(const Json::Array& records) {
  std::vector<const Json*> kept;
  std::vector<std::size_t> prompts;
  for (const Json& record : records) {
    const Json* item = item_in(record);
    if (item != nullptr && (*item)["role"].text() == "user" && !is_codex_context(*item)) {
      prompts.push_back(kept.size());
    }
    kept.push_back(&record);
    if (record["payload"]["type"].text() == "thread_rolled_back") {
      for (std::int64_t left = record["payload"]["num_turns"].integer().value_or(0);
           left > 0 && !prompts.empty(); --left) {
        kept.resize(prompts.back());
        prompts.pop_back();
      }
    }
  }
  return {kept.begin(), kept.end()};
}

void add_codex_item(TranscriptBuilder& builder, const Json& item) {
  if (!is_codex_context(item)) {
    add_responses_item(builder, item);
    return;
  }
  for (const Json& part : item["content"].items()) {
    builder.add_instructions(part["text"].text());
  }
}

void add_codex_record(TranscriptBuilder& builder, const Json& record) {
  const std::string& type = record["type"].text();
  const Json& payload = record["payload"];
  if (const Json* item = item_in(record)) {
    add_codex_item(builder, *item);
  } else if (type == "compacted" && !builder.has_reply() &&
             payload["replacement_history"].is_array()) {
    for (const Json& earlier : payload["replacement_history"].items()) {
      add_codex_item(builder, earlier);
    }
  } else if (type == "compacted") {
    builder.add_note({.text = payload["message"].text()});
  } else if (type == "session_meta" && !builder.has_reply()) {
    builder.add_instructions(payload["base_instructions"]["text"].text());
    if (!payload["history_base"].is_null()) {
      log_warning("the session's earlier turns are in another of Codex's files, and are left out");
    }
  }
}

}  // namespace

bool is_codex(const Json& document) {
  const Json::Array& records = document.items();
  const auto is_its_own = [](const Json& record) {
    return record["record_type"].is_string() ||
           (record["payload"].is_object() &&
            is_among(record["type"].text(), {"session_meta", "response_item"}));
  };
  const auto is_early_header = [](const Json& record) {
    return record["timestamp"].is_string() && record.find("instructions") != nullptr &&
           record.find("role") == nullptr;
  };
  return std::ranges::any_of(records, is_its_own) ||
         (!records.empty() && is_early_header(records.front()));
}

Transcript read_codex(const Json& document) {
  const std::set<const Json*> standing = standing_records(document.items());
  TranscriptBuilder builder;
  read_each(document.items(), "record", [&](const Json& record) {
    if (standing.contains(&record)) {
      add_codex_record(builder, record);
    }
  });
  return std::move(builder).finish();
}

}  // namespace perdure
