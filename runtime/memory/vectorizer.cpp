#include "runtime/memory/vectorizer.hpp"

#include <utility>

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
    std::vector<std::string> texts;
    texts.reserve(notes_.size());
    for (const Note& note : notes_) {
      texts.push_back(redact(memory_.secrets, note.text));
    }
    return texts;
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

}  // namespace

bool lacks_vectors(const Memory& memory, const std::string& scope) {
  const NoteNumber embedded = memory.store->embedded(scope, vector_tag(memory.embedder.value()));
  return !memory.store->notes(scope, embedded, 1).empty();
}

Handle vectorize(const Memory& memory, std::string scope, std::size_t most,
                 std::function<void(Refusal)> done, std::function<void(std::size_t)> progress) {
  return std::make_shared<Vectorizer>(memory, std::move(scope), most, std::move(done),
                                      std::move(progress));
}

}  // namespace perdure
