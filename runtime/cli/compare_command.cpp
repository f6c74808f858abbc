#include <algorithm>

#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/service/views/comparison.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Arguments and answers are shown whole, since the difference may be at their end.
std::string side_text(const char* side, const ReplyView& reply) {
  std::vector<std::string> lines;
  lines.reserve(reply.calls.size());
  for (const ReplyCall& call : reply.calls) {
    lines.push_back(fmt::format("> {} {}", cell(call.tool), serialize(call.arguments)));
  }
  const std::string_view answer = trim(reply.text).empty() ? "(no answer)" : trim(reply.text);
  if (lines.empty()) {
    lines.emplace_back(answer);
  }
  if (!reply.whole) {
    lines.emplace_back("(cut off, refused or unreadable)");
  }
  return fmt::format("    {:<6}{}\n", side, replace_all(join(lines, "\n"), "\n", "\n          "));
}

std::string bill_text(const char* side, const UsageView& usage) {
  return fmt::format("    {:<6}{} tokens in ({} cached), {} out{}\n", side, usage.input_tokens,
                     usage.cached_tokens, usage.output_tokens,
                     usage.cost ? ", at a cost of " + usage.cost->digits : "");
}

std::string comparison_text(const SessionComparison& session) {
  std::string text = fmt::format("Session {}: {} of {} turns are the same\n", session.id,
                                 session.compared - std::ssize(session.differences), session.turns);
  for (const TurnDifference& difference : session.differences) {
    text += fmt::format("  Turn {}: the {}\n", difference.turn,
                        difference.differs == ReplyPart::calls ? "calls differ" : "answer differs");
    text += side_text("then", difference.then) + side_text("now", difference.now);
  }
  if (session.failure) {
    text += fmt::format("  Turn {} got no reply, so it stopped there: {}\n", session.compared + 1,
                        *session.failure);
  }
  return text + "  Usage\n" + bill_text("then", session.usage.then) +
         bill_text("now", session.usage.now);
}

}  // namespace

// Bad input is found before any model is paid, and each session is reported as it ends.
int compare_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  CompareRequest request{settings_of(options), "", options.calls_only};
  for (const std::string& id : options.sessions) {
    request.session = id;
    check_comparison({storage}, request);
  }
  std::vector<SessionComparison> results;
  for (const std::string& id : options.sessions) {
    request.session = id;
    results.push_back(
        compare_session({.storage = storage, .progress = progress_bar("Comparing")}, request));
    if (!options.json) {
      print(Stream::out, comparison_text(results.back()));
    }
  }
  if (options.json) {
    print_json(to_json(results));
  }
  return std::ranges::all_of(results, &SessionComparison::same) ? exit_done : exit_failed;
}

}  // namespace perdure
