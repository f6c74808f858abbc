#pragma once

// Turns a prompt into the bytes of a request, without I/O. A writer belongs to one session and one
// thread, and the bodies that it returns may outlive it.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <set>
#include <string>

#include "runtime/context/prompt.hpp"
#include "support/hash.hpp"
#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {

struct WrittenRequest {
  Body body;
  std::string hash;  // Its SHA-256.
};

// Gives a prompt its provider's form. The result depends on the prompt alone. But a prompt mostly
// extends the one before it, so a writer that is kept writes and hashes only what is new.
class RequestWriter {
 public:
  [[nodiscard]] WrittenRequest write(const Prompt& prompt);

 private:
  // The start of the last request, up to the passages that may still change.
  struct Settled {
    ModelSettings model;
    Json options;
    std::size_t passages = 0;
    std::uint64_t source = 0;  // A checksum of the part of the prompt that they were made from.
    std::set<std::string> ids;
    std::size_t size = 0;
    Sha256 hash;
  };

  Settled settled_;
  std::shared_ptr<std::string> body_;  // Of the last request.
};

// The exact bytes to send. Pure, which is how `explain` can rebuild a past request.
[[nodiscard]] Body request_body(const Prompt& prompt);

}  // namespace perdure
