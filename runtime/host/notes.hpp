#pragma once

// Connects long-term memory to a host, and indexes the notes that sessions have written.

#include <map>
#include <stop_token>
#include <string>

#include "runtime/host/run.hpp"

namespace perdure {

// The store's notes, with the models, settings and secrets of `agent`.
[[nodiscard]] Memory memory_of(Host& host, const Agent& agent);

// The scopes whose new notes want vectors, each with the agent that wrote them.
using ScopesToEmbed = std::map<std::string, Agent>;

// Indexes the new notes of the sessions whose ids start with `prefix`. It blocks, and any number of
// threads and processes may do it at once. What fails is logged, and left for the next time.
ScopesToEmbed index_notes(Store& store, const std::string& prefix,
                          const std::stop_token& stop = {});

// The same for all sessions, for a person who waits. Vectors are left to the next search.
void index_now(Host& host);

// Indexes and embeds notes in the background. It is for the loop's thread, and the host outlives
// it.
class NoteIndexer {
 public:
  explicit NoteIndexer(Host& host) : host_(&host) {}

  // Goes through all sessions, unless it is at that already.
  void catch_up();

  void embed(ScopesToEmbed scopes);

 private:
  void embed_next();

  Host* host_;
  ScopesToEmbed waiting_;
  Handle indexing_;
  Handle embedding_;
};

}  // namespace perdure
