#pragma once

#include <optional>
#include <string>
#include <vector>

#include "runtime/host/fleet_options.hpp"
#include "runtime/server/serve.hpp"
#include "runtime/service/views/report_parts.hpp"
#include "runtime/service/views/tuning.hpp"
#include "runtime/sessions/input.hpp"

namespace perdure {

struct MemoryOptions {
  std::vector<std::string> scopes;
  std::vector<std::string> tags;
  std::vector<std::string> paths;
  std::vector<std::string> ids;
  std::size_t top = 0;
  bool floor = false;
  bool all = false;  // Forget them all, or embed them all again.
};

// The command line, as the grammar fills it in. Each command reads the members that it has options
// for.
struct Options {
  std::string store;
  bool json = false;

  // input_of() makes one Input of these.
  Input input;
  std::vector<std::string> assignments;       // NAME=VALUE
  std::vector<std::string> json_assignments;  // NAME=JSON
  std::vector<std::string> metadata;          // NAME=VALUE
  std::vector<std::string> images;            // Files.
  std::string type;
  std::optional<double> importance;

  // For several commands.
  std::optional<int> turn;
  std::string file;
  std::string text;  // An answer, a new pin or a query.
  Page page;

  // For decisions.
  std::string call;
  std::string arguments;
  std::string reason;
  bool happened = false;
  std::string result;
  std::string old_pin;
  std::string ref;

  bool detach = false;            // run
  int from_turn = 0;              // diff
  bool request = false;           // explain
  bool ask = false;               // explain
  std::string without;            // explain
  std::string format = "bundle";  // export
  bool move = false;              // export
  std::string parent;             // fork
  std::string older_than;         // gc
  bool dry_run = false;           // gc
  TuneOptions tuning;
  MemoryOptions memory;
  ServeOptions serving;
  FleetOptions working;
};

}  // namespace perdure
