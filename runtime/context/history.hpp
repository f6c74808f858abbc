#pragma once

// Reads, indexes and searches the texts of a session's log, for the `recall` tool and for
// retrieval. All I/O is in the History that the caller supplies: these functions block if it does,
// and let its exceptions pass.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "runtime/context/packer.hpp"
#include "runtime/context/words/search.hpp"
#include "state/session.hpp"
#include "tools/tool_runner.hpp"

namespace perdure {

// Visits the entries of a span in order, while the visitor returns true. The caller supplies the
// log, stored or in memory.
using History = std::function<void(Span, const std::function<bool(const Entry&)>&)>;

struct IndexStep {
  std::vector<EventTerms> texts;
  HistoryMark mark;
  bool is_last = true;
};

// Reads on from `mark`, and stops once it has `bytes` of text.
[[nodiscard]] IndexStep next_index_step(const Session& session, const History& history,
                                        HistoryMark mark, std::size_t bytes);

// A log in memory, with an index that follows it as it grows.
class HistoryInMemory {
 public:
  explicit HistoryInMemory(const std::vector<Entry>& log) : log_(&log) {}

  [[nodiscard]] History history() const;
  [[nodiscard]] Lookup look_up(const Session& session, std::string_view query);

 private:
  const std::vector<Entry>* log_;
  HistoryMark mark_;
  Postings totals_;
  std::map<std::string, std::vector<Posting>> postings_;
};

// These two keep within what the model can be shown, so that they are not shortened in their turn.
[[nodiscard]] ToolResult read_page(const Session& session, const History& history, std::int64_t ref,
                                   std::int64_t offset);

// The best matches in all of the history, after `notes`.
[[nodiscard]] ToolResult find_matches(const Session& session, const History& history,
                                      const Lookup& lookup, const std::string& notes);

// Searches only what has left the prompt, and leaves out weak matches.
[[nodiscard]] Retrieved retrieve(const Session& session, const History& history,
                                 const Lookup& lookup, const Retrieve& wanted);

}  // namespace perdure
