#pragma once

// Token counts from one of OpenAI's vocabularies. Loading one blocks, and copies of a Tiktoken
// share it.

#include <cstddef>
#include <memory>
#include <string>
#include <string_view>

namespace perdure {

// Counts exactly as OpenAI's tiktoken does, special tokens aside.
class Tiktoken {
 public:
  // Reads a .tiktoken vocabulary. One of over 150,000 tokens is split as o200k_base is, and a
  // smaller one as cl100k_base. Throws bad input.
  explicit Tiktoken(const std::string& path);

  [[nodiscard]] std::size_t count(std::string_view text) const;

 private:
  struct Encoding;
  std::shared_ptr<const Encoding> encoding_;
};

}  // namespace perdure
