#include "runtime/host/notes.hpp"

#include <utility>

#include <fmt/core.h>

#include "runtime/agent/agent_file.hpp"
#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/sections.hpp"
#include "runtime/memory/session_notes.hpp"
#include "runtime/memory/vectorizer.hpp"
#include "support/log.hpp"

namespace perdure {
namespace {

// Of a scope's notes, after each session. Those of others are left to a search.
constexpr std::size_t most_to_embed = 64;

class Indexing {
 public:
  Indexing(Host& host, bool embeds, std::function<void()> done)
      : host_(&host), embeds_(embeds), done_(std::move(done)) {
    soon();
  }

 private:
  void soon() {
    pending_ = host_->loop.after(0, [this] {
      if (!step()) {
        std::exchange(done_, {})();
      }
    });
  }

  bool step() {
    std::optional<Backlog> next;
    try {
      next = host_->storage->store ? host_->storage->store->notes().backlog(after_) : std::nullopt;
      if (next) {
        work_on(*next);
      }
    } catch (const Error& error) {
      log_warning(fmt::format("some notes are not indexed yet: {}", error.what()));
      if (next) {
        after_ = next->session;
        soon();
      }
    }
    return next.has_value();
  }

  void work_on(const Backlog& backlog) {
    Store& store = *host_->storage->store;
    const std::optional<Log> log = open_log(store, backlog.session);
    const Session session = log ? load_state(*log) : Session();
    const BacklogStep step =
        log ? next_backlog_step(*log, session, backlog.indexed) : BacklogStep();
    store.notes().work_off(backlog, step.changes, step.indexed, step.finished);
    after_ = step.finished ? backlog.session : after_;
    if (!embeds_ || step.changes.empty() || !session.config.agent.embedding_model ||
        session.config.agent.memory.writes.empty()) {
      soon();
      return;
    }
    // A server that is down would hold up each session in turn.
    pending_ =
        vectorize(memory_of(*host_, session.config.agent), written_scope(session), most_to_embed,
                  [this](const Refusal& failure) {
                    if (failure) {
                      log_warning("new notes get their vectors at a later search: " + *failure);
                      embeds_ = false;
                    }
                    soon();
                  });
  }

  Host* host_;
  bool embeds_;
  std::function<void()> done_;
  std::string after_;
  Handle pending_;
};

}  // namespace

Memory memory_of(Host& host, const Agent& agent) {
  Memory memory{host.storage->store ? &host.storage->store->notes() : nullptr,
                &host.loop,
                &host.http,
                secrets_of(agent),
                agent.memory.top == 0 ? default_memory() : agent.memory,
                agent.embedding_model,
                agent.rerank_model};
  if (const ModelSettings* judge = judge_of(agent); agent.memory.judge && judge != nullptr) {
    memory.reranker = *judge;
  }
  return memory;
}

Handle index_in_background(Host& host, std::function<void()> done) {
  return std::make_shared<Indexing>(host, true, std::move(done));
}

void index_now(Host& host) {
  bool finished = false;
  const Handle indexing = std::make_shared<Indexing>(host, false, [&] { finished = true; });
  host.loop.run_until([&] { return finished; });
}

}  // namespace perdure
