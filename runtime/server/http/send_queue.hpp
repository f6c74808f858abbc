#pragma once

#include <cstddef>
#include <string>
#include <string_view>

#include "support/os/files.hpp"

namespace perdure {

// What a connection has yet to send: bytes in memory, and then perhaps a file.
class SendQueue {
 public:
  void push(std::string_view bytes) { waiting_ += bytes; }
  void end_with(Descriptor file);

  // At most `most` bytes from the front, or nothing once all has left. They stay where they are
  // until the next call, whatever is pushed meanwhile.
  [[nodiscard]] std::string_view next(std::size_t most);
  void note_sent(std::size_t bytes) { sent_ += bytes; }

  // Of what is in memory.
  [[nodiscard]] std::size_t size() const { return waiting_.size() + leaving_.size() - sent_; }

 private:
  std::string waiting_;
  std::string leaving_;
  std::size_t sent_ = 0;  // Of leaving_.
  Descriptor file_;
};

}  // namespace perdure
