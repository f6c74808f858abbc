#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/sessions/open_store.hpp"
#include "support/json.hpp"
#include "support/os/files.hpp"

namespace perdure {

enum class ExportFormat { bundle, messages, atif, replay };

struct ExportOptions {
  std::string id;
  std::optional<std::string> target;  // A file or s3://BUCKET/KEY; nothing for standard output.
  ExportFormat format = ExportFormat::bundle;
  bool move = false;
  OnProgress progress = [](std::uint64_t, std::uint64_t) {};
};

// A file is written whole or not at all, and only its owner can read it. For a bundle, the
// workspace is first recorded as it is, unless the session is running. A move bars the session
// first, and lifts the bar if the bundle surely was not written. Reports what went, and what did
// not.
Json export_session(const OpenStore& storage, const ExportOptions& options);

}  // namespace perdure
