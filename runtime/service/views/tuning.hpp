#pragma once

// Replays conversations under every context mode, in memory and without a model.

#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct TuneRequest {
  std::string session;
  std::optional<std::size_t> window;

  // For a local user only.
  std::vector<std::string> sources;  // Transcript files or session ids, in place of `session`.
  std::string agent;                 // Its [context] and window, in place of the defaults.
};
BOOST_DESCRIBE_STRUCT(TuneRequest, (), (session, window))

// Against sending the whole history.
struct ModeCost {
  std::string mode;
  Json::Number tokens;
  Json::Number cost;
  Json::Number with_summaries;
  Json::Number blind_percent;
  std::size_t folds = 0;
};
BOOST_DESCRIBE_STRUCT(ModeCost, (), (mode, tokens, cost, with_summaries, blind_percent, folds))

struct SizeSpread {
  std::string size;
  std::size_t p50 = 0;
  std::size_t p90 = 0;
};
BOOST_DESCRIBE_STRUCT(SizeSpread, (), (size, p50, p90))

struct SuggestedContext {
  std::size_t full_turns = 0;
  std::size_t full_tokens = 0;
  std::size_t max_input_tokens = 0;
};
BOOST_DESCRIBE_STRUCT(SuggestedContext, (), (full_turns, full_tokens, max_input_tokens))

struct Tuning {
  std::size_t conversations = 0;
  std::size_t calls = 0;
  std::size_t window = 0;
  std::vector<ModeCost> modes;
  std::vector<SizeSpread> sizes;
  SuggestedContext suggested;
};
BOOST_DESCRIBE_STRUCT(Tuning, (), (conversations, calls, window, modes, sizes, suggested))

[[nodiscard]] Tuning tune(const Requester& who, const TuneRequest& request);

}  // namespace perdure
