#pragma once

// A whole search of an agent's tools: by keywords, and by meaning if it has an embedding model.
// It runs on the event loop's thread. Dropping the Handle cancels it, and `done` is not called.

#include <exception>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "runtime/context/words/tool_index.hpp"
#include "runtime/memory/services.hpp"

namespace perdure {

struct ToolQuery {
  std::string text;
  std::string agent;    // Its name. Its sessions share the vectors of its tools.
  std::string session;  // The vectors that it is the first to need are deleted with it.
};

struct FoundTools {
  std::vector<std::string> names;     // The best first.
  std::vector<std::string> warnings;  // What it had to do without.
  Usage usage;
  std::exception_ptr failure;
};

// Each tool is a note in a scope of the agent's, so it is embedded once for as long as its
// description stays the same. If the model fails, keywords answer. Without one, `memory` needs only
// its pool.
[[nodiscard]] Handle search_tools(Memory memory, std::shared_ptr<ToolIndex> index, ToolQuery query,
                                  std::function<void(FoundTools)> done);

}  // namespace perdure
