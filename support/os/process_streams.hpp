#pragma once

// Our ends of a program's standard streams. Neither side ever waits for the other.

#include <cstddef>
#include <string>
#include <string_view>

#include "support/os/process.hpp"

namespace perdure {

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

}  // namespace perdure
