// The reports on what requests hold and cost.

#include <algorithm>

#include <fmt/format.h>

#include "runtime/cli/reports.hpp"

namespace perdure {
namespace {

std::string bar(std::size_t tokens, std::size_t whole, std::size_t width) {
  const std::size_t of = std::max<std::size_t>(whole, 1);
  const std::size_t filled = ((tokens * width) + of - 1) / of;
  std::string text;
  for (std::size_t i = 0; i < width; ++i) {
    text += i < filled ? "█" : "·";
  }
  return text;
}

std::string zones_text(const RequestAccount& account) {
  const RequestTokens& tokens = account.tokens;
  const auto zone = [&](const char* name, std::size_t size) {
    return fmt::format("  {:<10}{:>8}  {}", name, size, bar(size, tokens.total, 30));
  };
  const auto& [shared, broke_at] = account.cache;
  return fmt::format(
      "{}\n{}\n{}\n{}  {}\n  {:<10}{:>8}  of a budget of {}, in a window of {}{}\n",
      zone("role", tokens.role), zone("knowledge", tokens.knowledge),
      zone("history", tokens.history), zone("cached", shared),
      broke_at ? "the prefix broke at: " + *broke_at : "it extends the last request", "total",
      tokens.total, account.budget, account.window,
      tokens.reported ? fmt::format("; the provider counted {}", *tokens.reported) : "");
}

std::string turns_text(const std::vector<ShownTurn>& turns) {
  std::size_t largest = 0;
  for (const ShownTurn& turn : turns) {
    largest = std::max(largest, turn.tokens);
  }
  std::string text;
  for (const ShownTurn& turn : turns) {
    std::string lead =
        fmt::format("  {:>5}{:>7}  {}", turn.turn, turn.tokens, bar(turn.tokens, largest, 10));
    for (const ShownItem& item : turn.items) {
      text += fmt::format("{}  ref {:<5} {:<8}{}\n", lead, item.ref, item.kind, item.text);
      lead = std::string(26, ' ');
    }
  }
  return text;
}

std::string deferred_tools_text(const RequestTools& tools) {
  std::string text = tools.deferred == 0
                         ? ""
                         : fmt::format("  {} of {} are deferred\n", tools.deferred, tools.count);
  for (const std::string& name : tools.loaded) {
    text += fmt::format("  loaded {}\n", cell(name));
  }
  return text;
}

std::string reply_text(const ReplyView& reply) {
  std::string text = reply.text.empty() ? "" : reply.text + "\n";
  for (const ReplyCall& call : reply.calls) {
    text += fmt::format("> {} {}\n", cell(call.tool), serialize(call.arguments));
  }
  return text.empty() ? "(nothing)\n" : text;
}

}  // namespace

std::string account_text(const RequestAccount& account) {
  std::string changes;
  for (const std::string& change : account.changes) {
    changes += fmt::format("  {}\n", change);
  }
  std::string folded;
  for (const auto& [first, last] : account.folded) {
    folded += fmt::format("  refs {} to {}\n", first, last);
  }
  std::string versions = fmt::format(
      "  request     sha256 {}\n  role        sha256 {}, version {}\n", cell(account.request_hash),
      cell(account.role_hash), serialize(account.role_version));
  for_each_field<ContextVersions>([&](const char* name, auto member) {
    const std::string& version = account.versions.*member;
    versions += version.empty() ? "" : fmt::format("  {:<12}{}\n", name, version);
  });
  if (account.agents_md) {
    versions += fmt::format("  AGENTS.md   sha256 {}\n", account.agents_md->version);
  }
  for (const RequestSkill& skill : account.skills) {
    versions += fmt::format("  skill       sha256 {}, {}{}\n", cell(skill.version),
                            cell(skill.name), skill.loaded ? ", loaded" : "");
  }
  const std::string notes = table(account.notes, &RequestNote::score, &RequestNote::id,
                                  &RequestNote::scope, &RequestNote::source);
  return fmt::format("The request of turn {}, in mode {}: {}\n", account.turn, cell(account.mode),
                     account.reason) +
         section("Tokens", zones_text(account)) + section("Since the last request", changes) +
         section("Tools", deferred_tools_text(account.tools)) +
         section("Notes", account.notes.empty() ? "" : notes) +
         section("Not shown, but open to recall", folded) +
         section("Turns shown word for word, and their tokens", turns_text(account.turns)) +
         section("Versions", versions);
}

std::string second_opinion_text(const SecondOpinion& replies) {
  return fmt::format("The reply in turn {}\n{}\nThe reply now; none of its calls is run\n{}",
                     replies.turn, reply_text(replies.then.value_or(ReplyView())),
                     reply_text(replies.now));
}

std::string tuning_text(const Tuning& tuning) {
  std::string suggested = "[context]\n";
  for_each_field<SuggestedContext>([&](const char* name, auto member) {
    suggested += fmt::format("{} = {}\n", name, tuning.suggested.*member);
  });
  return fmt::format(
             "{} conversation{} with {} calls, in a window of {} tokens, against the whole "
             "history\n\n",
             tuning.conversations, tuning.conversations == 1 ? "" : "s", tuning.calls,
             tuning.window) +
         table(tuning.modes, &ModeCost::mode, &ModeCost::tokens, &ModeCost::cost,
               &ModeCost::with_summaries, &ModeCost::blind_percent, &ModeCost::folds) +
         "\nThe cost is that of input and output, at the model's prices. A blind call uses an\n"
         "earlier id, path or number that its request lacked. Tokens are estimates.\n\n" +
         table(tuning.sizes, &SizeSpread::size, &SizeSpread::p50, &SizeSpread::p90) +
         section("Suggested for these sizes", suggested);
}

}  // namespace perdure
