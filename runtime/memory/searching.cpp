#include "runtime/memory/searching.hpp"

#include <algorithm>
#include <utility>

#include <fmt/core.h>

#include "runtime/memory/documents.hpp"
#include "runtime/memory/vectorizer.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// A search waits for this many notes of a scope to be embedded, and for all of an agent's
// knowledge.
constexpr std::size_t most_to_embed = 256;
// A search without a floor has the reranker look at this many times the notes that it wants.
constexpr std::size_t rerank_factor = 3;
constexpr std::size_t most_to_rerank = 100;

class Searching {
 public:
  Searching(Memory memory, NoteQuery query, std::vector<std::string> knowledge,
            std::function<void(SearchResult)> done)
      : memory_(std::move(memory)),
        query_(std::move(query)),
        knowledge_(std::move(knowledge)),
        done_(std::move(done)) {
    begin();
  }

 private:
  // Steps run on the loop and ask servers. Jobs run on the pool, use the store, and name the next
  // step. Only one of either is under way at a time.
  using Step = void (Searching::*)();
  using Job = Step (Searching::*)();

  void off_loop(Job job) {
    pending_ = memory_.pool->run_borrowing([this, job] { return (this->*job)(); },
                                           [this](std::future<Step> next) {
                                             Step step = &Searching::finish;
                                             try {
                                               step = next.get();
                                             } catch (const std::exception&) {
                                               result_.failure = std::current_exception();
                                             }
                                             (this->*step)();
                                           });
  }

  void begin() { off_loop(&Searching::read_documents); }

  // `done_` may drop this.
  void finish() { std::exchange(done_, {})(std::move(result_)); }

  Step read_documents() {
    if (knowledge_.empty()) {
      return wants_vectors() ? &Searching::embed_query : rank();
    }
    bool more = false;
    try {
      if (!indexer_) {
        indexer_.emplace(*memory_.store, knowledge_.back(),
                         Intake{knowledge_scope(knowledge_.back()), {}, memory_.secrets});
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
    return &Searching::begin;
  }

  [[nodiscard]] bool wants_vectors() const {
    const auto has_notes = [&](const Shelf& shelf) {
      return memory_.store->postings(shelf.scope, {}).texts > 0;
    };
    return memory_.embedder && !trim(query_.text).empty() &&
           std::ranges::any_of(query_.shelves, has_notes);
  }

  void embed_query() {
    pending_ = embed(memory_, {query_.text}, [this](Served<Vector> served) {
      if (served.failure) {
        do_without_vectors(*served.failure);
      } else {
        meaning_ = {vector_tag(*memory_.embedder), std::move(served.values[0])};
      }
      off_loop(meaning_ ? &Searching::find_missing_vectors : &Searching::rank);
    });
  }

  Step find_missing_vectors() {
    while (embedded_ < query_.shelves.size() &&
           !lacks_vectors(memory_, query_.shelves[embedded_].scope)) {
      ++embedded_;
    }
    return embedded_ == query_.shelves.size() ? rank() : &Searching::embed_notes;
  }

  void embed_notes() {
    const std::string& scope = query_.shelves[embedded_].scope;
    const bool is_knowledge =
        std::ranges::count(memory_.settings.knowledge, scope, knowledge_scope) > 0;
    pending_ = vectorize(memory_, scope, is_knowledge ? SIZE_MAX : most_to_embed,
                         [this](const Refusal& failure) {
                           cause_ = failure;
                           off_loop(&Searching::note_missing_vectors);
                         });
  }

  Step note_missing_vectors() {
    if (const std::string& scope = query_.shelves[embedded_++].scope;
        lacks_vectors(memory_, scope)) {
      result_.warnings.push_back(
          fmt::format("some notes of {} have no vector yet, and were found by keywords alone{}; "
                      "`perdure memory embed` makes them",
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
          fmt::format("{}; `perdure memory embed --rebuild` makes them again", error.what()));
    }
    return rank_notes(*memory_.store, query, memory_.settings, meaning_);
  }

  // With a reranker, its score is the floor.
  Step rank() {
    NoteQuery first = query_;
    if (memory_.reranker && !std::exchange(first.floor, false)) {
      first.count = std::max(first.count, std::min(rerank_factor * first.count, most_to_rerank));
    }
    result_.found = ranked(first);
    return memory_.reranker && !result_.found.empty() ? &Searching::ask_reranker
                                                      : &Searching::finish;
  }

  void ask_reranker() {
    std::vector<std::string> texts;
    texts.reserve(result_.found.size());
    for (const Found& found : result_.found) {
      texts.push_back(found.note.text);
    }
    pending_ = rerank(memory_, query_.text, std::move(texts), [this](const Served<float>& served) {
      result_.usage = served.usage;
      if (served.failure) {
        result_.warnings.push_back("the reranker failed, so the first ranking stands: " +
                                   *served.failure);
        memory_.reranker.reset();
        off_loop(&Searching::rank);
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
  std::size_t embedded_ = 0;  // How many of the shelves have had their turn.
  Refusal cause_;
  SearchResult result_;
  Handle pending_;
};

}  // namespace

std::vector<Shelf> shelves_of(const MemorySettings& settings, const Variables& values) {
  std::vector<Shelf> shelves;
  const auto add = [&](Shelf shelf) {
    if (std::ranges::count(shelves, shelf.scope, &Shelf::scope) == 0) {
      shelves.push_back(std::move(shelf));
    }
  };
  for (const std::string& text : settings.reads) {
    add({expand_scope(text, values), settings.tags});
  }
  for (const std::string& path : settings.knowledge) {
    add({knowledge_scope(path)});
  }
  return shelves;
}

Handle search_notes(const Memory& memory, NoteQuery query, std::vector<std::string> knowledge,
                    std::function<void(SearchResult)> done) {
  query.text = redact(memory.secrets, query.text);
  return std::make_shared<Searching>(memory, std::move(query), std::move(knowledge),
                                     std::move(done));
}

}  // namespace perdure
