#pragma once

#include <cstdint>
#include <optional>
#include <string>

#include "runtime/sessions/open_store.hpp"
#include "support/os/files.hpp"

namespace perdure {

struct ImportOptions {
  std::optional<std::string> source;  // A file or s3://BUCKET/KEY; nothing for standard input.
  std::string id;                     // Empty keeps the bundle's.
  std::string workspace;              // Where its files go; chosen if empty.
  bool trust = false;
  OnProgress progress = [](std::uint64_t, std::uint64_t) {};
};

enum class Arrival {
  moved,
  copied,
  continued,  // A session here was brought forward.
  known,      // The store had all of it, and nothing changed.
  transcript,
};

struct ImportResult {
  std::string id;
  Arrival arrival = Arrival::known;
};

// Takes a bundle or a chat transcript. All or nothing, and runs nothing.
ImportResult import_session(const OpenStore& storage, const ImportOptions& options);

// Lets an imported session run as its bundle defines it.
void trust_session(const OpenStore& storage, const std::string& id);

}  // namespace perdure
