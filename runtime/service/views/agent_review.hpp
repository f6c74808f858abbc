#pragma once

// What an agent and its subagents would run and contact, for a person who decides whether to trust
// it, and what they lack for that on this machine. Reviewing runs nothing.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/fields.hpp"
#include "state/session.hpp"

namespace perdure {

struct ReviewedModel {
  std::string url;
  std::vector<std::string> env;
  bool operator==(const ReviewedModel&) const = default;
};
BOOST_DESCRIBE_STRUCT(ReviewedModel, (), (url, env))

struct ReviewedTool {
  std::string name;
  std::optional<std::string> command;
  std::optional<std::string> url;
  std::optional<std::string> check;
  bool approval = false;
  std::vector<std::string> env;
};
BOOST_DESCRIBE_STRUCT(ReviewedTool, (), (name, command, url, check, approval, env))

struct AgentReview {
  std::vector<ReviewedModel> models;
  std::string workspace;
  std::vector<ReviewedTool> tools;
  std::vector<std::string> memory_reads;  // Scopes and paths.
  std::vector<std::string> memory_writes;
  std::vector<std::string> missing_secrets;
  std::vector<std::string> missing_programs;
};
BOOST_DESCRIBE_STRUCT(AgentReview, (),
                      (models, workspace, tools, memory_reads, memory_writes, missing_secrets,
                       missing_programs))

[[nodiscard]] AgentReview review_agent(const Agent& agent, const std::string& workspace,
                                       const Variables& scope_values = {});

}  // namespace perdure
