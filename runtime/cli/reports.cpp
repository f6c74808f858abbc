#include "runtime/cli/reports.hpp"

#include <algorithm>

#include <fmt/format.h>

#include "support/text.hpp"

namespace perdure {
namespace {

std::string whole(const std::string& text) { return brief(text, SIZE_MAX); }

std::string listed(const std::vector<std::string>& values) {
  std::vector<std::string> all(values.size());
  std::ranges::transform(values, all.begin(), cell);
  return join(all, ", ");
}

// `lead` and the text, unless the text is empty.
std::string after(std::string_view lead, const std::string& text, std::string_view end = "") {
  return text.empty() ? "" : fmt::format("{}{}{}", lead, text, end);
}

// Such as "undone: 18 of 20 items done, 2 skipped, 18 undone". Empty if its box says all.
std::string progress_text(const StepView& step) {
  std::vector<std::string> counts;
  const auto add = [&](std::size_t count, const char* what) {
    if (count > 0) {
      counts.push_back(fmt::format("{} {}", count, what));
    }
  };
  if (const std::optional<ItemsView>& items = step.items) {
    counts.push_back(fmt::format("{} of {} items done", items->done, items->total));
    add(items->skipped, "skipped");
    add(items->failed, "failed");
    add(items->undone, "undone");
  }
  if (step.attempts > (step.items ? step.items->done : 1)) {
    add(step.attempts, "attempts");
  }
  using enum WorkStatus;
  if (step.status == blocked || step.status == ready || step.status == done) {
    return join(counts, ", ");
  }
  return cell(to_json(step.status)) + after(": ", join(counts, ", "));
}

std::string step_text(const StepView& step) {
  char box = step.done ? 'x' : ' ';
  if (step.status == WorkStatus::skipped || step.status == WorkStatus::undone) {
    box = '-';
  }
  return fmt::format(" [{}] {}{}{}\n{}{}", box, cell(step.id), after("  ", cell(step.goal)),
                     after(" (needs ", listed(step.needs), ")"),
                     after("      ", progress_text(step), "\n"),
                     after("      ", cell(step.result.value_or("")), "\n"));
}

// Empty if there is only the row of names.
std::string indented_table(const std::vector<std::vector<Json>>& rows) {
  return rows.size() > 1 ? "  " + replace_all(trim(aligned(rows)), "\n", "\n  ") + "\n" : "";
}

std::string activity_text(const std::vector<Activity>& all) {
  std::vector<std::vector<Json>> rows = {{"step", "tool", "attempt", "status", "until", "reason"}};
  for (const Activity& one : all) {
    const std::string item = one.item ? fmt::format("[{}]", *one.item) : "";
    rows.push_back({one.step.value_or("") + item, one.tool + (one.undo ? " (undo)" : ""),
                    one.attempt, to_json(one.status), to_json(one.until), to_json(one.reason)});
  }
  return indented_table(rows);
}

std::string waits_text(const std::vector<std::string>& events,
                       const std::optional<std::string>& until) {
  return std::string(trim(after("for ", listed(events)) + after(" until ", until.value_or(""))));
}

char sign_of(ChangeKind change) { return std::string_view("+-~").at(static_cast<int>(change)); }

}  // namespace

int acknowledge(const Options& options, const SessionView& session, const std::string& what) {
  if (options.json) {
    print_json(to_json(session));
  } else {
    print(Stream::err, what + "\n" + next_steps_text(session, options.store));
  }
  return exit_done;
}

std::string cell(const Json& value) { return value.is_null() ? "" : brief(as_text(value), 100); }

std::string aligned(const std::vector<std::vector<Json>>& rows) {
  std::vector<std::string> text(rows.size());
  for (std::size_t column = 0; column < rows[0].size(); ++column) {
    std::size_t width = 0;
    for (const std::vector<Json>& row : rows) {
      width = std::max(width, cell(row[column]).size());
    }
    for (std::size_t i = 0; i < rows.size(); ++i) {
      text[i] += fmt::format("{:<{}}", cell(rows[i][column]), width + 2);
    }
  }
  for (std::string& line : text) {
    line.erase(line.find_last_not_of(' ') + 1);
  }
  return join(text, "\n") + "\n";
}

std::string section(std::string_view title, const std::string& body) {
  return after(fmt::format("\n{}\n", title), body);
}

std::string size_text(std::uint64_t bytes) {
  auto size = static_cast<double>(bytes);
  for (const char* unit : {"kB", "MB", "GB"}) {
    if (size /= 1000; bytes >= 1000 && (size < 1000 || unit[0] == 'G')) {
      return fmt::format("{:.1f} {}", size, unit);
    }
  }
  return fmt::format("{} bytes", bytes);
}

std::string list_text(const std::vector<SessionRow>& sessions) {
  std::vector<std::vector<Json>> rows = {
      {"id", "status", "turn", "updated", "agent", "waits", "task"}};
  bool any_waits = false;
  for (const SessionRow& row : sessions) {
    std::vector<std::string> wanted = row.awaits.value_or(std::vector<std::string>());
    if (row.needs) {
      wanted.insert(wanted.begin(), *row.needs);
    }
    const std::string waits = waits_text(wanted, row.wake_at);
    any_waits = any_waits || !waits.empty();
    rows.push_back({row.id, to_json(row.status), to_json(row.turn), to_json(row.updated),
                    to_json(row.agent), waits, to_json(row.task)});
  }
  if (!any_waits) {
    std::ranges::for_each(rows, [](std::vector<Json>& row) { row.erase(row.end() - 2); });
  }
  std::string text = aligned(rows);
  for (const SessionRow& session : sessions) {
    text += after("", session.reason.value_or(""), "\n");
  }
  return text;
}

std::string show_text(const SessionView& session) {
  std::string text = fmt::format("Session {} of {}: {} at turn {}\n", session.id,
                                 cell(session.agent), cell(to_json(session.status)), session.turn);
  const auto add = [&](const char* name, const std::string& value) {
    text +=
        after(fmt::format("  {:<10} ", name), replace_all(value, "\n", "\n             "), "\n");
  };
  add("reason", session.reason.value_or(""));
  add("waits", waits_text(session.awaits, session.wake_at));
  add("task", session.task);
  add("user", session.user.value_or(""));
  add("parent", session.parent.value_or(""));
  add("workspace", session.program && !session.files ? "" : session.workspace);
  add("updated", session.updated);
  add("files", session.files ? files_text(*session.files) : "");
  if (const UsageView& usage = session.usage; usage.cache_hit_rate) {
    add("tokens",
        fmt::format("{} in ({} cached, a hit rate of {:.0f}%), {} out", usage.input_tokens,
                    usage.cached_tokens, 100 * Json(*usage.cache_hit_rate).number().value_or(0),
                    usage.output_tokens));
  }
  add("cost", cell(to_json(session.usage.cost)));
  add("queued", session.queued > 0 ? fmt::format("{} (messages and pins)", session.queued) : "");
  for (const QueuedMessage& message : session.queue) {
    add("message", fmt::format("{}  {}", message.id, brief(message.text, 200)));
  }
  std::string steps;
  for (const StepView& step : session.steps) {
    steps += " " + step_text(step);
  }
  std::string variables;
  for (const Variable& variable : session.variables) {
    variables += fmt::format("  {} = {}\n", variable.name, brief(variable.value, 200));
  }
  std::string pins;
  for (std::size_t index = 0; index < session.pins.size(); ++index) {
    pins += fmt::format("  {}. {}\n", index + 1, session.pins[index]);
  }
  std::string decisions;
  for (const auto& [decision, call, tool, by, time, happened] : session.decisions) {
    decisions +=
        fmt::format("  {}  {}{}{}{}\n", time, decision, after(" ", cell(tool.value_or(""))),
                    after(" ", cell(call.value_or(""))), after(" by ", cell(by.value_or(""))));
  }
  return text + section("Plan", steps) + section("Open", activity_text(session.activity)) +
         section("Variables", variables) + section("Pins", pins) + section("Decisions", decisions) +
         section("Subagents", session.children.empty() ? "" : list_text(session.children)) +
         section("Answer", session.answer ? *session.answer + "\n" : "") +
         (session.review ? "\n" + review_text(*session.review) : "");
}

std::string calls_text(const std::vector<TurnRow>& turns) {
  std::vector<std::vector<Json>> rows = {{"tool", "arguments", "outcome", "result"}};
  for (const TurnRow& turn : turns) {
    for (const auto& call : turn.calls) {
      rows.push_back({call.tool, brief(call.arguments, 50), to_json(call.outcome),
                      brief(call.result.value_or(""), 50)});
    }
  }
  return indented_table(rows);
}

std::string review_text(const AgentReview& review) {
  std::string text = fmt::format("This session works in {}\n", whole(review.workspace));
  for (const ReviewedModel& model : review.models) {
    text += fmt::format("  sends requests{} to {}\n", after(" and the key in ", listed(model.env)),
                        whole(model.url));
  }
  for (const ReviewedTool& tool : review.tools) {
    const std::string runs = tool.command ? "runs " + whole(*tool.command) : "is built in";
    text += fmt::format(
        "  {} {}{}{}{}\n", whole(tool.name), tool.url ? "posts to " + whole(*tool.url) : runs,
        after(", checks with ", whole(tool.check.value_or(""))),
        after(", is given ", listed(tool.env)), tool.approval ? ", after approval" : "");
  }
  for (const std::string& read : review.memory_reads) {
    text += fmt::format("  reads the notes of {}\n", whole(read));
  }
  for (const std::string& written : review.memory_writes) {
    text += fmt::format("  puts its notes in {}, where other sessions read them\n", whole(written));
  }
  return text +
         after("Secrets that it needs and are not set here: ", listed(review.missing_secrets),
               "\n") +
         after("Programs that it needs and are not installed here: ",
               listed(review.missing_programs), "\n");
}

// The log is shown in its stored format, whatever events that has.
std::string entry_text(const EntryView& entry) {
  std::string text =
      fmt::format("{:>5}  turn {:<3} {}  ", entry.seq, entry.turn, format_time(entry.time));
  for (const auto& [key, value] : entry.event) {
    if (key == "type") {
      text += value.text();
    } else if (key == "calls" && value.is_array()) {
      for (const Json& call : value.items()) {
        text +=
            fmt::format(" {}={} {}", cell(call["id"]), cell(call["tool"]), cell(call["arguments"]));
      }
    } else if (key != "origin" && key != "opaque" && key != "shown") {
      text += fmt::format(" {}={}", key, brief(serialize(value), 120));
    }
  }
  return text;
}

std::string diff_text(const TurnDiff& diff) {
  std::string steps;
  for (const auto& [id, change, from, to] : diff.steps) {
    steps += fmt::format("  {}{}", sign_of(change), step_text(to ? *to : from.value()));
  }
  std::string variables;
  for (const auto& [name, change, from, to] : diff.variables) {
    variables += fmt::format("  {} {} = {}{}\n", sign_of(change), cell(name),
                             brief(serialize(to ? *to : from.value()), 100),
                             from && to ? ", was " + brief(serialize(*from), 100) : "");
  }
  std::string files;
  for (const FileDiff& file : diff.files) {
    files += fmt::format("  {} {}\n", sign_of(file.change), whole(file.path));
  }
  const std::string changes =
      section("Plan", steps) + section("Variables", variables) + section("Files", files);
  return fmt::format("From turn {} to turn {}{}\n{}", diff.from, diff.to,
                     changes.empty() ? ": no change" : "", changes);
}

std::string files_text(const FilesView& files) {
  return fmt::format("{} file{}, {}", files.count, files.count == 1 ? "" : "s",
                     size_text(files.bytes));
}

std::string left_out_text(const std::vector<LeftOutFile>& files) {
  std::string text;
  for (const auto& [path, reason] : files) {
    text += fmt::format("Left out {}: {}\n", whole(path), whole(reason));
  }
  return text;
}

std::string call_text(const CallView& call) {
  return fmt::format("Call {}: {} {}\n  {}\n", cell(call.call), cell(call.tool),
                     serialize(call.arguments), call.reason);
}

}  // namespace perdure
