// A rollout of Codex has a record a line. Those of the type `response_item` hold the items of the
// Responses API, and most others repeat them for the screen. Early versions wrote the bare items.

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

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

constexpr std::string_view users_shell_command = "<user_shell_command>";

// Codex gives the model its surroundings in the user's name, in tags or as a warning.
bool is_codex_context(const Json& part) {
  static constexpr auto tags = std::to_array<std::string_view>(
      {"<environment_context>", "<user_instructions>", "# AGENTS.md instructions", "<turn_aborted>",
       "<skill>", "<subagent_notification>", "<recommended_plugins>", "<codex_internal_context",
       "<goal_context>", "<external_", "<hook_prompt", "<agent_message_board_notification>",
       users_shell_command});
  static constexpr auto warnings = std::to_array<std::string_view>(
      {"Warning: apply_patch was requested via ", "Warning: Your account was flagged ",
       "Warning: The maximum number of unified exec processes "});
  const std::string_view text = trim(part["text"].text());
  const auto opens = [&](std::string_view start) { return text.starts_with(start); };
  return (text.ends_with('>') && std::ranges::any_of(tags, opens)) ||
         std::ranges::any_of(warnings, opens);
}

bool has_codex_context(const Json& item) {
  return item["role"].text() == "user" &&
         std::ranges::any_of(item["content"].items(), is_codex_context);
}

// As Codex counts them: a turn starts with a prompt, or with the message of another agent.
bool starts_codex_turn(const Json& record) {
  const Json* item = item_in(record);
  if (item == nullptr) {
    return record["type"].text() == "inter_agent_communication";
  }
  return (*item)["type"].text() == "agent_message" ||
         ((*item)["role"].text() == "user" && !has_codex_context(*item));
}

// The records that count: a rollback takes back the latest turns.
std::set<const Json*> standing_records(const Json::Array& records) {
  std::vector<const Json*> kept;
  std::vector<std::size_t> turns;
  std::size_t taken_back = 0;
  for (const Json& record : records) {
    if (starts_codex_turn(record)) {
      turns.push_back(kept.size());
    }
    kept.push_back(&record);
    if (record["payload"]["type"].text() == "thread_rolled_back") {
      for (std::int64_t left = record["payload"]["num_turns"].integer().value_or(0);
           left > 0 && !turns.empty(); --left) {
        kept.resize(turns.back());
        turns.pop_back();
        ++taken_back;
      }
    }
  }
  if (taken_back > 0) {
    log_warning(fmt::format("{} turns that the user had rolled back are left out", taken_back));
  }
  return {kept.begin(), kept.end()};
}

void add_codex_item(TranscriptBuilder& builder, const Json& item) {
  if (!has_codex_context(item)) {
    add_responses_item(builder, item);
    return;
  }
  for (const Json& part : item["content"].items()) {
    const std::string& text = part["text"].text();
    if (!is_codex_context(part)) {
      add_responses_item(builder,
                         Json::Object{{"role", "user"}, {"content", Json::Array(1, part)}});
    } else if (trim(text).starts_with(users_shell_command)) {
      builder.add_note({.text = text});
    } else {
      builder.add_instructions(text);
    }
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
  } else if (type == "inter_agent_communication") {
    if (payload["encrypted_content"].is_string()) {
      throw unreadable_part(Json::Object{{"type", "encrypted_content"}});
    }
    builder.add_note({.text = required_text(payload, "content")});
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
