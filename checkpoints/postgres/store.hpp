#pragma once

// The Store that is a PostgreSQL database, which many machines share. It has at most five
// connections, however many threads use it.

#include <functional>
#include <memory>
#include <string>

#include "checkpoints/note_store.hpp"
#include "checkpoints/store.hpp"

namespace perdure {

// Format 1 kept only the hashes of a note's terms, so its migration has to ask for them.
using TermsOf = std::function<Terms(const Note&)>;

// Creates or migrates the schema if need be. `lock_file` is this machine's for that database, and
// shows which of its processes are alive. Throws bad input in a build without libpq.
[[nodiscard]] std::unique_ptr<Store> open_postgres_store(const std::string& url,
                                                         const std::string& lock_file,
                                                         const TermsOf& terms_of);

}  // namespace perdure
