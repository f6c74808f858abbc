// Random histories, budgets, modes and providers, in memory.

#include <algorithm>
#include <array>
#include <set>

#include <fmt/format.h>

#include "context_bench.hpp"
#include "dice.hpp"
#include "request_checks.hpp"
#include "runtime/context/policy.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

const std::vector<std::string> modes = {"auto",   "auto",      "full",      "sliding", "summary",
                                        "hybrid", "retrieval", "stateless", "hostile"};

// Pure, as a policy has to be, and otherwise as unhelpful as it can be.
Selection hostile(const Situation& now) {
  Dice dice(now.session.turn + static_cast<int>(now.tally.turns.size() + now.tally.knowledge));
  return {.verbatim = dice.among<std::size_t>({0, 0, 1, 4, SIZE_MAX}),
          .at_once = dice.percent(50),
          .remnant = dice.among<Remnant>({Remnant::nothing, Remnant::ledger, Remnant::summary}),
          .extracted = dice.among<std::size_t>({0, 0, 1, 0x80000000, SIZE_MAX}),
          .summarize = dice.word({"", "it feels like it"}),
          .retrieve = now.session.turn % 3 > 0};
}

// How a model's server counts, and what it tells.
struct Server {
  std::size_t window = 0;
  std::size_t percent = 100;  // Of the estimate.
  bool dear_chinese = false;  // It takes a further token for each byte outside ASCII.
  bool reports_usage = false;
  bool has_tokenizer = false;
};

std::size_t tokens_on(const Server& server, std::string_view text) {
  const auto is_foreign = [](unsigned char byte) { return byte >= 0x80; };
  return (estimate_tokens(text) * server.percent / 100) +
         (server.dear_chinese ? std::ranges::count_if(text, is_foreign) : 0);
}

std::size_t request_tokens_on(const Server& server, const Json& request) {
  constexpr std::size_t framing = 3;
  std::size_t tokens = 0;
  for (const Json& tool : request["tools"].items()) {
    tokens += tokens_on(server, serialize(tool["function"]["parameters"])) +
              tokens_on(server, tool["function"]["description"].text()) + framing;
  }
  for (const Json& message : request["messages"].items()) {
    tokens += tokens_on(server, message["content"].text()) + framing;
    for (const Json& call : message["tool_calls"].items()) {
      tokens += tokens_on(server, call["function"]["arguments"].text()) + framing;
    }
  }
  return tokens;
}

Server random_server(Dice& dice) {
  Server server{.window = dice.among<std::size_t>({2000, 3000, 4000, 8000, 16'000}),
                .percent = dice.among<std::size_t>({100, 100, 100, 60, 200}),
                .reports_usage = dice.percent(70),
                .has_tokenizer = dice.percent(30)};
  server.dear_chinese = server.has_tokenizer && dice.percent(50);
  return server;
}

std::string random_agent(Dice& dice, const Server& server) {
  std::string context = fmt::format("mode = '{}'\n", dice.word(modes));
  context += dice.word({"summarizer = 'extract'\n", "", ""});
  context += dice.word({"summary_every = 1\n", "summary_every = 5\n", "", "", "", ""});
  context += dice.word({"recent_turns = 1\n", "recent_turns = 50\n", "", ""});
  context += dice.word({"max_input_tokens = 2500\n", "ledger_tokens = 0\n", "", "", ""});
  context += dice.word({"summary_tokens = 50\n", "extract_turns = 6\n", "retrieve = 20\n", ""});
  context += dice.word({"[memory]\nread = 'notes'\n", ""});
  return bench_agent(server.window, context,
                     server.has_tokenizer ? "tokenize_url = 'http://model.invalid/count'" : "");
}

class RandomChat {
 public:
  explicit RandomChat(int seed)
      : dice_(seed),
        server_(random_server(dice_)),
        agent_(random_agent(dice_, server_)),
        answer_chance_(dice_.among<std::size_t>({0, 15, 60})),
        task_("The task: " + any_text(dice_.among<std::size_t>({10, 10, server_.window / 10}))),
        input_(task_),
        bench_(agent_, user_message(task_), {Pinned{"Never pay twice."}}) {
    bench_.tool_output = [this] { return any_output(); };
    bench_.count_tokens = [this](const std::string& text) { return tokens_on(server_, text); };
    bench_.summary_room = [this] { return dice_.among<std::size_t>({100, 2000, 24'000}); };
    bench_.write_summary = [this] { return any_summary(); };
    bench_.find_notes = [this] { return any_notes(); };
  }

  const ContextBench& play(int requests) {
    INFO(agent_ << "The server counts " << server_.percent << "%, usage " << server_.reports_usage
                << ", dear Chinese " << server_.dear_chinese);
    for (; requests > 0; --requests) {
      interfere();
      const std::optional<std::string> body = bench_.next_request();
      read_log();
      if (body) {
        serve(*body);
      } else {
        check_stop();
        bench_.record(Resumed());
        bench_.say(any_message());
      }
    }
    return bench_;
  }

 private:
  [[nodiscard]] const Session& session() const { return bench_.session(); }

  // What is said.

  std::string any_text(std::size_t tokens) {
    const std::string line = dice_.word({"订单#已发。", "src/m#.py: x[i] = 1;\n",
                                         "the order AB# is on its way ", "it is # and no more "});
    std::string text;
    for (std::size_t piece = 0; piece <= tokens / 10; ++piece) {
      text += replace_all(line, "#", std::to_string(dice_.below(100'000)));
    }
    return text;
  }

  std::size_t any_size() {
    return dice_.percent(90) ? dice_.among<std::size_t>({0, 20, 100, 400})
                             : server_.window / dice_.among<std::size_t>({1, 2, 3, 5});
  }

  std::string any_output() {
    if (dice_.percent(95)) {
      return any_text(any_size());
    }
    const std::string run(30'000, dice_.among<char>({'\xFF', '\0', 'q'}));
    return dice_.word({"", "\x89PNG"}) + run;
  }

  MessageAdded any_message() {
    const std::string opening = dice_.word(
        {"Go on", "What was the order", "之前的订单是什么", "You must stay calm. Go on", "Thanks"});
    Override override;
    if (dice_.percent(20)) {
      override = {dice_.word({"", "", "quick", "deep", "long"}),
                  dice_.word({"", dice_.word(modes)})};
    }
    return user_message(fmt::format("{} {}? {}", opening, session().seq, any_text(any_size())),
                        {.override = override});
  }

  Summarized any_summary() {
    if (dice_.percent(25)) {
      return {.failure = "the server is down"};
    }
    const auto tokens = dice_.among<std::size_t>({20, 300, 1000});
    return {.topics = {{dice_.word({"A", "B", "C"}), any_text(tokens)}}, .recent = any_text(30)};
  }

  // From a few, so that some are found again while they are in view.
  SearchResult any_notes() {
    SearchResult result;
    for (std::size_t number = dice_.below(4); number < notes_.size();
         number += 1 + dice_.below(4)) {
      std::string& text = notes_.at(number);
      text = text.empty() ? fmt::format("<note {}> {}", number, any_text(any_size())) : text;
      result.found.push_back({"notes", {.text = text, .number = number}});
    }
    return result;
  }

  ProposedCall any_call() {
    const auto call = [](const char* tool, const Json::Object& arguments) {
      return ProposedCall{.tool = tool, .arguments = serialize(arguments)};
    };
    const std::string name = fmt::format("n{}", dice_.below(1000));
    const std::vector<const Step*> ready = ready_steps(session().work.plan);
    if (!ready.empty() && dice_.percent(25)) {
      return call("complete_step", {{"id", ready[0]->id}, {"result", any_text(any_size())}});
    }
    switch (dice_.below(40)) {
      case 0: {
        Json::Array steps;
        for (auto count = dice_.among<std::size_t>({1, 3, 60}); count > 0; --count) {
          steps.emplace_back(
              Json::Object{{"id", fmt::format("{}-{}", name, count)}, {"goal", any_text(20)}});
        }
        return call("plan_steps", {{"steps", steps}});
      }
      case 1:
        return call("set_variables", {{"variables", Json::Object{{name, any_text(any_size())}}}});
      case 2:
        return call("pin", {{"text", "Keep " + name + " in mind."}});
      default:
        return call(dice_.percent(80) ? "look" : "act", {{"id", name}});
    }
  }

  ModelReplied any_reply() {
    ModelReplied reply{.text = dice_.percent(70) ? any_text(any_size() / 4) : ""};
    if (!dice_.percent(answer_chance_)) {
      for (auto calls = dice_.among<std::size_t>({1, 1, 1, 1, 1, 2, 3, 20}); calls > 0; --calls) {
        reply.calls.push_back(any_call());
      }
    }
    return reply;
  }

  void interfere() {
    const std::vector<Message>& shown = session().context.window.messages;
    const Seq latest = shown.back().seq;
    const Seq ref = dice_.percent(50) ? latest : shown[dice_.below(shown.size())].seq;
    if (session().context.summarizing && dice_.percent(40)) {
      bench_.deliver_summary();
    } else if (dice_.percent(3)) {
      bench_.record(Pinned{fmt::format("Rule {}: {}", session().seq, any_text(20))});
    } else if (dice_.percent(2) && !session().work.pins.empty()) {
      bench_.record(Unpinned{dice_.among(session().work.pins).text});
    } else if (dice_.percent(3) && ref != session().conversation.first_user_message &&
               !validate_event(session(), Excluded{ref})) {
      bench_.record(Excluded{ref});
    }
  }

  // What has to hold.

  void require(bool kept, const std::string& promise) const {
    if (!kept) {
      const Account& last = session().context.account;
      FAIL(fmt::format("Broken promise at event {}: {}\nThe last request was {} + {} + {} of {}",
                       session().seq, promise, last.role, last.knowledge, last.history,
                       last.budget));
    }
  }

  void read_log() {
    for (const Entry& entry : std::span(bench_.log()).subspan(read_)) {
      if (const auto* summary = std::get_if<Summarized>(&entry.event)) {
        require(summary->span.first > summarized_, "no span is summarized twice");
        summarized_ = summary->span.last;
      } else if (const auto* excluded = std::get_if<Excluded>(&entry.event)) {
        summarized_ = excluded->ref <= summarized_ || may_be_in_summary_ ? 0 : summarized_;
        input_ = excluded->ref == input_ref_ ? "" : input_;
      } else if (std::holds_alternative<Folded>(entry.event)) {
        last_request_.clear();
      } else if (const auto* added = std::get_if<MessageAdded>(&entry.event);
                 added != nullptr && added->speaker == Speaker::user) {
        input_ = added->text;
        input_ref_ = entry.seq;
      }
    }
    read_ = bench_.log().size();
    may_be_in_summary_ = session().context.summarizing;
  }

  [[nodiscard]] std::size_t limit() const {
    const std::size_t cap = context_settings(session()).max_input_tokens;
    return std::min(server_.window * 3 / 4, cap > 0 ? cap : SIZE_MAX);
  }

  void serve(const std::string& body) {
    const Json request = parse_stored_json(body);
    const Refusal broken = broken_rule(request);
    require(!broken, broken.value_or(""));
    require(carries(request, task_), "a request holds the task");
    require(carries(request, input_), "a request holds the current input");
    for (const Pinned& pin : session().work.pins) {
      require(carries(request, pin.text), "a request holds the pin " + pin.text);
    }
    for (std::size_t number = 0; number < notes_.size(); ++number) {
      const std::string mark = fmt::format("<note {}>", number);
      require(body.find(mark) == body.rfind(mark), "no note is in a request twice");
    }
    require(extends(body, last_request_), "between folds, a request extends the one before");
    last_request_ = body;

    const std::size_t tokens = request_tokens_on(server_, request);
    require(size_of(session().context.account) <= limit(), "a request's count is within the limit");
    require(session().context.account.cached <= size_of(session().context.account),
            "no more is cached than sent");
    if (server_.has_tokenizer || server_.percent == 100) {
      require(tokens <= limit() * 105 / 100, fmt::format("a request of {} tokens fits", tokens));
    }
    if (tokens > server_.window ||
        (session().context.accounting.overflows == 0 && dice_.percent(1))) {
      bench_.answer(ModelFailure{ModelFailure::Kind::overflow, "too large",
                                 dice_.percent(50) ? server_.window : 0});
      return;
    }
    ModelReplied reply = any_reply();
    reply.usage.input = server_.reports_usage ? tokens : 0;
    bench_.answer(std::move(reply));
  }

  // A failure is fair if what has to stay leaves no room for the briefest work context.
  void check_stop() {
    const std::string& reason = session().lifecycle.run_state.reason;
    if (session().lifecycle.run_state.status != Status::failed ||
        session().lifecycle.run_state.cause == StopCause::empty_replies) {
      return;
    }
    std::string needed = session().config.role + task_ + prose(200);
    for (const Tool& tool : session().config.agent.tools) {
      needed += tool.description + tool.parameters + prose(10);
    }
    for (const Pinned& pin : session().work.pins) {
      needed += pin.text;
    }
    needed += input_ == task_ ? "" : input_;
    for (const Message& message : session().context.window.messages) {
      const auto* added = std::get_if<MessageAdded>(&message.body);
      const bool unheard = message.seq > session().conversation.last_reply && added != nullptr;
      needed += unheard && added->speaker == Speaker::runtime ? added->text : "";
    }
    // Until the server has counted a text, the estimate is all that is known of it.
    const std::size_t tokens = std::max(tokens_on(server_, needed), estimate_tokens(needed));
    require(tokens > limit() * 9 / 10, fmt::format("{} tokens would fit, yet {}", tokens, reason));
    require(reason.find("largest") != std::string::npos, "a failure names the part");
  }

  Dice dice_;
  Server server_;
  std::string agent_;
  std::size_t answer_chance_;
  std::string task_;
  std::string input_;
  Seq input_ref_ = 0;
  ContextBench bench_;
  std::string last_request_;  // Since the last fold.
  std::array<std::string, 8> notes_;
  std::size_t read_ = 0;
  Seq summarized_ = 0;
  bool may_be_in_summary_ = false;
};

}  // namespace

TEST_CASE("for any history, budget and mode, a request is valid, fits, and holds what it must") {
  register_policy("hostile", hostile);
  const Seeds seeds = chosen_seeds(30);
  std::set<std::string_view> types;
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    RandomChat conversation(seed);
    for (const Entry& entry : conversation.play(60).log()) {
      types.insert(type_of(entry.event));
    }
  }
  for (const std::string_view type :
       {Summarized::type, Unfolded::type, Retrieved::type, Overflowed::type, Counted::type,
        StepCompleted::type, Consulted::type}) {
    INFO("No seed led to " << type);
    CHECK((types.contains(type) || !seeds.has_usual));
  }
}

}  // namespace perdure
