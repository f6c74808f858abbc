#include "support/os/process.hpp"

#include <csignal>
#include <fstream>
#include <sstream>
#include <thread>

#include <fcntl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/os/lock.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;
using Ending = ProcessResult::Ending;

// Leaves one sleeper in the shell's process group and one in a session of its own.
constexpr const char* start_sleepers = R"(
  sleep 30 & echo $! > draft
  setsid sh -c 'echo $$ >> draft; mv draft pids; exec sleep 30' &
  until [ -e pids ]; do sleep 0.01; done
)";

ProcessRequest shell(const Scratch& scratch, const std::string& script) {
  return {.words = {"sh", "-c", script},
          .environment = {"PATH=/usr/bin:/bin"},
          .directory = scratch.path()};
}

ProcessResult run(ProcessRequest request) {
  EventLoop loop;
  ProcessResult result;
  Handle handle = run_process(loop, std::move(request), [&](ProcessResult given) {
    handle.reset();
    result = std::move(given);
  });
  loop.run_until([&] { return !handle; });
  return result;
}

void wait_until(const std::function<bool()>& condition) {
  while (!condition()) {
    std::this_thread::sleep_for(std::chrono::milliseconds(2));
  }
}

void check_sleepers_are_gone(const Scratch& scratch) {
  std::istringstream pids(read_file(scratch.path() / "pids", 100));
  int count = 0;
  for (std::string pid; pids >> pid; ++count) {
    CHECK_FALSE(fs::exists("/proc/" + pid));
  }
  CHECK(count == 2);
  CHECK(read_file("/proc/thread-self/children", 100).empty());
}

}  // namespace

TEST_CASE("a program's input, output and status pass unchanged") {
  const Scratch scratch;
  ProcessRequest request = shell(scratch, "cat; pwd >&2; exit 3");
  const std::string bytes = std::string("a\0b\xFF", 4) + std::string(1 << 20, 'c');
  request.input = bytes;
  const ProcessResult result = run(std::move(request));
  CHECK(result.ending == Ending::exited);
  CHECK(result.status == 3);
  CHECK((result.output.bytes == bytes));
  CHECK(result.errors.bytes == scratch.path().string() + "\n");
}

TEST_CASE("a program may ignore its input and flood both streams") {
  const Scratch scratch;
  ProcessRequest request =
      shell(scratch, "head -c 2000000 /dev/zero >&2; head -c 34000000 /dev/zero");
  request.input = std::string(1 << 20, 'x');
  const ProcessResult result = run(std::move(request));
  CHECK(result.status == 0);
  CHECK(result.output.bytes.size() == max_output_bytes);
  CHECK(result.output.discarded == 34'000'000 - max_output_bytes);
  CHECK(result.errors.discarded == 2'000'000 - max_error_bytes);
}

TEST_CASE("a program inherits no descriptor, not even its lock") {
  const Scratch scratch;
  const Descriptor inheritable(open("/dev/null", O_RDONLY));
  ProcessRequest request = shell(scratch, "ls /proc/$$/fd; true");
  request.lock = try_exclusive_lock(scratch.path() / "locks", "call");
  const ProcessResult result = run(std::move(request));
  CHECK(result.output.bytes == "0\n1\n2\n");
}

TEST_CASE("a program does not inherit an ignored signal") {
  const Scratch scratch;
  const auto before = std::signal(SIGPIPE, SIG_IGN);
  const ProcessResult result = run(shell(scratch, "printf partial; kill -PIPE $$; echo survived"));
  CHECK(std::signal(SIGPIPE, before) == SIG_IGN);
  CHECK(result.ending == Ending::cut_off);
  CHECK_THAT(result.problem, says("signal 13"));
  CHECK(result.output.bytes == "partial");
}

TEST_CASE("what a program leaves in the background ends with it") {
  const Scratch scratch;
  const ProcessResult result = run(shell(scratch, start_sleepers + std::string("echo done")));
  CHECK(result.ending == Ending::exited);
  CHECK(result.output.bytes == "done\n");
  check_sleepers_are_gone(scratch);
}

TEST_CASE("closing its output does not end a program") {
  const Scratch scratch;
  CHECK(run(shell(scratch, "exec >&- 2>&-; sleep 0.05; exit 7")).status == 7);
}

TEST_CASE("a timeout ends the whole tree and keeps the output so far") {
  const Scratch scratch;
  ProcessRequest request = shell(scratch, start_sleepers + std::string("echo so far; wait"));
  request.timeout = 1000;
  const ProcessResult result = run(std::move(request));
  CHECK(result.ending == Ending::cut_off);
  CHECK(result.problem == "timed out after 1 s");
  CHECK(result.output.bytes == "so far\n");
  check_sleepers_are_gone(scratch);
}

TEST_CASE("dropping the handle ends the whole tree, and the loop's end waits for that") {
  const Scratch scratch;
  {
    EventLoop loop;
    const Handle handle =
        run_process(loop, shell(scratch, start_sleepers + std::string("wait")), {});
    wait_until([&] { return fs::exists(scratch.path() / "pids"); });
  }
  check_sleepers_are_gone(scratch);
}

TEST_CASE("the loop goes on while a service that was dropped is still ending") {
  const Scratch scratch;
  const std::string locks = scratch.path() / "locks";
  const fs::path gate = scratch.path() / "gate";
  REQUIRE(mkfifo(gate.c_str(), 0600) == 0);
  const Descriptor opened(open(gate.c_str(), O_RDWR | O_CLOEXEC));
  {
    EventLoop loop;
    ProcessRequest request = shell(scratch, "cat; read word < gate; echo bye; echo $word > last");
    request.lock = try_exclusive_lock(locks, "service");
    const auto ignore = [](std::string_view) {};
    start_service(loop, std::move(request), ignore, ignore, {}).reset();

    CHECK(is_locked(locks, "service"));
    write_all(opened.get(), gate, "through\n");
  }
  CHECK_FALSE(is_locked(locks, "service"));
  CHECK(read_file(scratch.path() / "last", 100) == "through\n");
}

TEST_CASE("when the runtime is killed, the lock is free only once the tree is gone") {
  const Scratch scratch;
  const std::string locks = scratch.path() / "locks";
  const pid_t runtime = fork();
  REQUIRE(runtime >= 0);
  if (runtime == 0) {
    const Descriptor session = try_exclusive_lock(locks, "session");
    ProcessRequest request = shell(scratch, start_sleepers + std::string("wait"));
    request.lock = try_exclusive_lock(locks, "call");
    _exit(run(std::move(request)).status);
  }
  wait_until([&] { return fs::exists(scratch.path() / "pids"); });
  CHECK(is_locked(locks, "call"));

  kill(runtime, SIGKILL);
  waitpid(runtime, nullptr, 0);
  CHECK_FALSE(is_locked(locks, "session"));
  wait_until([&] { return !is_locked(locks, "call"); });
  check_sleepers_are_gone(scratch);
}

TEST_CASE("the signals that stop the runtime do not stop a supervisor") {
  const Scratch scratch;
  const ProcessResult result =
      run(shell(scratch, "for name in INT TERM HUP; do kill -$name $PPID; done; sleep 0.02"));
  CHECK(result.ending == Ending::exited);
}

TEST_CASE("a program that cannot start says why") {
  const auto [content, executable, why] = GENERATE(table<std::string, bool, std::string>({
      {"#!/bin/sh\n", false, "not executable"},
      {"#!/bin/sh\r\n", true, "CRLF"},
      {"#!/no/such/python\n", true, "/no/such/python"},
      {"echo hello\n", true, "#! line"},
  }));
  const Scratch scratch;
  std::ofstream(scratch.path() / "tool") << content;
  fs::permissions(scratch.path() / "tool",
                  executable ? fs::perms::owner_all : fs::perms::owner_read);
  const ProcessResult result = run({.words = {"./tool"}, .directory = scratch.path()});
  CHECK(result.ending == Ending::unstarted);
  CHECK_THAT(result.problem, says(why));
}

TEST_CASE("a missing program or directory, or a NUL, starts nothing") {
  CHECK_THAT(run({.words = {"no-such-tool"}, .directory = "/"}).problem, says("not found on PATH"));
  CHECK_THAT(run({.words = {"/no/such/tool"}, .directory = "/"}).problem, says("not found"));
  CHECK_THAT(run({.words = {"true"}, .directory = "/no/such"}).problem, says("cannot enter"));
  CHECK_THAT(run({.words = {"true", std::string(1, '\0')}, .directory = "/"}).problem, says("NUL"));
}

}  // namespace perdure
