#include "runtime/memory/tool_searching.hpp"

#include <algorithm>
#include <map>
#include <optional>
#include <utility>

#include "runtime/context/tool_offer.hpp"
#include "runtime/memory/chunking.hpp"
#include "runtime/memory/notes.hpp"
#include "runtime/memory/searching.hpp"
#include "runtime/memory/step_runner.hpp"
#include "support/hash.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// What the models read of a tool.
std::string tool_in_words(const Tool& tool) {
  std::string name = tool.server.empty() ? tool.name : tool.server + ' ' + tool.remote_name;
  std::ranges::replace_if(name, [](char c) { return c == '_' || c == '-'; }, ' ');
  return to_utf8(head(name + ": " + tool.description, chunk_text_bytes));
}

std::string tool_note_id(const Tool& tool) { return digest(tool_in_words(tool)).substr(0, 24); }

std::map<std::string, NoteNumber> numbers_by_id(NoteStore& store, const std::string& scope) {
  constexpr std::size_t page = 1000;
  std::map<std::string, NoteNumber> numbers;
  for (std::vector<Note> notes = store.notes(scope, 0, page); !notes.empty();
       notes = store.notes(scope, notes.back().number, page)) {
    for (const Note& note : notes) {
      numbers[note.id] = note.number;
    }
  }
  return numbers;
}

class ToolSearching {
 public:
  ToolSearching(Memory memory, std::shared_ptr<ToolIndex> index, ToolQuery query,
                std::function<void(FoundTools)> done)
      : memory_(std::move(memory)),
        index_(std::move(index)),
        query_(std::move(query)),
        scope_("tools:" + digest(query_.agent).substr(0, 24)),
        done_(std::move(done)) {
    memory_.on_billed = [this](Money cost) { result_.usage = result_.usage + Usage{.cost = cost}; };
    query_.text = redact(memory_.secrets, query_.text);
    off_loop(&ToolSearching::begin);
  }

  void fail(std::exception_ptr failure) {
    result_.failure = std::move(failure);
    finish();
  }

 private:
  using Step = SearchStep<ToolSearching>;

  void off_loop(SearchJob<ToolSearching> job) {
    pending_ = run_off_loop(*memory_.pool, *this, job);
  }

  Step begin() {
    best_ = index_->named_by(query_.text);
    if (!best_.empty() || trim(query_.text).empty()) {
      return &ToolSearching::finish;
    }
    return memory_.embedder ? &ToolSearching::embed_query : rank();
  }

  void embed_query() {
    pending_ = embed(memory_, {query_.text}, [this](Served<Vector> served) {
      if (served.failure) {
        do_without_vectors(*served.failure);
      } else {
        meaning_ = std::move(served.values[0]);
      }
      off_loop(served.failure ? &ToolSearching::rank : &ToolSearching::add_notes);
    });
  }

  Step add_notes() {
    try {
      const std::map<std::string, NoteNumber> known = numbers_by_id(*memory_.store, scope_);
      NoteChange change{scope_, session_origin(query_.session)};
      for (const Tool& tool : index_->tools()) {
        if (std::string id = tool_note_id(tool); !known.contains(id)) {
          change.added.push_back(new_note({.id = std::move(id),
                                           .text = tool_in_words(tool),
                                           .time = wall_clock(),
                                           .origin = change.origin},
                                          {}));
        }
      }
      if (!change.added.empty()) {
        memory_.store->change(change);
      }
    } catch (const Error& error) {
      do_without_vectors(error.what());
      return rank();
    }
    return &ToolSearching::embed_tools;
  }

  void embed_tools() {
    pending_ = vectorize(memory_, scope_, SIZE_MAX, [this](const Refusal& failure) {
      if (failure) {
        do_without_vectors(*failure);
      }
      off_loop(&ToolSearching::rank);
    });
  }

  void do_without_vectors(const std::string& why) {
    meaning_.clear();
    result_.warnings.push_back("tools were found without their vectors: " + why);
  }

  // One for each tool. Another session may have replaced or deleted a note meanwhile.
  [[nodiscard]] std::vector<std::optional<float>> cosines() const {
    const QueryVector probe(meaning_);
    std::map<NoteNumber, float> by_number;
    memory_.store->scan_vectors(
        scope_, vector_tag(memory_.embedder.value()),
        [&](NoteNumber number, std::string_view vector) {
          if (!probe.fits(vector)) {
            throw bad_input("those in " + scope_ + " have another size; forget that scope");
          }
          by_number[number] = probe.cosine(vector);
        });
    std::map<std::string, NoteNumber> numbers = numbers_by_id(*memory_.store, scope_);
    return map_to_vector(index_->tools(), [&](const Tool& tool) {
      const auto found = by_number.find(numbers[tool_note_id(tool)]);
      return found == by_number.end() ? std::nullopt : std::optional(found->second);
    });
  }

  Step rank() {
    std::vector<std::optional<float>> similar;
    try {
      if (!meaning_.empty()) {
        similar = cosines();
      }
    } catch (const Error& error) {
      do_without_vectors(error.what());
    }
    best_ = index_->search(query_.text, tools_per_search, similar);
    return &ToolSearching::finish;
  }

  // `done_` may drop this.
  void finish() {
    best_.resize(std::min(best_.size(), tools_per_search));
    result_.names =
        map_to_vector(best_, [&](std::size_t tool) { return index_->tools()[tool].name; });
    std::exchange(done_, {})(std::move(result_));
  }

  Memory memory_;
  std::shared_ptr<ToolIndex> index_;
  ToolQuery query_;
  std::string scope_;
  std::function<void(FoundTools)> done_;
  Vector meaning_;  // Empty if vectors are not used.
  std::vector<std::size_t> best_;
  FoundTools result_;
  Handle pending_;
};

}  // namespace

Handle search_tools(Memory memory, std::shared_ptr<ToolIndex> index, ToolQuery query,
                    std::function<void(FoundTools)> done) {
  return std::make_shared<ToolSearching>(std::move(memory), std::move(index), std::move(query),
                                         std::move(done));
}

}  // namespace perdure
