// Plays the schedules of a range of seeds. A broken promise aborts, as does a failed check in the
// product, so the seeds are played in a child process, and another takes over after a failure.

#include <algorithm>
#include <charconv>
#include <csignal>
#include <cstdio>
#include <cstring>
#include <functional>
#include <new>
#include <optional>
#include <span>

#include <fmt/format.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/time.h>
#include <sys/wait.h>
#include <unistd.h>

#include "referees/chronicle.hpp"
#include "schedules/schedule.hpp"
#include "world/world.hpp"

namespace perdure::sim {
namespace {

constexpr int long_run = 3600;  // It is expected to meet all that is counted.
constexpr int seeds_between_reports = 50'000;
constexpr int most_cpu_seconds_a_seed = 60;

struct Options {
  int first = 1;
  int count = 1;
  std::string_view kind;  // If set, the seeds of other kinds are passed over.
  bool trace = false;
  bool stop = false;  // At the first failure.
};

// In memory that the children share.
struct Progress {
  int next = 0;
  Chronicle chronicle;
  int played = 0;
};

std::optional<Options> parse_options(std::span<char*> words) {
  Options options;
  for (auto word = words.begin(); word != words.end(); ++word) {
    const std::string_view name = *word;
    if (name == "--trace" || name == "--stop") {
      (name == "--trace" ? options.trace : options.stop) = true;
      continue;
    }
    if (++word == words.end()) {
      return std::nullopt;
    }
    if (name == "--kind" && std::ranges::count(schedule_kinds, std::string_view(*word)) > 0) {
      options.kind = *word;
      continue;
    }
    if (name != "--first" && name != "--count") {
      return std::nullopt;
    }
    const std::string_view digits = *word;
    int& number = name == "--first" ? options.first : options.count;
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), number);
    if (error != std::errc() || end != digits.end() || number < 1 || number > 1'000'000'000) {
      return std::nullopt;
    }
  }
  return options;
}

double cpu_seconds() {
  double seconds = 0;
  for (const auto who : {RUSAGE_SELF, RUSAGE_CHILDREN}) {
    rusage usage{};
    getrusage(who, &usage);
    for (const timeval& time : {usage.ru_utime, usage.ru_stime}) {
      seconds += static_cast<double>(time.tv_sec) + static_cast<double>(time.tv_usec) / 1e6;
    }
  }
  return seconds;
}

// Returns whether it got to the end.
bool in_child(const std::function<void()>& work) {
  std::fflush(stdout);
  const pid_t child = fork();
  PERDURE_CHECK(child >= 0);
  if (child == 0) {
    const rlimit no_core{};
    setrlimit(RLIMIT_CORE, &no_core);
    try {
      work();
    } catch (const std::exception& error) {
      broken("no error comes without a cause", error.what());
    }
    std::fflush(stdout);
    _exit(0);
  }
  int status = 0;
  PERDURE_CHECK(waitpid(child, &status, 0) == child);
  if (WIFSIGNALED(status) && WTERMSIG(status) != SIGABRT) {
    fmt::print("Killed: {}\n", strsignal(WTERMSIG(status)));
  }
  return status == 0;
}

// One that never ends is killed.
void play_within_limit(int seed) {
  const itimerval limit{.it_value = {.tv_sec = most_cpu_seconds_a_seed}};
  setitimer(ITIMER_VIRTUAL, &limit, nullptr);
  play_schedule(seed);
}

void play_up_to(int end, std::string_view kind, Progress& progress) {
  for (chronicle = progress.chronicle; progress.next < end; ++progress.next) {
    if (kind.empty() || kind == kind_of_schedule(progress.next)) {
      ++progress.played;
      play_within_limit(progress.next);
      progress.chronicle = chronicle;
    }
  }
}

void report_failure(const char* program, int seed, bool with_trace) {
  if (with_trace) {
    in_child([seed] {
      chronicle.traces = true;
      play_within_limit(seed);
    });
  }
  fmt::print("Seed {0} failed. To replay it: {1} --first {0} --trace\n", seed, program);
}

// Returns whether each kind occurred.
bool report_counts(const Chronicle& totals) {
  bool met_all = true;
  for (std::size_t kind = 0; kind < counted_kinds().size(); ++kind) {
    fmt::print("{:>12}  {}\n", totals.counts.at(kind), counted_kinds()[kind]);
    met_all = met_all && totals.counts.at(kind) > 0;
  }
  return met_all;
}

int simulate(const char* program, const Options& options) {
  static_cast<void>(simulations_directory());  // Made here, so that no abort leaves it behind.
  void* shared =
      mmap(nullptr, sizeof(Progress), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  PERDURE_CHECK(shared != MAP_FAILED);
  Progress& progress = *new (shared) Progress{options.first, {.traces = options.trace}};

  int failures = 0;
  for (const int end = options.first + options.count; progress.next < end;) {
    const int stop = std::min(end, progress.next + seeds_between_reports);
    if (!in_child([&] { play_up_to(stop, options.kind, progress); })) {
      report_failure(program, progress.next++, failures++ == 0 && !options.trace && !options.stop);
      if (options.stop) {
        return 1;
      }
    } else if (stop < end) {
      fmt::print("{} schedules, {} failed, {:.0f} s of CPU so far\n", progress.played, failures,
                 cpu_seconds());
    }
  }
  const bool missed = options.count > 1 && !report_counts(progress.chronicle) &&
                      options.count >= long_run && options.kind.empty();
  if (missed) {
    fmt::print("A run this long has to meet each of these, and did not.\n");
  }
  fmt::print("{} schedules from seed {}, {} failed, {:.1f} s of CPU\n", progress.played,
             options.first, failures, cpu_seconds());
  return failures > 0 || missed ? 1 : 0;
}

}  // namespace
}  // namespace perdure::sim

int main(int count, char** words) {  // NOLINT(bugprone-exception-escape)
  const auto options = perdure::sim::parse_options(std::span(words, count).subspan(1));
  if (!options) {
    fmt::print(stderr, "Usage: {} [--first SEED] [--count N] [--kind KIND] [--stop] [--trace]\n",
               words[0]);
    return 2;
  }
  return perdure::sim::simulate(words[0], *options);
}
