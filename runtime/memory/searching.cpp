#include "runtime/memory/searching.hpp"

#include <algorithm>
#include <utility>

#include <fmt/format.h>

#include "runtime/memory/documents.hpp"
#include "runtime/memory/step_runner.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t batch_size = 32;

class Vectorizer {
 public:
  Vectorizer(Memory memory, std::string scope, std::size_t most, std::function<void(Refusal)> done,
             std::function<void(std::size_t)> progress)
      : memory_(std::move(memory)),
        scope_(std::move(scope)),
        tag_(vector_tag(memory_.embedder.value())),
        most_(most),
        done_(std::move(done)),
        progress_(std::move(progress)) {
    go_on({});
  }

 private:
  // The store is written and read on the pool.
  void go_on(std::vector<Vector> vectors) {
    const bool has_news = !vectors.empty();
    const auto job = [this, vectors = std::move(vectors)] {
      keep(vectors);
      return embedded_ < most_ ? next_texts() : std::vector<std::string>();
    };
    pending_ = memory_.pool->run_borrowing(
        job, [this, has_news](std::future<std::vector<std::string>> next) {
          std::vector<std::string> texts;
          try {
            texts = next.get();
          } catch (const std::exception& error) {
            std::exchange(done_, {})(error.what());
            return;
          }
          if (has_news && progress_) {
            progress_(embedded_);
          }
          ask(std::move(texts));
        });
  }

  void ask(std::vector<std::string> texts) {
    if (texts.empty()) {
      std::exchange(done_, {})({});
      return;
    }
    pending_ = embed(memory_, std::move(texts), [this](Served<Vector> served) {
      if (served.failure) {
        std::exchange(done_, {})(served.failure);
      } else {
        go_on(std::move(served.values));
      }
    });
  }

  void keep(const std::vector<Vector>& vectors) {
    if (vectors.empty()) {
      return;
    }
    std::vector<Embedded> batch;
    batch.reserve(vectors.size());
    for (const Vector& vector : vectors) {
      batch.push_back({std::move(notes_[batch.size()]), quantize(vector)});
    }
    memory_.store->add_vectors(scope_, tag_, after_, batch);
    embedded_ += batch.size();
  }

  // Another process may have gone further meanwhile.
  std::vector<std::string> next_texts() {
    after_ = memory_.store->embedded(scope_, tag_);
    notes_ = memory_.store->notes(scope_, after_, batch_size);
    return map_to_vector(notes_,
                         [&](const Note& note) { return redact(memory_.secrets, note.text); });
  }

  Memory memory_;
  std::string scope_;
  std::string tag_;
  std::size_t most_;
  std::function<void(Refusal)> done_;
  std::function<void(std::size_t)> progress_;
  std::size_t embedded_ = 0;
  NoteNumber after_ = 0;
  std::vector<Note> notes_;
  Handle pending_;
};

// Whether the scope has notes without a vector of the agent's model.
bool lacks_vectors(const Memory& memory, const std::string& scope) {
  const NoteNumber embedded = memory.store->embedded(scope, vector_tag(memory.embedder.value()));
  return !memory.store->notes(scope, embedded, 1).empty();
}

// A search waits for this many notes of a scope to be embedded, and for all of an agent's
// knowledge.
constexpr std::size_t most_to_embed = 256;
// A search that is dropped waits for the commit that is under way.
constexpr std::size_t knowledge_bytes_a_commit = std::size_t{128} << 10U;
// A search without a floor has the reranker look at this many times the notes that it wants.
constexpr std::size_t rerank_factor = 3;
constexpr std::size_t most_to_rerank = 100;

class NoteSearch {
 public:
  NoteSearch(Memory memory, NoteQuery query, std::vector<std::string> knowledge,
             std::function<void(SearchResult)> done)
      : memory_(std::move(memory)),
        query_(std::move(query)),
        knowledge_(std::move(knowledge)),
        done_(std::move(done)) {
    memory_.on_billed = [this](Money cost) { result_.usage = result_.usage + Usage{.cost = cost}; };
    begin();
  }

  void fail(std::exception_ptr failure) {
    result_.failure = std::move(failure);
    finish();
  }

 private:
  using Step = SearchStep<NoteSearch>;

  void off_loop(SearchJob<NoteSearch> job) { pending_ = run_off_loop(*memory_.pool, *this, job); }

  void begin() { off_loop(&NoteSearch::read_documents); }

  // `done_` may drop this.
  void finish() { std::exchange(done_, {})(std::move(result_)); }

  Step read_documents() {
    if (knowledge_.empty()) {
      return wants_vectors() ? &NoteSearch::embed_query : rank();
    }
    bool more = false;
    try {
      if (!indexer_) {
        indexer_.emplace(*memory_.store, knowledge_.back(),
                         Intake{knowledge_scope(knowledge_.back()), {}, memory_.secrets},
                         knowledge_bytes_a_commit);
      }
      more = indexer_->step();
    } catch (const Error& error) {
      result_.warnings.push_back(
          fmt::format("some knowledge is missing or out of date: {}", error.what()));
    }
    if (!more) {
      indexer_.reset();
      knowledge_.pop_back();
    }
    return &NoteSearch::begin;
  }

  [[nodiscard]] bool wants_vectors() const {
    const auto has_notes = [&](const SearchTarget& target) {
      return memory_.store->postings(target.scope, {}).texts > 0;
    };
    return memory_.embedder && !trim(query_.text).empty() &&
           std::ranges::any_of(query_.targets, has_notes);
  }

  void embed_query() {
    pending_ = embed(memory_, {query_.text}, [this](Served<Vector> served) {
      if (served.failure) {
        do_without_vectors(*served.failure);
      } else {
        meaning_ = {vector_tag(*memory_.embedder), std::move(served.values[0])};
      }
      off_loop(meaning_ ? &NoteSearch::find_missing_vectors : &NoteSearch::rank);
    });
  }

  Step find_missing_vectors() {
    while (embedded_ < query_.targets.size() &&
           !lacks_vectors(memory_, query_.targets[embedded_].scope)) {
      ++embedded_;
    }
    return embedded_ == query_.targets.size() ? rank() : &NoteSearch::embed_notes;
  }

  void embed_notes() {
    const std::string& scope = query_.targets[embedded_].scope;
    const bool is_knowledge =
        std::ranges::count(memory_.settings.knowledge, scope, knowledge_scope) > 0;
    pending_ = vectorize(memory_, scope, is_knowledge ? SIZE_MAX : most_to_embed,
                         [this](const Refusal& failure) {
                           cause_ = failure;
                           off_loop(&NoteSearch::note_missing_vectors);
                         });
  }

  Step note_missing_vectors() {
    if (const std::string& scope = query_.targets[embedded_++].scope;
        lacks_vectors(memory_, scope)) {
      result_.warnings.push_back(
          fmt::format("some notes of {} have no vector yet, and were found by keywords alone{}; "
                      "embedding the scope makes them",
                      scope, cause_ ? " (" + *cause_ + ")" : ""));
    }
    return find_missing_vectors();
  }

  void do_without_vectors(const std::string& why) {
    meaning_.reset();
    result_.warnings.push_back(
        "the embedding model failed, so notes were found by keywords alone: " + why);
  }

  std::vector<Found> ranked(const NoteQuery& query) {
    try {
      return rank_notes(*memory_.store, query, memory_.settings, meaning_);
    } catch (const Error& error) {
      if (!meaning_) {
        throw;
      }
      do_without_vectors(
          fmt::format("{}; rebuild the scope's vectors to use them again", error.what()));
    }
    return rank_notes(*memory_.store, query, memory_.settings, meaning_);
  }

  // With a reranker, its score is the floor.
  Step rank() {
    NoteQuery first = query_;
    first.floor = query_.floor && !memory_.reranker;
    if (memory_.reranker && !query_.floor) {
      first.count = std::max(first.count, std::min(rerank_factor * first.count, most_to_rerank));
    }
    result_.found = ranked(first);
    return memory_.reranker && !result_.found.empty() ? &NoteSearch::ask_reranker
                                                      : &NoteSearch::finish;
  }

  void ask_reranker() {
    std::vector<std::string> texts =
        map_to_vector(result_.found, [](const Found& found) { return found.note.text; });
    pending_ = rerank(memory_, query_.text, std::move(texts), [this](const Served<float>& served) {
      result_.usage = result_.usage + served.usage;
      if (served.failure) {
        result_.warnings.push_back("the reranker failed, so the first ranking stands: " +
                                   *served.failure);
        memory_.reranker.reset();
        off_loop(&NoteSearch::rank);
      } else {
        result_.found =
            rerank_notes(std::move(result_.found), served.values, query_, memory_.settings);
        finish();
      }
    });
  }

  Memory memory_;
  NoteQuery query_;
  std::vector<std::string> knowledge_;  // Still to be read.
  std::function<void(SearchResult)> done_;
  std::optional<DocumentIndexer> indexer_;
  std::optional<Meaning> meaning_;
  std::size_t embedded_ = 0;  // How many of the targets have had their turn.
  Refusal cause_;
  SearchResult result_;
  Handle pending_;
};

}  // namespace

Handle vectorize(const Memory& memory, std::string scope, std::size_t most,
                 std::function<void(Refusal)> done, std::function<void(std::size_t)> progress) {
  return std::make_shared<Vectorizer>(memory, std::move(scope), most, std::move(done),
                                      std::move(progress));
}

std::vector<SearchTarget> search_targets(const MemorySettings& settings, const Variables& values) {
  std::vector<SearchTarget> targets;
  const auto add = [&](SearchTarget target) {
    if (std::ranges::count(targets, target.scope, &SearchTarget::scope) == 0) {
      targets.push_back(std::move(target));
    }
  };
  for (const std::string& scope : scopes_to_read(settings, values)) {
    add({scope, settings.tags});
  }
  for (const std::string& path : settings.knowledge) {
    add({knowledge_scope(path)});
  }
  return targets;
}

Handle search_notes(const Memory& memory, NoteQuery query, std::vector<std::string> knowledge,
                    std::function<void(SearchResult)> done) {
  query.text = redact(memory.secrets, query.text);
  return std::make_shared<NoteSearch>(memory, std::move(query), std::move(knowledge),
                                      std::move(done));
}

}  // namespace perdure
