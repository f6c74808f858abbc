#include "runtime/host/notes.hpp"

#include <utility>

#include <fmt/format.h>

#include "runtime/agent/agent_file.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/memory/notes.hpp"
#include "runtime/memory/searching.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Of a scope's notes, after each session. Those of others are left to a search.
constexpr std::size_t most_to_embed = 64;

// Returns whether the session has nothing more to index.
bool index_stretch(Store& store, const Backlog& backlog, ScopesToEmbed& scopes) {
  const std::optional<Log> log = open_log(store, backlog.session);
  const Session session = log ? load_state(*log) : Session();
  const BacklogStep step = log ? next_backlog_step(*log, session, backlog.indexed) : BacklogStep();
  store.notes().work_off(backlog, step.changes, step.indexed, step.finished);
  const Agent& agent = session.config.agent;
  if (!step.changes.empty() && agent.embedding_model && !agent.memory.writes.empty()) {
    scopes.insert_or_assign(written_scope(session), agent);
  }
  return step.finished;
}

}  // namespace

Memory memory_of(Host& host, const Agent& agent) {
  Memory memory{host.storage->store ? &host.storage->store->notes() : nullptr,
                &host.loop,
                &host.http,
                secrets_of(agent),
                agent.memory.top == 0 ? default_memory() : agent.memory,
                agent.embedding_model,
                agent.rerank_model,
                &host.pool};
  if (const ModelSettings* judge = judge_of(agent); agent.memory.judge && judge != nullptr) {
    memory.reranker = *judge;
  }
  // A search counts its own.
  memory.on_billed = [&host, name = agent.name](Money cost) {
    host.meter.add(name, {}, {.cost = cost});
  };
  return memory;
}

ScopesToEmbed index_notes(Store& store, const std::string& prefix, const std::stop_token& stop) {
  ScopesToEmbed scopes;
  // Ids are ASCII, so this comes right before the prefix.
  std::string after = prefix;
  if (!after.empty()) {
    --after.back();
    after += '\x7f';
  }
  for (std::optional<Backlog> next; !stop.stop_requested(); next.reset()) {
    try {
      next = store.notes().backlog(after);
      if (!next || !next->session.starts_with(prefix)) {
        break;
      }
      if (!index_stretch(store, *next, scopes)) {
        continue;
      }
    } catch (const Error& error) {
      log_warning(fmt::format("some notes are not indexed yet: {}", error.what()));
      if (!next) {
        break;
      }
    }
    after = next->session;
  }
  return scopes;
}

void index_now(Host& host) {
  if (host.storage->store) {
    index_notes(*host.storage->store, "");
  }
}

void NoteIndexer::catch_up() {
  if (indexing_) {
    return;
  }
  indexing_ =
      host_->pool.run([store = host_->storage->store.get()](
                          const std::stop_token& stop) { return index_notes(*store, "", stop); },
                      [this](std::future<ScopesToEmbed> scopes) {
                        indexing_.reset();
                        embed(scopes.get());
                      });
}

void NoteIndexer::embed(ScopesToEmbed scopes) {
  waiting_.merge(scopes);
  if (!embedding_) {
    embed_next();
  }
}

void NoteIndexer::embed_next() {
  embedding_.reset();
  if (waiting_.empty()) {
    return;
  }
  const auto next = waiting_.extract(waiting_.begin());
  embedding_ = vectorize(
      memory_of(*host_, next.mapped()), next.key(), most_to_embed, [this](const Refusal& failure) {
        if (failure) {
          log_warning("new notes get their vectors at a later search: " + *failure);
          waiting_.clear();  // A server that is down would hold up each scope in turn.
        }
        embed_next();
      });
}

}  // namespace perdure
