// The commands that only read.

#include <algorithm>
#include <charconv>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/context_reports.hpp"
#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/reports.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/views/explaining.hpp"
#include "runtime/service/views/session_list.hpp"
#include "runtime/service/views/session_report.hpp"
#include "runtime/service/views/timeline.hpp"
#include "runtime/service/views/turn_diff.hpp"

namespace perdure {
namespace {

int present(const Options& options, const Json& report, std::string (*text)(const Json&)) {
  if (options.json) {
    print_json(report);
  } else {
    print(Stream::out, text(report));
  }
  return exit_done;
}

// "3,7-9"
std::vector<Span> turn_ranges(const std::string& text) {
  std::vector<Span> ranges;
  for (const char *at = text.data(), *end = at + text.size(); at < end; ++at) {
    Span range;
    at = std::from_chars(at, end, range.first).ptr;
    range.last = range.first;
    if (*at == '-') {
      range.last = 0;
      at = std::from_chars(at + 1, end, range.last).ptr;
    }
    if (range.first == 0 || range.last < range.first || (at < end && *at != ',')) {
      throw bad_input("--without takes turns such as 3, 3-5 or 3,7-9");
    }
    ranges.push_back(range);
  }
  return ranges;
}

}  // namespace

// A table is for a person, who wants the latest sessions at once. A program gets all that it does
// not limit.
int list_command(const Options& options) {
  constexpr std::size_t usual_rows = 100;
  const OpenStore storage = open_store(options.store, Intent::read);
  if (options.json) {
    print_json(list_sessions(storage, options.page));
    return exit_done;
  }
  const std::size_t limit = options.page.limit == Page().limit ? usual_rows : options.page.limit;
  Json::Array rows = list_sessions(storage, {options.page.after, limit + 1}).items();
  const bool has_more = rows.size() > limit;
  rows.resize(std::min(rows.size(), limit));
  print(Stream::out, list_text(rows));
  if (has_more) {
    print_line(Stream::err, "There are more: add --after " + rows.back()["cursor"].text(),
               Style::dim);
  }
  return exit_done;
}

int show_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const Json session = show_session(find_session(storage, options.input.id), options.turn);
  present(options, session, show_text);
  if (const std::string next = next_steps_text(session, options.store);
      !options.json && !options.turn && !next.empty()) {
    print(Stream::out, "\n" + next);
  }
  return exit_done;
}

int log_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const Log log = find_session(storage, options.input.id);
  // One entry at a time, as a log can be larger than memory.
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    if (options.json) {
      print_line(Stream::out, (entry.seq == 1 ? "[" : "") + serialize(encode(entry)) +
                                  (entry.seq == log.head.seq ? "]" : ","));
    } else {
      print_line(Stream::out, entry_text(entry));
    }
    return true;
  });
  return exit_done;
}

int checkpoints_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  return present(options, list_checkpoints(find_session(storage, options.input.id)),
                 checkpoints_text);
}

int explain_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const Log log = find_session(storage, options.input.id);
  const std::vector<Span> without = turn_ranges(options.without);
  if (options.ask) {
    return present(options, ask_again(log, options.turn, without), second_opinion_text);
  }
  if (!without.empty() && !options.request) {
    throw bad_input("--without goes with --ask, or with --request to see what that would send");
  }
  const Explanation explanation = explain_request(log, options.turn, without);
  if (options.request) {
    print_data(explanation.request);
    return exit_done;
  }
  return present(options, explanation.account, account_text);
}

int diff_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const Log log = find_session(storage, options.input.id);
  return present(options, diff_turns(log, options.from_turn, options.turn.value()), diff_text);
}

int tune_command(const Options& options) {
  return present(options, tune(open_store(options.store, Intent::read), options.tuning),
                 tuning_text);
}

}  // namespace perdure
