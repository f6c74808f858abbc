#pragma once

// How a client declares the functions that it carries out. These are values.

#include <array>
#include <optional>
#include <string>
#include <vector>

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "runtime/sessions/input.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(FunctionEffect, none, idempotent, once)

struct FunctionFields {
  std::string name;
  std::string description;
  Json::Object parameters;
  FunctionEffect effect = FunctionEffect::once;
  std::vector<std::string> key;
  bool approval = false;
  bool check = false;   // The client can tell whether a call of it has happened.
  bool review = false;  // The client says which calls of it need approval.
  double timeout = default_tool_timeout / 1000.0;
  Json approval_deadline;  // Seconds, or a text such as "2d".
  static constexpr std::array required = {"name"};
};
BOOST_DESCRIBE_STRUCT(FunctionFields, (),
                      (name, description, parameters, effect, key, approval, check, review, timeout,
                       approval_deadline))

// All that a client adds to one agent.
struct Functions {
  std::vector<FunctionFields> tools;
  std::optional<Json::Object> answer;  // Its schema. The client reviews each answer that fits.
};
BOOST_DESCRIBE_STRUCT(Functions, (), (tools, answer))

// These throw bad input for a schema that cannot be used.
[[nodiscard]] Tool tool_of(const FunctionFields& function);
[[nodiscard]] Caller caller_with(const Functions& functions);

}  // namespace perdure
