#include "checkpoints/lmdb/faults.hpp"

#include <string>
#include <utility>

#include <fcntl.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/error_codes.hpp"
#include "support/os/files.hpp"

namespace perdure {
namespace {

thread_local int fault_scopes = 0;
std::array<struct sigaction, NSIG> former_actions;
std::string fault_line;

void on_fault(int signal) {
  if (fault_scopes > 0) {
    static_cast<void>(write(STDERR_FILENO, fault_line.data(), fault_line.size()) < 0);
    _exit(1);
  }
  sigaction(signal, &former_actions[signal], nullptr);
  raise(signal);
}

// "." for success, or else the Error's kind and message.
std::string outcome_of(const std::function<void()>& work) {
  try {
    work();
    return ".";
  } catch (const std::exception& failure) {
    const auto* error = dynamic_cast<const Error*>(&failure);
    const Error::Kind kind = error != nullptr ? error->kind() : Error::Kind::failed;
    return static_cast<char>(kind) + std::string(failure.what());
  }
}

}  // namespace

FaultScope::FaultScope() { ++fault_scopes; }
FaultScope::~FaultScope() { --fault_scopes; }

Error store_fault() {
  return {Error::Kind::damaged, "the store's data.mdb is damaged or cut short",
          ErrorCode::store_damaged};
}

void report_store_faults(std::string line) {
  fault_line = std::move(line);
  struct sigaction action{};
  action.sa_handler = on_fault;
  for (const int signal : fault_signals) {
    sigaction(signal, &action, &former_actions.at(signal));
  }
}

void in_child_process(const std::function<void()>& work) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw system_failure("cannot start a process");
  }
  const Descriptor from_child(ends[0]);
  Descriptor to_parent(ends[1]);
  const pid_t child = fork();
  if (child < 0) {
    throw system_failure("cannot start a process");
  }
  if (child == 0) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    for (const int signal : fault_signals) {
      std::signal(signal, [](int) { _exit(1); });
    }
    const std::string outcome = outcome_of(work);
    _exit(write(to_parent.get(), outcome.data(), outcome.size()) < 0 ? 1 : 0);
  }
  to_parent = {};
  const std::string outcome = read_all(from_child.get(), "a pipe", SIZE_MAX / 2);
  TEMP_FAILURE_RETRY(waitpid(child, nullptr, 0));
  if (outcome.empty()) {
    throw Error(Error::Kind::damaged, "the store's data.mdb is too damaged to read; use a backup");
  }
  if (outcome != ".") {
    throw Error(static_cast<Error::Kind>(outcome.front()), outcome.substr(1));
  }
}

}  // namespace perdure
