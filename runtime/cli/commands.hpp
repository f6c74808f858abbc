#pragma once

// The command line as an adapter over the service. The grammar fills in Options, and each command
// makes a request of them and prints its result.

#include <optional>
#include <string>
#include <vector>

#include "runtime/host/fleet_options.hpp"
#include "runtime/server/serve.hpp"
#include "runtime/service/types/requester.hpp"

namespace perdure {

enum ExitStatus { exit_done, exit_failed, exit_bad_input, exit_waiting, exit_owned };
inline constexpr int exit_by_signal = 128;  // Plus the signal's number, as shells have it.

struct MemoryOptions {
  std::vector<std::string> scopes;
  std::vector<std::string> tags;
  std::vector<std::string> ids;
  std::optional<std::size_t> top;
  bool floor = false;
  bool all = false;  // Forget them all, or embed them all again.
};

struct FilterOptions {
  std::string status;
  std::string agent;
  std::string user;
  std::string since;
  std::string search;
  std::string by = "agent";
};

struct LoginOptions {
  std::string server;
  std::string client_id;
  std::string client_secret_env;
  std::vector<std::string> scopes;
  std::string redirect_uri;
  bool no_browser = false;
};

// Each command reads the members that it has options for.
struct Options {
  std::string store;
  bool json = false;

  std::string session;
  std::string new_id;
  Settings settings;                     // settings_of() adds the assignments.
  std::vector<std::string> assignments;  // NAME=VALUE
  UserMessage message;                   // message_of() adds the next three.
  std::vector<std::string> metadata;     // NAME=VALUE
  std::vector<std::string> images;       // Files.
  std::string type;

  std::optional<int> turn;
  std::string file;
  std::vector<std::string> paths;
  std::string call;
  std::string text;  // An answer, a reason, a result, arguments, a new pin or a query.
  std::string old_pin;
  std::string after;
  std::optional<std::size_t> limit;

  bool queue = false;                 // send
  bool detach = false;                // run
  bool thorough = false;              // check
  bool reclaim = false;               // resume
  std::string event;                  // signal
  std::string key;                    // signal
  bool happened = false;              // settle
  bool undo = false;                  // cancel
  int from_turn = 0;                  // diff
  bool patch = false;                 // diff
  bool request = false;               // explain
  bool ask = false;                   // explain
  std::string without;                // explain
  std::optional<std::size_t> window;  // tune
  std::vector<std::string> sessions;  // compare
  bool calls_only = false;            // compare
  std::string format = "bundle";      // export
  bool move = false;                  // export
  std::string url;                    // move
  std::string user;                   // erase
  std::string older_than;             // gc
  bool dry_run = false;               // gc
  MemoryOptions memory;
  FilterOptions filter;
  LoginOptions login;
  ServeOptions serving;
  FleetOptions working;
};

// Both throw bad input. A message of "-" is read from standard input, and images from their files.
[[nodiscard]] Settings settings_of(const Options& options);
[[nodiscard]] UserMessage message_of(const Options& options);

// 0, which no item has, unless `text` is a number.
[[nodiscard]] Seq ref_in(std::string_view text);

// Runs the command that the arguments name, and returns its exit status. Bad usage is thrown as bad
// input.
int run_command_line(int argc, char** argv);

// Its message, and what to type next.
[[nodiscard]] std::string error_text(const Error& error);

// Each returns the exit status, or throws an Error whose kind gives it.
int run_command(const Options& options);
int resume_command(const Options& options);
int chat_command(const Options& options);
int init_command(const Options& options);
int check_command(const Options& options);
int serve_command(const Options& options);
int worker_command(const Options& options);

int list_command(const Options& options);
int usage_command(const Options& options);
int show_command(const Options& options);
int log_command(const Options& options);
int checkpoints_command(const Options& options);
int explain_command(const Options& options);
int diff_command(const Options& options);
int tune_command(const Options& options);
int compare_command(const Options& options);

int approve_command(const Options& options);
int deny_command(const Options& options);
int answer_command(const Options& options);
int send_command(const Options& options);
int settle_command(const Options& options);
int signal_command(const Options& options);
int cancel_command(const Options& options);
int pin_command(const Options& options);
int withdraw_command(const Options& options);
int unpin_command(const Options& options);
int exclude_command(const Options& options);

int export_command(const Options& options);
int import_command(const Options& options);
int move_command(const Options& options);
int fork_command(const Options& options);

int memory_add_command(const Options& options);
int memory_search_command(const Options& options);
int memory_list_command(const Options& options);
int memory_forget_command(const Options& options);
int memory_embed_command(const Options& options);

int mcp_login_command(const Options& options);
int mcp_logout_command(const Options& options);

int delete_command(const Options& options);
int erase_command(const Options& options);
int gc_command(const Options& options);
int webhooks_command(const Options& options);
int verify_command(const Options& options);
int backup_command(const Options& options);

}  // namespace perdure
