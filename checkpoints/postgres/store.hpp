#pragma once

#include <memory>
#include <string>

#include "checkpoints/store.hpp"

namespace perdure {

// Creates or migrates the schema if need be. `lock_file` is this machine's for that database, and
// shows which of its processes are alive. Throws bad input in a build without libpq.
[[nodiscard]] std::unique_ptr<Store> open_postgres_store(const std::string& url,
                                                         const std::string& lock_file);

}  // namespace perdure
