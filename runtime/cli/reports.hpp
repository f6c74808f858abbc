#pragma once

// The service's results as text for people. Only present() and acknowledge() print.

#include <string>
#include <string_view>
#include <vector>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/service/types/json_form.hpp"
#include "runtime/service/views/past_requests.hpp"
#include "runtime/service/views/timeline.hpp"
#include "runtime/service/views/tuning.hpp"

namespace perdure {

// Prints the result as JSON, or as `text` gives it, and returns the exit status.
template <class Result>
int present(const Options& options, const Result& result, const auto& text) {
  if (options.json) {
    print_json(to_json(result));
  } else {
    print(Stream::out, text(result));
  }
  return exit_done;
}

// Says what was recorded and how to go on, or prints the session as JSON. Returns the exit status.
int acknowledge(const Options& options, const SessionView& session, const std::string& what);

// A value as one short line, which is empty for null.
[[nodiscard]] std::string cell(const Json& value);
[[nodiscard]] std::string aligned(const std::vector<std::vector<Json>>& rows);

// A column for each of these members, under its name in JSON.
template <class Row, class... Members>
[[nodiscard]] std::string table(const std::vector<Row>& rows, Members Row::*... columns) {
  std::vector<std::vector<Json>> cells = {{field_name(columns)...}};
  for (const Row& row : rows) {
    cells.push_back({to_json(row.*columns)...});
  }
  return aligned(cells);
}

// Empty if the body is.
[[nodiscard]] std::string section(std::string_view title, const std::string& body);

// "1.5 MB"
[[nodiscard]] std::string size_text(std::uint64_t bytes);

[[nodiscard]] std::string list_text(const std::vector<SessionRow>& sessions);
[[nodiscard]] std::string show_text(const SessionView& session);
[[nodiscard]] std::string calls_text(const std::vector<TurnRow>& turns);
[[nodiscard]] std::string review_text(const AgentReview& review);
[[nodiscard]] std::string entry_text(const EntryView& entry);
[[nodiscard]] std::string diff_text(const TurnDiff& diff);
[[nodiscard]] std::string files_text(const FilesView& files);
[[nodiscard]] std::string left_out_text(const std::vector<LeftOutFile>& files);

[[nodiscard]] std::string account_text(const RequestAccount& account);
[[nodiscard]] std::string second_opinion_text(const SecondOpinion& replies);
[[nodiscard]] std::string tuning_text(const Tuning& tuning);

// One call with all of its arguments: nobody should approve what they cannot see.
[[nodiscard]] std::string call_text(const CallView& call);

// The commands that move a session on. `store` is the --store option to repeat, if one was given.
[[nodiscard]] std::string next_steps_text(const SessionView& session, const std::string& store);

}  // namespace perdure
