#include "runtime/cli/reports.hpp"

#include <algorithm>
#include <map>
#include <vector>

#include <fmt/core.h>

#include "checkpoints/codec.hpp"
#include "runtime/cli/table.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

std::string listed(const Json& values) {
  std::vector<std::string> all(values.items().size());
  std::ranges::transform(values.items(), all.begin(), cell);
  return join(all, ", ");
}

std::string steps_text(const Json& steps) {
  std::string text;
  for (const Json& step : steps.items()) {
    const std::string needs = listed(step["needs"]);
    text += fmt::format("  [{}] {}  {}{}\n", step["done"].is_true() ? "x" : " ", cell(step["id"]),
                        cell(step["goal"]), needs.empty() ? "" : " (needs " + needs + ")");
    if (!cell(step["result"]).empty()) {
      text += fmt::format("      {}\n", cell(step["result"]));
    }
  }
  return text;
}

}  // namespace

std::string list_text(const Json& sessions) {
  std::string text = table(sessions, {"id", "status", "turn", "updated", "agent", "task"});
  for (const Json& session : sessions.items()) {
    text += session["reason"].is_null() ? "" : session["reason"].text() + "\n";
  }
  return text;
}

std::string show_text(const Json& session) {
  std::string text =
      fmt::format("Session {} of {}: {} at turn {}\n", cell(session["id"]), cell(session["agent"]),
                  cell(session["status"]), cell(session["turn"]));
  for (const char* key : {"reason", "task", "parent", "workspace", "updated"}) {
    text +=
        session[key].text().empty() ? "" : fmt::format("  {:<10} {}\n", key, session[key].text());
  }
  text += session["files"].is_null()
              ? ""
              : fmt::format("  files      {}\n", files_text(session["files"]));
  const Json& usage = session["usage"];
  if (usage["input_tokens"].integer() > 0) {
    text += fmt::format("  tokens     {} in ({} cached, a hit rate of {:.0f}%), {} out\n",
                        cell(usage["input_tokens"]), cell(usage["cached_tokens"]),
                        100 * usage["cache_hit_rate"].number().value_or(0),
                        cell(usage["output_tokens"]));
  }
  text += usage["cost"].is_null() ? "" : fmt::format("  cost       {}\n", cell(usage["cost"]));
  text += session["queued"].integer() > 0
              ? fmt::format("  queued     {} (messages and pins)\n", cell(session["queued"]))
              : "";

  std::string variables;
  for (const auto& [name, value] : session["variables"].members()) {
    variables += fmt::format("  {} = {}\n", name, brief(serialize(value), 200));
  }
  std::string pins;
  int number = 0;
  for (const Json& pin : session["pins"].items()) {
    pins += fmt::format("  {}. {}\n", ++number, pin.text());
  }
  text += section("Plan", steps_text(session["steps"])) + section("Variables", variables) +
          section("Pins", pins) +
          section("Subagents",
                  session["children"].items().empty() ? "" : list_text(session["children"]));
  text += session["answer"].is_null() ? "" : section("Answer", session["answer"].text() + "\n");
  return text + (session["review"].is_null() ? "" : "\n" + review_text(session["review"]));
}

std::string checkpoints_text(const Json& checkpoints) {
  return table(checkpoints, {"seq", "turn", "kind", "bytes", "event"});
}

std::string review_text(const Json& review) {
  const auto whole = [](const Json& value) { return brief(value.text(), SIZE_MAX); };
  std::string text = fmt::format("This session works in {}\n", whole(review["workspace"]));
  for (const Json& model : review["models"].items()) {
    text +=
        fmt::format("  sends requests{} to {}\n",
                    model["env"].items().empty() ? "" : " and the key in " + listed(model["env"]),
                    whole(model["url"]));
  }
  for (const Json& tool : review["tools"].items()) {
    std::string action =
        tool["command"].is_string() ? "runs " + whole(tool["command"]) : "is built in";
    if (tool["url"].is_string()) {
      action = "posts to " + whole(tool["url"]);
    }
    text += fmt::format("  {} {}{}{}{}\n", whole(tool["name"]), action,
                        tool["check"].is_null() ? "" : ", checks with " + whole(tool["check"]),
                        tool["env"].items().empty() ? "" : ", is given " + listed(tool["env"]),
                        tool["approval"].is_true() ? ", after approval" : "");
  }
  for (const Json& read : review["memory_reads"].items()) {
    text += fmt::format("  reads the notes of {}\n", whole(read));
  }
  for (const Json& written : review["memory_writes"].items()) {
    text += fmt::format("  puts its notes in {}, where other sessions read them\n", whole(written));
  }
  const std::string secrets = listed(review["missing_secrets"]);
  const std::string programs = listed(review["missing_programs"]);
  return text +
         (secrets.empty() ? "" : "Secrets that it needs and are not set here: " + secrets + "\n") +
         (programs.empty()
              ? ""
              : "Programs that it needs and are not installed here: " + programs + "\n");
}

std::string entry_text(const Entry& entry) {
  std::string details;
  const Json event = encode(entry.event);
  for (const auto& [key, value] : event.members()) {
    if (key == "calls" && value.is_array()) {
      for (const Json& call : value.items()) {
        details +=
            fmt::format(" {}={} {}", cell(call["id"]), cell(call["tool"]), cell(call["arguments"]));
      }
    } else if (key != "type" && key != "origin" && key != "opaque" && key != "shown") {
      details += fmt::format(" {}={}", key, brief(serialize(value), 120));
    }
  }
  return fmt::format("{:>5}  turn {:<3} {}  {}{}", entry.seq, entry.turn, format_time(entry.time),
                     type_of(entry.event), details);
}

std::string diff_text(const Json& diff) {
  const auto sign = [](const Json& item) {
    return std::map<std::string, char>{{"added", '+'}, {"removed", '-'}, {"changed", '~'}}.at(
        item["change"].text());
  };
  std::string steps;
  for (const Json& item : diff["steps"].items()) {
    const Json& step = item[item["to"].is_null() ? "from" : "to"];
    steps += fmt::format("  {}{}", sign(item), steps_text(Json::Array{step}).substr(1));
  }
  std::string variables;
  for (const Json& item : diff["variables"].items()) {
    const std::string was = brief(serialize(item["from"]), 100);
    const std::string now = sign(item) == '-' ? was : brief(serialize(item["to"]), 100);
    variables += fmt::format("  {} {} = {}{}\n", sign(item), cell(item["name"]), now,
                             sign(item) == '~' ? ", was " + was : "");
  }
  std::string files;
  for (const Json& item : diff["files"].items()) {
    files += fmt::format("  {} {}\n", sign(item), brief(item["path"].text(), SIZE_MAX));
  }
  const std::string changes =
      section("Plan", steps) + section("Variables", variables) + section("Files", files);
  return fmt::format("From turn {} to turn {}{}\n{}", cell(diff["from"]), cell(diff["to"]),
                     changes.empty() ? ": no change" : "", changes);
}

std::string files_text(const Json& files) {
  return fmt::format("{} files, {}", cell(files["count"]),
                     size_text(files["bytes"].integer().value_or(0)));
}

std::string left_out_text(const Json& files) {
  std::string text;
  for (const Json& file : files["left_out"].items()) {
    text += fmt::format("Left out {}: {}\n", cell(file["path"]), cell(file["reason"]));
  }
  return text;
}

}  // namespace perdure
