// The commands that look after a store.

#include <algorithm>
#include <charconv>
#include <map>

#include <fmt/core.h>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/table.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/upkeep/upkeep.hpp"

namespace perdure {
namespace {

Milliseconds duration_in(std::string_view text) {
  const std::map<std::string_view, Milliseconds> units = {
      {"s", 1000}, {"m", 60'000}, {"h", 3'600'000}, {"d", 86'400'000}, {"w", 604'800'000}};
  std::uint32_t count = 0;
  const auto [end, error] = std::from_chars(text.begin(), text.end(), count);
  const auto unit = units.find({end, text.end()});
  if (error != std::errc() || unit == units.end()) {
    throw bad_input("--older-than takes a number and a unit: 90s, 30m, 12h, 30d or 2w");
  }
  return count * unit->second;
}

std::string size_in(const Json& bytes) { return size_text(bytes.integer().value_or(0)); }

bool is_damaged(const Json& report) { return !report["sound"].is_true(); }
bool is_of_scope(const Json& report) { return report["scope"].is_string(); }

void print_damage(const Json& report) {
  if (is_damaged(report)) {
    print_line(
        Stream::out,
        is_of_scope(report)
            ? fmt::format("The scope {} is damaged; forget it with --all, and add its notes again",
                          cell(report["scope"]))
            : fmt::format("{}: damaged; its last good turn is {}", cell(report["id"]),
                          cell(report["last_good_turn"])),
        Style::bad);
  }
  for (const Json& damage : report["damage"].items()) {
    print_line(Stream::out, "  " + damage.text());
  }
}

}  // namespace

int delete_command(const Options& options) {
  delete_session(open_store(options.store, Intent::change), options.input.id);
  if (options.json) {
    print_json(Json::Object{{"id", options.input.id}, {"deleted", true}});
  }
  return exit_done;
}

int gc_command(const Options& options) {
  const GcOptions wanted{
      options.older_than.empty() ? std::nullopt : std::optional(duration_in(options.older_than)),
      options.dry_run};
  const Json report = collect_garbage(
      open_store(options.store, options.dry_run ? Intent::read : Intent::change), wanted);
  if (options.json) {
    print_json(report);
    return exit_done;
  }
  for (const Json& id : report["expired"].items()) {
    print_line(Stream::out,
               fmt::format("{} {}", options.dry_run ? "Would delete" : "Deleted", id.text()));
  }
  if (report["shrunk"].is_true()) {
    print_line(Stream::out,
               fmt::format("The store went from {} to {}.", size_in(report["bytes_before"]),
                           size_in(report["bytes_after"])));
  } else if (report["bytes_after"].integer() > 0) {
    const bool in_use = !options.dry_run;
    print_line(
        Stream::out,
        fmt::format("The store stays at {}{}.", size_in(report["bytes_after"]),
                    in_use ? ": another process has it open. Its free space will be reused" : ""));
  }
  return exit_done;
}

int verify_command(const Options& options) {
  const OpenStore storage = open_store(options.store, Intent::read);
  const Json reports = verify_store(storage, options.input.id);
  const auto damaged = std::ranges::count_if(reports.items(), is_damaged);
  if (options.json) {
    print_json(reports);
  } else {
    std::ranges::for_each(reports.items(), print_damage);
    const auto scopes = std::ranges::count_if(reports.items(), is_of_scope);
    print_line(
        Stream::out,
        fmt::format("Sessions checked: {}.{} Damaged: {}.", std::ssize(reports.items()) - scopes,
                    scopes > 0 ? fmt::format(" Scopes: {}.", scopes) : "", damaged));
  }
  return damaged == 0 ? exit_done : exit_failed;
}

int backup_command(const Options& options) {
  back_up_store(open_store(options.store, Intent::read), options.file);
  if (options.json) {
    print_json(Json::Object{{"store", options.file}});
  }
  return exit_done;
}

}  // namespace perdure
