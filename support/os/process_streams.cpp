#include "support/os/process_streams.hpp"

#include <algorithm>
#include <array>
#include <cerrno>

#include <fcntl.h>
#include <sys/ioctl.h>
#include <sys/socket.h>
#include <unistd.h>

#include "support/os/shortage.hpp"

namespace perdure {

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

}  // namespace perdure
