#include "support/os/process.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstdlib>
#include <cstring>
#include <filesystem>
#include <fstream>
#include <sstream>
#include <utility>

#include <fcntl.h>
#include <fmt/format.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/error.hpp"
#include "support/os/launcher.hpp"
#include "support/os/shortage.hpp"
#include "support/os/supervisor.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Our ends of a program's standard streams. Neither side ever waits for the other.

// Keeps a pipe drained. What comes goes to `sink`, or without one is kept up to the limit.
class Capture {
 public:
  Capture(std::size_t limit, OnOutput sink) : limit_(limit), sink_(std::move(sink)) {}

  // Gives the end to write to.
  [[nodiscard]] Descriptor open(EventLoop& loop);

  [[nodiscard]] Captured finish();

  // Stops reading, and gives the pipe away.
  [[nodiscard]] Descriptor release();

 private:
  bool read_waiting();

  std::size_t limit_;
  OnOutput sink_;
  Captured captured_;
  Descriptor pipe_;
  Handle watch_;
};

// Holds input until the program takes it. It is a socket, since a pipe could raise SIGPIPE.
class Feed {
 public:
  // Gives the end to read from.
  [[nodiscard]] Descriptor open(EventLoop& loop);

  // False if the program gets none of it: it is gone, or far behind.
  bool write(std::string_view bytes);

  void close();

 private:
  bool flush();

  EventLoop* loop_ = nullptr;
  std::string queue_;
  std::size_t sent_ = 0;
  Descriptor socket_;
  Handle watch_;
};

Descriptor Capture::open(EventLoop& loop) {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) {
    throw_system_failure("cannot start a process");
  }
  pipe_ = Descriptor(ends[0]);
  watch_ = loop.watch(pipe_.get(), {.read = true}, [this](EventLoop::Readiness) {
    if (!read_waiting()) {
      watch_.reset();
    }
  });
  return Descriptor(ends[1]);
}

Captured Capture::finish() {
  watch_.reset();
  read_waiting();
  return std::move(captured_);
}

Descriptor Capture::release() {
  watch_.reset();
  return std::move(pipe_);
}

// Takes only what is there now: waiting for the end of file would wait for every writer.
bool Capture::read_waiting() {
  int waiting = 0;
  if (ioctl(pipe_.get(), FIONREAD, &waiting) != 0 || waiting == 0) {
    return false;
  }
  std::string bytes(waiting, '\0');
  bytes.resize(std::max<ssize_t>(read(pipe_.get(), bytes.data(), bytes.size()), 0));
  if (sink_) {
    sink_(bytes);
    return true;
  }
  const std::size_t kept = std::min(bytes.size(), limit_ - captured_.bytes.size());
  captured_.bytes.append(bytes, 0, kept);
  captured_.discarded += bytes.size() - kept;
  return true;
}

Descriptor Feed::open(EventLoop& loop) {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    throw_system_failure("cannot start a process");
  }
  loop_ = &loop;
  socket_ = Descriptor(ends[0]);
  return Descriptor(ends[1]);
}

bool Feed::write(std::string_view bytes) {
  if (!socket_ || queue_.size() > max_output_bytes) {
    return false;
  }
  queue_ += bytes;
  return flush();
}

void Feed::close() {
  watch_.reset();
  socket_ = {};
  queue_.clear();
}

bool Feed::flush() {
  const ssize_t count = TEMP_FAILURE_RETRY(send(
      socket_.get(), queue_.data() + sent_, queue_.size() - sent_, MSG_DONTWAIT | MSG_NOSIGNAL));
  if (count < 0 && errno != EAGAIN) {
    close();
    return false;
  }
  sent_ += std::max<ssize_t>(count, 0);
  if (sent_ == queue_.size()) {
    queue_.clear();
    sent_ = 0;
    watch_.reset();
  } else if (!watch_) {
    watch_ =
        loop_->watch(socket_.get(), {.write = true}, [this](EventLoop::Readiness) { flush(); });
  }
  return true;
}

using Ending = ProcessResult::Ending;

std::string find_program(const std::string& name) {
  if (name.find('/') != std::string::npos) {
    return name;
  }
  if (std::optional<std::string> file = find_on_path(name)) {
    return std::move(*file);
  }
  throw bad_input(fmt::format("cannot run {}: not found on PATH", name));
}

// The system says "no such file" also for a script that is there, when its interpreter is not.
std::string why_missing(const std::string& program) {
  std::array<char, 256> start{};
  std::ifstream file(program);
  if (!file) {
    return "not found";
  }
  file.getline(start.data(), start.size());
  const std::string_view line = start.data();
  if (!line.starts_with("#!")) {
    return "its loader was not found";
  }
  if (line.ends_with('\r')) {
    return "its #! line ends in CRLF; save it with LF line ends";
  }
  return fmt::format("the interpreter in its #! line was not found: {}", trim(line.substr(2)));
}

std::string why_no_exec(const std::string& program, int error) {
  switch (error) {
    case ENOENT:
      return why_missing(program);
    case EACCES:
      return "it is not executable; see chmod +x";
    case ENOEXEC:
      return "it is neither a program for this machine nor a script with a #! line";
    default:
      return std::generic_category().message(error);
  }
}

std::vector<char*> c_strings(std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  for (std::string& text : strings) {
    if (text.find('\0') != std::string::npos) {
      throw bad_input("a command cannot hold a NUL character");
    }
    pointers.push_back(text.data());
  }
  pointers.push_back(nullptr);
  return pointers;
}

// Unlike a pipe, this never blocks us, and is whole even if we die before the program has read it.
Descriptor file_holding(std::string_view bytes) {
  Descriptor file(memfd_create("input", MFD_CLOEXEC));
  if (!file) {
    throw_system_failure("cannot start a process");
  }
  write_all(file.get(), "the program's input", bytes);
  lseek(file.get(), 0, SEEK_SET);
  return file;
}

// The runtime's side of one supervisor.
class Process final : public Service {
 public:
  Process(EventLoop& loop, ProcessRequest request, OnOutput on_output, OnOutput on_errors,
          std::function<void(ProcessResult)> done)
      : loop_(&loop),
        directory_(request.directory),
        timeout_(request.timeout),
        is_service_(on_output != nullptr),
        done_(std::move(done)),
        output_(max_output_bytes, is_service_ ? std::move(on_output) : request.on_output),
        errors_(max_error_bytes, std::move(on_errors)) {
    try {
      start(loop, request);
    } catch (const Shortage& error) {
      give_up({.ending = Ending::unstarted, .problem = error.what(), .shortage = true});
    } catch (const Error& error) {
      give_up({.ending = Ending::unstarted, .problem = error.what()});
    }
  }
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;

  ~Process() override {
    if (supervisor_ >= 0) {
      stop();
      leave_supervisor();
    }
  }

  bool write(std::string_view bytes) override { return feed_.write(bytes); }

  // Our death looks to the supervisor as the end of a command does, so a crash takes no path that a
  // timeout does not. Only a service is given time to finish.
  void stop() override {
    if (supervisor_ < 0 || std::exchange(stopping_, true)) {
      return;
    }
    feed_.close();
    if (!is_service_ || send(lifeline_.get(), "", 1, MSG_NOSIGNAL) != 1) {
      shutdown(lifeline_.get(), SHUT_WR);
    }
  }

 private:
  void start(EventLoop& loop, ProcessRequest& request) {
    PERDURE_CHECK(!request.words.empty());
    const std::vector<char*> arguments = c_strings(request.words);
    const std::vector<char*> environment = c_strings(request.environment);
    program_ = find_program(request.words.front());
    if (!has_spare_descriptors()) {
      throw_system_failure("cannot start a process", EMFILE);
    }
    const Descriptor input = is_service_ ? feed_.open(loop) : file_holding(request.input);
    const Descriptor output = output_.open(loop);
    const Descriptor errors = request.merge_errors ? Descriptor() : errors_.open(loop);
    const Descriptor lifeline = open_lifeline();
    const SupervisorOrders orders{
        .program = program_.c_str(),
        .arguments = arguments.data(),
        .environment = environment.data(),
        .directory = directory_.c_str(),
        .input = request.input_file >= 0 ? request.input_file : input.get(),
        .output = output.get(),
        .errors = errors ? errors.get() : output.get(),
        .lifeline = lifeline.get(),
        .lock = request.lock.get(),
        .deadline = request.deadline};
    supervisor_ = launch_supervisor(orders) ? 0 : start_supervisor(orders);
    if (supervisor_ < 0 && errno == EAGAIN) {
      throw Shortage(system_failure("cannot start a process"));
    }
    if (supervisor_ < 0) {
      throw_system_failure("cannot start a process");
    }
    watch_ =
        loop.watch(lifeline_.get(), {.read = true}, [this](EventLoop::Readiness) { finish(); });
    if (timeout_ > 0) {
      timer_ = loop.after(timeout_, [this] { stop(); });
    }
  }

  // Gives the supervisor's end.
  Descriptor open_lifeline() {
    std::array<int, 2> ends{};
    if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) != 0) {
      throw_system_failure("cannot start a process");
    }
    lifeline_ = Descriptor(ends[0]);
    return Descriptor(ends[1]);
  }

  void give_up(ProcessResult result) {
    timer_ =
        loop_->after(0, [this, result = std::move(result)] { std::exchange(done_, {})(result); });
  }

  void leave_supervisor() {
    watch_.reset();
    EndingSupervisor ending{std::exchange(supervisor_, -1), std::move(lifeline_), program_};
    ending.pipes.push_back(output_.release());
    ending.pipes.push_back(errors_.release());
    reap_later(*loop_, std::move(ending));
  }

  void finish() {
    timer_.reset();
    feed_.close();
    SupervisorReport report;
    const bool reported = read(lifeline_.get(), &report, sizeof report) == sizeof report;
    ProcessResult result =
        reported ? interpret(report)
                 : ProcessResult{.ending = Ending::cut_off, .problem = "its supervisor was killed"};
    result.output = output_.finish();
    result.errors = errors_.finish();
    leave_supervisor();
    std::exchange(done_, {})(std::move(result));
  }

  [[nodiscard]] ProcessResult interpret(const SupervisorReport& report) const {
    using Reported = SupervisorReport::Ending;
    const auto unstarted = [&](const std::string& why) -> ProcessResult {
      return {.ending = Ending::unstarted,
              .problem = fmt::format("cannot run {}: {}", program_, why),
              .shortage = is_shortage(report.code) || report.code == EAGAIN};
    };
    switch (report.ending) {
      case Reported::exited:
        return {.ending = Ending::exited, .status = report.code};
      case Reported::signalled:
        return {.ending = Ending::cut_off,
                .problem =
                    fmt::format("killed by signal {} ({})", report.code, strsignal(report.code))};
      case Reported::stopped:
        return {
            .ending = Ending::cut_off,
            .problem = is_service_ ? "stopped" : "timed out after " + format_duration(timeout_)};
      case Reported::no_directory:
        return unstarted(fmt::format("cannot enter {}: {}", directory_,
                                     std::generic_category().message(report.code)));
      case Reported::no_exec:
        return unstarted(why_no_exec(std::filesystem::path(directory_) / program_, report.code));
      case Reported::no_setup:
        break;
    }
    return unstarted("cannot supervise it: " + std::generic_category().message(report.code));
  }

  EventLoop* loop_;
  std::string program_;
  std::string directory_;
  Milliseconds timeout_;
  bool is_service_;
  bool stopping_ = false;
  std::function<void(ProcessResult)> done_;
  Feed feed_;
  Capture output_;
  Capture errors_;
  pid_t supervisor_ = -1;  // As in EndingSupervisor, or -1 while there is none.
  Descriptor lifeline_;
  Handle watch_;
  Handle timer_;
};

}  // namespace

Handle run_process(EventLoop& loop, ProcessRequest request,
                   std::function<void(ProcessResult)> done) {
  return std::make_shared<Process>(loop, std::move(request), nullptr, nullptr, std::move(done));
}

std::unique_ptr<Service> start_service(EventLoop& loop, ProcessRequest request, OnOutput on_output,
                                       OnOutput on_errors,
                                       std::function<void(ProcessResult)> done) {
  return std::make_unique<Process>(loop, std::move(request), std::move(on_output),
                                   std::move(on_errors), std::move(done));
}

std::optional<std::string> find_on_path(const std::string& name, const char* path) {
  path = path != nullptr ? path : std::getenv("PATH");
  std::istringstream folders(path != nullptr ? path : "/usr/local/bin:/usr/bin:/bin");
  for (std::string folder; std::getline(folders, folder, ':');) {
    std::string file = std::filesystem::path(folder) / name;
    std::error_code ignored;
    // A relative folder would be one in the workspace, where the model can write.
    if (folder.starts_with('/') && access(file.c_str(), X_OK) == 0 &&
        std::filesystem::is_regular_file(file, ignored)) {
      return file;
    }
  }
  return std::nullopt;
}

}  // namespace perdure
