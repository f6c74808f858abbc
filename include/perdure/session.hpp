#pragma once

// Copies of what a store held at one moment. They stay valid when the store is gone.

#include <cstddef>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "perdure/tool.hpp"

namespace perdure::api {

// Only Store::list gives `damaged`.
enum class Status {
  running,
  interrupted,
  waiting,
  done,
  failed,
  cancelled,
  moved,
  sleeping,
  damaged
};

struct Step {
  std::string id;
  std::string goal;
  std::vector<std::string> needs;
  bool done = false;
  std::string result;
  std::string status;  // As `perdure show` gives it, such as "skipped" or "undone".
};

struct OpenCall {
  Call call;
  std::string reason;
  bool question = false;  // It waits for Store::answer, and not for approval.
};

struct Session {
  std::string id;
  Status status = Status::running;
  std::string reason;  // Why it waits, or has failed.
  std::string answer;
  int turn = 0;
  std::map<std::string, std::string> variables;  // A string as it is, anything else as JSON.
  std::vector<Step> steps;
  std::vector<OpenCall> waiting;    // For a person.
  std::vector<OpenCall> unknown;    // For Store::settle.
  std::string json;                 // All that `perdure show --json` prints.
  std::vector<std::string> awaits;  // The events that it waits for.
};

// Whatever is empty matches every session.
struct Filter {
  std::optional<Status> status;
  std::string agent;
  std::string user;
  std::string since;   // An age, such as "12h".
  std::string search;  // Words that the task has all of.
};

// What was spent by one agent, for one user or on one day.
struct Spent {
  std::string name;
  std::size_t input_tokens = 0;
  std::size_t cached_tokens = 0;
  std::size_t output_tokens = 0;
  std::optional<double> cost;  // None if nothing was spent at a known price.
};

struct Summary {
  std::string id;
  Status status = Status::running;
  int turn = 0;
  std::string agent;
  std::string task;  // Its start.
};

}  // namespace perdure::api
