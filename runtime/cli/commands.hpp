#pragma once

#include <string>

#include "runtime/cli/options.hpp"

namespace perdure {

enum ExitStatus { exit_done, exit_failed, exit_bad_input, exit_waiting, exit_owned };
inline constexpr int exit_by_signal = 128;  // Plus the signal's number, as shells have it.

using Handler = int (*)(const Options&);

// Each returns the exit status, or throws an Error whose kind gives it.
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

}  // namespace perdure
