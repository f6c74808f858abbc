#include "runtime/loop/summarizer.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include <fmt/format.h>

#include "checkpoints/reader.hpp"
#include "runtime/context/summary.hpp"
#include "runtime/context/tally.hpp"
#include "support/log.hpp"
#include "support/tokens.hpp"

namespace perdure {
namespace {

// Larger pieces lose more, and servers limit their output well below a quarter of a large window.
constexpr std::size_t most_source_tokens = 24'000;
constexpr std::size_t most_output_tokens = 4096;
constexpr std::size_t least_source_tokens = 100;

// Thinking counts as output, so such a model gets as much for a summary as for any other reply. The
// named services have models that think unasked.
bool may_think(const ModelSettings& model) {
  return model.provider != Provider::openai_chat || model.dialect != plain_dialect ||
         model.extra.find("think") != std::string::npos ||
         model.extra.find("reasoning") != std::string::npos;
}

// Adds to `source` as many of its span's messages as `room` tokens hold.
SummarySource read_source(const Log& log, const Window& window, SummarySource source,
                          std::size_t room) {
  scan_messages(log, window, spans_outside(window.pruned, source.span),
                [&](Message message) { return add_to_source(source, std::move(message), room); });
  return source;
}

class Summarizing {
 public:
  Summarizing(const Journal& journal, Model& model, Pool& pool, Secrets secrets,
              SummaryBegan wanted, std::function<void(std::vector<Event>)> done)
      : journal_(&journal),
        model_(&model),
        pool_(&pool),
        secrets_(std::move(secrets)),
        wanted_(std::move(wanted)),
        done_(std::move(done)),
        source_(empty_source(session(), wanted_)) {
    if (wanted_.on_prefix) {
      as_begun_ = session();
    }
    pending_ = model.find_window([this](const WindowOutcome& outcome) {
      const auto* told = std::get_if<std::size_t>(&outcome);
      write(told != nullptr ? *told : 0);
    });
  }

 private:
  [[nodiscard]] const Session& session() const { return journal_->session(); }

  void write(std::size_t told_window) {
    const Agent& agent = session().config.agent;
    writer_.model = agent.summary_model.value_or(agent.model.value());
    window_ = agent.summary_model ? window_of(*agent.summary_model, {told_window})
                                  : budget_of(session(), {}).window;
    std::size_t& most = writer_.model->max_output_tokens;
    if (most == 0 ? !may_think(*writer_.model) : !agent.summary_model) {
      most =
          std::max(most, output_limit(*writer_.model, std::min(window_ / 4, most_output_tokens)));
    }
    const std::string instructions = summary_instructions(session());
    // The last part is for the identifiers that the request lists.
    const std::size_t taken = estimate_tokens(instructions + summary_input(session(), {})) + 200;
    const std::size_t reserved = std::max(window_ / 4, writer_.model->max_output_tokens);
    // No usage has been reported for this text, so a tenth is held back.
    const std::size_t room = (window_ - std::min(window_, reserved)) * 9 / 10;
    const std::size_t fits = std::min(room, estimated_notes(session(), room));
    const bool too_small = fits < taken + least_source_tokens;
    // Where no piece would fit, it gives up on as much as it can at once.
    const std::size_t source_room =
        too_small ? most_source_tokens : std::min(fits - taken, most_source_tokens);
    pending_ = pool_->run(
        [store = &journal_->store(), id = journal_->id(), shown = session().context.window,
         source = source_, source_room] {
          return read_source(open_log(*store, id).value(), shown, source, source_room);
        },
        [this, too_small](std::future<SummarySource> read) {
          summarize_source(read, too_small ? "the window is too small" : "");
        });
  }

  void summarize_source(std::future<SummarySource>& read, std::string failure) {
    try {
      source_ = read.get();
    } catch (const std::exception& error) {
      failure = error.what();  // Thrown from this callback, it would leave the session waiting.
    }
    draft_.summary = {.span = source_.span, .last_turn = source_.last_turn};
    if (source_.messages.empty() || !failure.empty()) {
      finish(failure.empty() ? "there was nothing left to summarize" : failure);
      return;
    }
    if (const std::optional<PrefixRequest> request =
            as_begun_ ? request_on_prefix(*as_begun_, source_) : std::nullopt) {
      seen_ = request->seen;
      send(request->prompt, request->tokens, &Summarizing::judge_on_prefix);
    } else {
      ask_apart();
    }
    as_begun_.reset();
  }

  void ask_apart() {
    seen_ = 0;
    ask(summary_instructions(session()), summary_input(session(), source_), &Summarizing::judge);
  }

  void ask(std::string_view instructions, std::string input,
           void (Summarizing::*read)(const ModelReplied&)) {
    const std::size_t tokens = estimate_tokens(instructions) + estimate_tokens(input);
    const Prompt prompt{.agent = &writer_,
                        .role = std::string(instructions),
                        .exchanges = {{std::move(input)}},
                        .window = window_};
    send(prompt, tokens, read);
  }

  void send(const Prompt& prompt, std::size_t tokens,
            void (Summarizing::*read)(const ModelReplied&)) {
    const auto count = [this](const Usage& usage) {
      used_ = used_ + usage;
      return true;
    };
    const auto done = [this, read, count, tokens](ModelOutcome outcome) {
      if (auto* reply = std::get_if<ModelReplied>(&outcome)) {
        // A server that reports nothing must not lift the limit on cost.
        const Usage estimated{.input = tokens, .output = estimate_tokens(reply->text)};
        reply->usage.cost =
            cost_of(reply->usage.input > 0 ? reply->usage : estimated, writer_.model.value());
        count(reply->usage);
        reply->text = redact(secrets_, reply->text);
        (this->*read)(*reply);
      } else {
        finish(std::get<ModelFailure>(outcome).message);
      }
    };
    pending_ = model_->ask({.body = request_body(prompt), .tokens = tokens},
                           {.on_text = [](std::string_view) {}, .done = done, .on_billed = count});
  }

  // A model that has its tools and its task in view may go on with them. It is then asked apart.
  void judge_on_prefix(const ModelReplied& reply) {
    if (ignores_request(session(), reply)) {
      ask_apart();
    } else {
      judge(reply);
    }
  }

  void judge(const ModelReplied& reply) {
    draft_ = read_summary(session(), source_, reply);
    if (draft_.summary.failure.empty() && context_settings(session()).summary_score > 0) {
      ask(scoring_instructions, scoring_input(source_, draft_.summary), &Summarizing::read_score);
    } else {
      finish(draft_.summary.failure);
    }
  }

  void read_score(const ModelReplied& reply) {
    finish(check_score(reply, context_settings(session()).summary_score).value_or(""));
  }

  void finish(std::string failure) {
    if (!failure.empty() && !source_.messages.empty()) {
      log_warning(
          fmt::format("the summary up to turn {} is not used, and extracts take its place: {}",
                      source_.last_turn, failure));
    }
    draft_.summary.failure = std::move(failure);
    draft_.summary.usage = used_;
    draft_.summary.seen = seen_;
    std::exchange(done_, {})(summary_events(session(), std::move(draft_)));
  }

  const Journal* journal_;
  Model* model_;
  Pool* pool_;
  Secrets secrets_;
  SummaryBegan wanted_;
  std::function<void(std::vector<Event>)> done_;
  Agent writer_;  // No tools, and only the model's settings.
  std::size_t window_ = 0;
  SummarySource source_;
  std::optional<Session> as_begun_;  // For its prompt, since the session itself goes on.
  Seq seen_ = 0;
  SummaryDraft draft_;
  Usage used_;  // By all of its requests and their attempts.
  Handle pending_;
};

}  // namespace

Handle summarize(const Journal& journal, Model& model, Pool& pool, const Secrets& secrets,
                 SummaryBegan wanted, std::function<void(std::vector<Event>)> done) {
  return std::make_shared<Summarizing>(journal, model, pool, secrets, std::move(wanted),
                                       std::move(done));
}

}  // namespace perdure
