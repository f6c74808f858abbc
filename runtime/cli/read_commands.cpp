// The commands that only read.

#include <algorithm>

#include <boost/describe/enumerators.hpp>
#include <boost/mp11/algorithm.hpp>
#include <fmt/format.h>

#include "runtime/cli/reports.hpp"
#include "runtime/service/views/listing.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// The enumerator that an option names.
template <class Enum>
Enum choice_of(std::string_view option, const std::string& name) {
  std::optional<Enum> chosen;
  std::vector<std::string> names;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Enum>>([&](auto enumerator) {
    if (names.emplace_back(enumerator.name) == name) {
      chosen = enumerator.value;
    }
  });
  if (!chosen) {
    throw bad_input(fmt::format("{} takes one of {}", option, join(names, ", ")));
  }
  return *chosen;
}

std::string usage_text(const UsageReport& report, const std::string& by) {
  std::vector<std::vector<Json>> cells = {{by, "input", "cached", "output", "cost"}};
  const auto add = [&](const std::string& name, const UsageView& usage) {
    cells.push_back({name.empty() ? "(none)" : name, usage.input_tokens, usage.cached_tokens,
                     usage.output_tokens, to_json(usage.cost)});
  };
  for (const UsageRow& row : report.data) {
    add(name_in(row), row);
  }
  add("(total)", report.total);
  return aligned(cells);
}

}  // namespace

// A table is for a person, who wants the latest sessions at once. A program gets all that it does
// not limit.
int list_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const std::size_t limit = options.limit.value_or(options.json ? INT32_MAX : Paging().limit);
  const FilterOptions& filter = options.filter;
  ListRequest request{
      {options.after, limit + 1}, {}, filter.agent, filter.user, filter.since, filter.search};
  if (!filter.status.empty()) {
    request.status = choice_of<SessionStatus>("--status", filter.status);
  }
  Paged<SessionRow> page = list_sessions({storage}, request);
  page.data.resize(std::min(page.data.size(), limit));
  present(options, page.data, list_text);
  if (page.next && !options.json) {
    print_line(Stream::err, "There are more: add --after " + *page.data.back().cursor, Style::dim);
  }
  return exit_done;
}

int usage_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const FilterOptions& filter = options.filter;
  const UsageRequest request{choice_of<UsageGrouping>("--by", filter.by), filter.user,
                             filter.since};
  return present(options, report_usage({storage}, request),
                 [&](const UsageReport& report) { return usage_text(report, filter.by); });
}

int show_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const SessionView session = view_session({storage}, {options.session, options.turn});
  const std::string next = options.turn ? "" : next_steps_text(session, options.store);
  return present(options, session, [&](const SessionView&) {
    std::string text = show_text(session);
    // With neither a model nor a plan, only its calls tell what a program has done.
    if (session.program && !options.turn) {
      constexpr int latest = 10;
      const auto after = static_cast<Seq>(std::max(session.turn - latest, 0));
      text += section("Latest calls",
                      calls_text(list_turns({storage}, {session.id, after, latest + 1}).data));
    }
    return text + (next.empty() ? "" : "\n" + next);
  });
}

// One page at a time, as a log can be larger than memory.
int log_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  for (std::optional<Seq> after = 0; after;) {
    const Paged<EntryView, Seq> page = list_events({storage}, {options.session, *after, SIZE_MAX});
    after = page.next;
    for (const EntryView& entry : page.data) {
      const char* opening = entry.seq == 1 ? "[" : "";
      const char* ending = after || &entry != &page.data.back() ? "," : "]";
      print_line(Stream::out,
                 options.json ? opening + serialize(to_json(entry)) + ending : entry_text(entry));
    }
  }
  return exit_done;
}

int checkpoints_command(const Options& options) {
  using Row = CheckpointRow;
  const OpenStore storage = open_store(options.store, Intent::read);
  return present(options, list_checkpoints({storage}, {options.session, 0, SIZE_MAX}).data,
                 [](const std::vector<Row>& rows) {
                   return table(rows, &Row::seq, &Row::turn, &Row::kind, &Row::bytes, &Row::event);
                 });
}

int explain_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const AskRequest request{ViewRequest{options.session, options.turn}, options.without};
  if (options.ask) {
    return present(options, ask_again({storage}, request), second_opinion_text);
  }
  if (options.request) {
    print_data(rebuild_request({storage}, request));
    return exit_done;
  }
  if (!options.without.empty()) {
    throw bad_input("--without goes with --ask, or with --request to see what that would send");
  }
  return present(options, explain_request({storage}, request), account_text);
}

int diff_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const TurnDiff diff = diff_turns(
      {storage}, {options.session, options.from_turn, options.turn.value(), options.patch});
  if (!diff.patch || options.json) {
    return present(options, diff, diff_text);
  }
  print_data(*diff.patch);
  return exit_done;
}

int tune_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const TuneRequest request{"", options.window, options.paths, options.settings.agent};
  return present(options, tune({storage}, request), tuning_text);
}

}  // namespace perdure
