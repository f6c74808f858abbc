#include "runtime/models/request_writer.hpp"

#include <deque>

#include "dice.hpp"
#include "runtime/models/protocol.hpp"
#include "support/hash.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

// A prompt, and all that it points into.
struct Conversation {
  Agent agent;
  std::string role = "You pay invoices.";
  std::deque<ModelReplied> replies;
  std::deque<CallFinished> results;
  Image image{"image/png", "AAAA"};
  Prompt prompt{.agent = &agent, .exchanges = {{.input = "Pay invoice 17."}}, .lasting = 4};
};

void add_turn(Conversation& talk, Dice& dice) {
  std::vector<Exchange>& exchanges = talk.prompt.exchanges;
  Exchange& exchange =
      exchanges.back().reply != nullptr ? exchanges.emplace_back() : exchanges.back();
  const std::string thought = R"({"pieces":[{"kept":{"type":"thinking"}}],"size":3})";
  ModelReplied& reply =
      talk.replies.emplace_back(ModelReplied{.text = "So.",
                                             .origin = origin_of(talk.agent.model.value()),
                                             .opaque = dice.word({"", thought})});
  for (std::size_t calls = dice.below(3); calls > 0; --calls) {
    reply.calls.push_back({.tool = "pay", .arguments = "{}", .model_id = dice.word({"a", "b"})});
    exchange.results.push_back(&talk.results.emplace_back(CallFinished{.output = "Paid."}));
  }
  exchange.reply = &reply;
  exchange.turn = static_cast<int>(talk.replies.size());
  if (dice.percent(30)) {
    exchanges.push_back({.input = "And the next."});
  }
}

// Changes one thing that an earlier request held, as folds, exclusions and new agents do.
void change_the_past(Conversation& talk, Dice& dice) {
  std::vector<Exchange>& exchanges = talk.prompt.exchanges;
  Exchange& exchange = exchanges[dice.below(exchanges.size())];
  ModelReplied& reply = talk.replies[dice.below(talk.replies.size())];
  ProposedCall no_call;
  ProposedCall& call = reply.calls.empty() ? no_call : reply.calls.back();
  CallFinished no_result;
  CallFinished& result =
      talk.results.empty() ? no_result : talk.results[dice.below(talk.results.size())];
  ModelSettings& model = talk.agent.model.value();
  dice.among<std::function<void()>>({
      [&] { exchange.input += "!"; },
      [&] { exchange.images.push_back(&talk.image); },
      [&] { exchange.turn += 100; },
      [&] { talk.image.base64 += "AAAA"; },
      [&] { reply.text += "!"; },
      [&] { reply.opaque.clear(); },
      [&] { reply.origin = "another"; },
      [&] { call.tool += "_again"; },
      [&] { call.arguments = R"({"invoice":17})"; },
      [&] { call.model_id += "c"; },
      [&] { call.opaque = R"({"signature":"s"})"; },
      [&] { result.output = "[excluded]"; },
      [&] { result.outcome = Outcome::failed; },
      [&] { result.images.push_back(talk.image); },
      [&] { talk.role += "!"; },
      [&] { talk.agent.tools.front().description += "!"; },
      [&] { talk.prompt.lasting = dice.below(8); },
      [&] { talk.prompt.window = 4000 + dice.below(100'000); },
      [&] { model.dialect = dice.among<Dialect>({Dialect::deepseek, Dialect::mistral}); },
      [&] { exchanges.resize(1 + dice.below(exchanges.size())); },
  })();
}

}  // namespace

TEST_CASE("a writer that is kept gives the same request as a new one, whatever has changed") {
  const Seeds seeds = chosen_seeds(60);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    Conversation talk;
    talk.agent.tools = {{.name = "pay", .parameters = "{}"}};
    talk.agent.model =
        ModelSettings{.provider = dice.among<Provider>(
                          {Provider::openai_chat, Provider::openai_responses, Provider::anthropic}),
                      .extra = R"({"thinking":{"type":"enabled","budget_tokens":2000}})"};
    RequestWriter kept;
    WrittenRequest held{body_of(""), digest("")};
    for (int turn = 0; turn < 25; ++turn) {
      talk.prompt.role = talk.role;
      const WrittenRequest request = kept.write(talk.prompt);
      REQUIRE(*request.body == *request_body(talk.prompt));
      REQUIRE(request.hash == digest(*request.body));
      REQUIRE(parse_json(*request.body));
      REQUIRE(held.hash == digest(*held.body));
      if (dice.percent(20)) {
        held = request;
      }
      add_turn(talk, dice);
      if (dice.percent(40)) {
        change_the_past(talk, dice);
      }
    }
  }
}

}  // namespace perdure
