#pragma once

// Plays stored sessions against another role, agent or model, and tells where the replies differ
// from the recorded ones. It runs no call and stores nothing.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/past_requests.hpp"

namespace perdure {

struct CompareRequest : Settings {
  std::string session;
  bool calls_only = false;  // Any two answers count as the same.
};
BOOST_DESCRIBE_STRUCT(CompareRequest, (), (session, agent, variables, calls_only))

BOOST_DEFINE_ENUM_CLASS(ReplyPart, calls, answer)

struct TurnDifference {
  int turn = 0;
  ReplyPart differs = ReplyPart::calls;
  ReplyView then;
  ReplyView now;
};
BOOST_DESCRIBE_STRUCT(TurnDifference, (), (turn, differs, then, now))

struct ComparedUsage {
  UsageView then;  // Of the recorded replies in the turns that were compared.
  UsageView now;
};
BOOST_DESCRIBE_STRUCT(ComparedUsage, (), (then, now))

struct SessionComparison {
  std::string id;
  bool same = false;  // All of its turns were compared, and none differs.
  int turns = 0;
  int compared = 0;
  std::vector<TurnDifference> differences;
  std::optional<std::string> failure;  // Why the turn after those compared got no reply.
  ComparedUsage usage;
};
BOOST_DESCRIBE_STRUCT(SessionComparison, (),
                      (id, same, turns, compared, differences, failure, usage))

// Throws the bad input that compare_session() would at its start, and asks no model.
void check_comparison(const Requester& who, const CompareRequest& request);

// Calls are the same if their tools and the meaning of their arguments are, in any order. Text
// beside calls is not compared. Answers are compared as text, and under a schema as JSON.
[[nodiscard]] SessionComparison compare_session(const Requester& who,
                                                const CompareRequest& request);

}  // namespace perdure
