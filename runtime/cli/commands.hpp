#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/operations/session_report.hpp"
#include "runtime/operations/starting.hpp"
#include "runtime/operations/tuning.hpp"
#include "runtime/operations/worker.hpp"
#include "runtime/server/serve.hpp"

namespace perdure {

enum ExitStatus { exit_done, exit_failed, exit_bad_input, exit_waiting, exit_owned };

struct MemoryOptions {
  std::vector<std::string> scopes;
  std::vector<std::string> tags;
  std::vector<std::string> paths;
  std::vector<std::string> ids;
  std::size_t top = 0;
  bool floor = false;
  bool all = false;  // Forget them all, or embed them all again.
};

// The command line. Each command reads the members that it has options for.
struct Options {
  std::string store;
  bool json = false;
  Input input;
  std::vector<std::string> assignments;  // NAME=VALUE
  std::optional<int> turn;
  bool request = false;
  std::string call;
  std::string text;  // A denial's reason, a settled call's result, a pin, or an age.
  bool happened = false;
  std::string file;
  std::string format = "bundle";
  std::string type;
  std::optional<double> importance;
  std::vector<std::string> metadata;  // NAME=VALUE
  std::string without;
  bool ask = false;
  bool move = false;
  bool dry_run = false;
  int from_turn = 0;
  std::string item;  // A pin, a ref, or the session to fork.
  TuneOptions tuning;
  std::vector<std::string> images;  // Files.
  Page page;
  MemoryOptions memory;
  ServeOptions serving;
  WorkerOptions working;
  bool detach = false;
};

using Handler = int (*)(const Options&);

// Each returns the exit status.
int run_command(const Options& options);
int resume_command(const Options& options);
int chat_command(const Options& options);
int init_command(const Options& options);
int check_command(const Options& options);
int serve_command(const Options& options);
int worker_command(const Options& options);

int list_command(const Options& options);
int show_command(const Options& options);
int log_command(const Options& options);
int checkpoints_command(const Options& options);
int explain_command(const Options& options);
int diff_command(const Options& options);
int tune_command(const Options& options);

int approve_command(const Options& options);
int deny_command(const Options& options);
int answer_command(const Options& options);
int send_command(const Options& options);
int settle_command(const Options& options);
int cancel_command(const Options& options);
int pin_command(const Options& options);
int unpin_command(const Options& options);
int exclude_command(const Options& options);

int export_command(const Options& options);
int import_command(const Options& options);
int fork_command(const Options& options);

int memory_add_command(const Options& options);
int memory_search_command(const Options& options);
int memory_list_command(const Options& options);
int memory_forget_command(const Options& options);
int memory_embed_command(const Options& options);

int delete_command(const Options& options);
int gc_command(const Options& options);
int verify_command(const Options& options);
int backup_command(const Options& options);

// Says what was recorded and how to go on, or prints the session as JSON.
int acknowledge(const Options& options, const Log& log, const std::string& what);

}  // namespace perdure
