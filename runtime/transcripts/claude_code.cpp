// A session of Claude Code has a record a line. Those of the types `user` and `assistant` hold a
// message of Anthropic's API, or one block of it. Each names its parent, so they form a tree.

#include <algorithm>
#include <deque>
#include <map>
#include <optional>

#include <fmt/format.h>

#include "runtime/transcripts/formats.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

bool is_claude_message(const Json& record) {
  return is_among(record["type"].text(), {"user", "assistant"}) && record["message"].is_object();
}

bool is_of_subagent(const Json& record) {
  return record["isSidechain"].is_true() || record["parent_tool_use_id"].is_string();
}

bool has_tool_result(const Json& record) {
  return std::ranges::any_of(record["message"]["content"].items(), [](const Json& block) {
    return block["type"].text() == "tool_result";
  });
}

std::string_view first_text(const Json& content) {
  return content.items().empty() ? content.text() : content.items().front()["text"].text();
}

// What a background task or another agent reports takes the same way as a prompt. `holder` is the
// record or the attachment that has the content.
bool is_from_program(const Json& holder, const Json& content) {
  const std::string_view text = first_text(content);
  return holder["isMeta"].is_true() || !is_among(holder["origin"]["kind"].text(), {"", "human"}) ||
         text.starts_with("<task-notification>") || text.starts_with("<bash-notification>");
}

bool is_typed_prompt(const Json& record) {
  return record["type"].text() == "user" &&
         !is_from_program(record, record["message"]["content"]) &&
         !record["isCompactSummary"].is_true() && !has_tool_result(record);
}

struct RecordNode {
  const Json* record = nullptr;
  std::optional<std::size_t> parent;  // Always an earlier one.
  bool leads_to_end = false;
  bool is_joined = false;  // To one that does.
  bool is_rewound = false;
};

// Without a subagent's records, unless the file is its own, and without those that a resumed
// session writes again. A compaction starts a new tree, which is joined to the record before it.
std::vector<RecordNode> record_tree(const Json::Array& records) {
  const bool has_main = std::ranges::any_of(records, [](const Json& record) {
    return is_claude_message(record) && !is_of_subagent(record);
  });
  std::vector<RecordNode> nodes;
  std::map<std::string, std::size_t> places;
  std::optional<std::size_t> previous;
  for (const Json& record : records) {
    const std::string& id = record["uuid"].text();
    if ((has_main && is_of_subagent(record)) || places.contains(id)) {
      continue;
    }
    const std::string& parent = record["parentUuid"].is_string()
                                    ? record["parentUuid"].text()
                                    : record["logicalParentUuid"].text();
    RecordNode node{.record = &record};
    if (places.contains(parent)) {
      node.parent = places[parent];
    } else if (!parent.empty() || record["subtype"].text() == "compact_boundary" ||
               record["type"].text() == "queue-operation") {
      node.parent = previous;
    }
    if (!id.empty()) {
      places[id] = nodes.size();
      previous = nodes.size();
    }
    nodes.push_back(node);
  }
  return nodes;
}

// Calls that run side by side make branches too, so only one that starts with a prompt is taken for
// an attempt that the user has rewound.
void mark_rewound(std::vector<RecordNode>& nodes) {
  std::optional<std::size_t> place;
  for (std::size_t index = 0; index < nodes.size(); ++index) {
    if (is_claude_message(*nodes[index].record)) {
      place = index;
    }
  }
  for (; place; place = nodes[*place].parent) {
    nodes[*place].leads_to_end = true;
  }
  for (RecordNode& node : nodes) {
    const RecordNode parent = node.parent ? nodes[*node.parent] : RecordNode();
    node.is_joined = node.leads_to_end || parent.is_joined;
    node.is_rewound = !node.leads_to_end && parent.is_joined &&
                      (parent.is_rewound || is_typed_prompt(*node.record));
  }
}

void add_queued(TranscriptBuilder& builder, const Json& holder, const Json& content) {
  if (is_from_program(holder, content)) {
    builder.add_note(anthropic_content(content));
  } else {
    builder.add_user(anthropic_content(content));
  }
}

// Before it wrote attachments, Claude Code kept what was typed during a turn only in the records of
// its queue. Such a prompt is removed from that, while one that starts a turn is dequeued. Gives
// the content of each removal.
std::map<const Json*, const Json*> prompts_during_turns(const Json::Array& records) {
  std::map<const Json*, const Json*> removed;
  std::deque<const Json*> queue;
  for (const Json& record : records) {
    const std::string& operation = record["operation"].text();
    if (record["type"].text() == "attachment") {
      return {};
    }
    if (operation == "enqueue") {
      queue.push_back(&record["content"]);
    } else if (operation == "popAll") {
      queue.clear();
    } else if (is_among(operation, {"remove", "dequeue"})) {
      const Json* content = &record["content"];
      if (!queue.empty()) {
        content = content->is_null() ? queue.front() : content;
        queue.pop_front();
      }
      if (operation == "remove" && !content->is_null()) {
        removed[&record] = content;
      }
    }
  }
  return removed;
}

// Most attachments are Claude Code's reminders to its model. These came from the user.
void add_attachment(TranscriptBuilder& builder, const Json& attachment) {
  const std::string& type = attachment["type"].text();
  const Json& file = attachment["content"]["file"];
  if (type == "queued_command") {
    add_queued(builder, attachment, attachment["prompt"]);
  } else if (is_among(type, {"directory", "selected_lines_in_ide", "selected_lines_in_diff",
                             "mcp_resource", "pdf_reference"})) {
    builder.add_note({.text = serialize(attachment)});
  } else if (type == "file") {
    Content content{.text = attachment["filename"].text() + ':'};
    if (attachment["content"]["type"].text() == "image") {
      content.add_image(file["base64"].text());
    } else if (file["base64"].is_string()) {
      throw unreadable_part(attachment["content"]);
    } else {
      content.add_text(as_text(file["content"].is_string() ? file["content"] : file));
    }
    builder.add_note(std::move(content));
  }
}

std::string_view opening_text(const Json& record) {
  return first_text(record["message"]["content"]);
}

bool is_caveat(const Json& record) {
  const std::string_view text = opening_text(record);
  return record["isMeta"].is_true() &&
         (text.starts_with("Caveat:") || text.starts_with("<local-command-caveat>"));
}

// A command such as /model is for Claude Code itself, which records it between a caveat and its
// output. It would otherwise be taken for the task.
bool is_of_local_command(const Json& record, const Json& parent) {
  const std::string_view text = opening_text(record);
  return record["type"].text() == "user" &&
         (is_caveat(record) || text.starts_with("<local-command-") ||
          (text.starts_with("<command-name>") && is_caveat(parent)));
}

void add_claude_record(TranscriptBuilder& builder, const Json& record, const Json& parent) {
  const Json& message = record["message"];
  if (record["type"].text() == "attachment") {
    add_attachment(builder, record["attachment"]);
  } else if (!is_among(record["type"].text(), {"user", "assistant"}) ||
             record["isApiErrorMessage"].is_true()) {
    return;
  } else if (is_of_local_command(record, parent)) {
    builder.add_message("system", anthropic_content(message["content"]));
  } else if (record["type"].text() == "user" && !is_typed_prompt(record) &&
             !has_tool_result(record)) {
    builder.add_note(anthropic_content(message["content"]));
  } else {
    add_anthropic_message(builder, message);
  }
}

}  // namespace

bool is_claude_code(const Json& document) {
  return std::ranges::any_of(document.items(), is_claude_message);
}

Transcript read_claude_code(const Json& document) {
  std::vector<RecordNode> nodes = record_tree(document.items());
  mark_rewound(nodes);
  const auto queued = prompts_during_turns(document.items());
  TranscriptBuilder builder;
  const Json no_parent;
  std::size_t rewound = 0;
  auto node = nodes.begin();
  read_each(document.items(), "record", [&](const Json& record) {
    if (node == nodes.end() || node->record != &record) {
      return;
    }
    if (!node->is_rewound && queued.contains(&record)) {
      add_queued(builder, record, *queued.at(&record));
    } else if (!node->is_rewound) {
      add_claude_record(builder, record, node->parent ? *nodes[*node->parent].record : no_parent);
    } else if (is_claude_message(record)) {
      ++rewound;
    }
    ++node;
  });
  if (rewound > 0) {
    log_warning(fmt::format("{} messages that the user had rewound are left out", rewound));
  }
  return std::move(builder).finish();
}

}  // namespace perdure
