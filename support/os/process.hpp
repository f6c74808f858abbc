#pragma once

// Other programs, each under a supervisor. All of this is for the event loop's thread, and none of
// it waits for a process. Failures are results, and are not thrown.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "support/os/event_loop.hpp"
#include "support/os/files.hpp"

namespace perdure {

using OnOutput = std::function<void(std::string_view)>;

struct ProcessRequest {
  // The program and its arguments. A bare name is looked up in the absolute folders of our PATH.
  std::vector<std::string> words;
  std::vector<std::string> environment;  // All of it, as NAME=VALUE.
  std::string directory;
  std::string input;
  bool merge_errors = false;  // Standard error goes to the output.
  Milliseconds timeout = 0;   // 0 for none.
  Milliseconds deadline = 0;  // By the wall clock, or 0. It holds even while we are stopped.
  Descriptor lock;            // If any: stays open for as long as one of the processes lives.
  int input_file = -1;        // If any: it is read from where it stands, in place of `input`.
  OnOutput on_output;         // If any: it takes the output as it comes, however much there is.
};

// The start of what a program wrote to one stream.
struct Captured {
  std::string bytes;
  std::size_t discarded = 0;
};

inline constexpr std::size_t max_output_bytes = std::size_t{32} << 20U;
inline constexpr std::size_t max_error_bytes = std::size_t{1} << 20U;

struct ProcessResult {
  enum class Ending {
    exited,
    unstarted,
    cut_off,  // A timeout or a signal; or the supervisor was killed, and the program may live on.
  };
  Ending ending = Ending::exited;
  int status = 0;       // If it exited.
  std::string problem;  // If not: what went wrong, for a person.
  Captured output;
  Captured errors;
  bool shortage = false;  // It is unstarted only since descriptors or processes ran out.
};

// Runs a program with no terminal, no descriptors but the standard three, and default signal
// handling. It and all its descendants are gone before `done`. They are killed when the handle is
// dropped or this process dies, and the request's lock is free once they are gone.
[[nodiscard]] Handle run_process(EventLoop& loop, ProcessRequest request,
                                 std::function<void(ProcessResult)> done);

// A program that is talked to while it runs. Dropping it stops it. The destructor of the loop
// waits until it is gone.
class Service {
 public:
  virtual ~Service() = default;

  // To its standard input, without waiting. False if it gets none of `bytes`.
  virtual bool write(std::string_view bytes) = 0;

  // Closes its input. SIGTERM follows after a second, and SIGKILL after another.
  virtual void stop() = 0;
};

// As run_process, but its output goes to the two callbacks, which must not drop it.
[[nodiscard]] std::unique_ptr<Service> start_service(EventLoop& loop, ProcessRequest request,
                                                     OnOutput on_output, OnOutput on_errors,
                                                     std::function<void(ProcessResult)> done);

// In `path`, or without one in our own PATH.
[[nodiscard]] std::optional<std::string> find_on_path(const std::string& name,
                                                      const char* path = nullptr);

}  // namespace perdure
