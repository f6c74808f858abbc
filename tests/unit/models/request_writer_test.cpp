#include "runtime/models/protocols/request_writer.hpp"

#include <algorithm>
#include <functional>

#include "dice.hpp"
#include "runtime/models/protocols/protocol.hpp"
#include "support/hash.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

template <class Body>
void add_message(Session& session, Body body) {
  Message& message = session.context.window.messages.emplace_back(
      Message{.seq = ++session.seq, .turn = session.turn, .body = std::move(body)});
  message.checksum = checksum_of(message);
}

void add_turn(Session& session, Dice& dice) {
  const std::string thought = R"({"pieces":[{"kept":{"type":"thinking"}}],"size":3})";
  ModelReplied reply{.text = "So.",
                     .origin = origin_of(session.config.agent.model.value()),
                     .opaque = dice.word({"", thought})};
  for (std::size_t calls = dice.below(3); calls > 0; --calls) {
    reply.calls.push_back({.id = std::to_string(calls),
                           .tool = "pay",
                           .arguments = "{}",
                           .model_id = dice.word({"a", "b"})});
  }
  ++session.turn;
  add_message(session, reply);
  for (const ProposedCall& call : reply.calls) {
    add_message(session, CallFinished{.call = call.id, .output = "Paid."});
  }
  if (dice.percent(30)) {
    add_message(session, MessageAdded{.text = "And the next."});
  }
}

using Change = std::function<void()>;
const Image image{"image/png", "AAAA"};

void change(MessageAdded& added, Dice& dice) {
  dice.among<Change>({[&] { added.text += "!"; }, [&] { added.images.push_back(image); }})();
}

void change(ModelReplied& reply, Dice& dice) {
  ProposedCall no_call;
  ProposedCall& call = reply.calls.empty() ? no_call : reply.calls.back();
  dice.among<Change>({
      [&] { reply.text += "!"; },
      [&] { reply.opaque.clear(); },
      [&] { reply.origin = "another"; },
      [&] { call.tool += "_again"; },
      [&] { call.arguments = R"({"invoice":17})"; },
      [&] { call.model_id += "c"; },
      [&] { call.opaque = R"({"signature":"s"})"; },
  })();
}

void change(CallFinished& result, Dice& dice) {
  dice.among<Change>({
      [&] { result.output = "[excluded]"; },
      [&] { result.outcome = Outcome::failed; },
      [&] { result.images.push_back(image); },
      [&] { std::ranges::for_each(result.images, [](Image& old) { old.base64 += "AAAA"; }); },
  })();
}

// Changes one thing that an earlier request held, as folds, exclusions and new agents do.
void change_the_past(Session& session, Dice& dice) {
  Window& window = session.context.window;
  Message& message = window.messages[dice.below(window.messages.size())];
  const int turn = message.turn;
  const Change change_message = [&] {
    std::visit([&](auto& body) { change(body, dice); }, message.body);
    message.checksum = checksum_of(message);
  };
  ModelSettings& model = session.config.agent.model.value();
  const auto change_the_rest = dice.among<Change>({
      [&] { window.gathered.knowledge += "!"; },
      [&] { window.gathered.notes += "!"; },
      [&] { insert(window, {.at = window.messages.front().seq, .text = "A note."}); },
      [&] { session.config.role += "!"; },
      [&] { session.config.agent.tools.front().description += "!"; },
      [&] { session.config.agent.sampling = dice.percent(50) ? R"({"temperature":0})" : ""; },
      [&] { model.context_window = 4000 + dice.below(100'000); },
      [&] { model.dialect = dice.among<std::string>({"deepseek", "mistral"}); },
      [&] { std::erase_if(window.messages, [&](const Message& old) { return old.turn > turn; }); },
      [&] {
        std::erase_if(window.messages, [&](const Message& old) { return old.turn == turn + 1; });
      },
  });
  (dice.percent(60) ? change_message : change_the_rest)();
}

}  // namespace

TEST_CASE("a writer that is kept gives the same request as a new one, whatever has changed") {
  const Seeds seeds = chosen_seeds(60);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    Session session{.config = {.role = "You pay invoices."},
                    .conversation = {.first_user_message = 1}};
    add_message(session, MessageAdded{.text = "Pay invoice 17."});
    session.config.agent.tools = {{.name = "pay", .parameters = "{}"}};
    session.config.agent.model =
        ModelSettings{.provider = dice.among<std::string>(
                          {Provider::openai_chat, "openai_responses", Provider::anthropic}),
                      .extra = R"({"thinking":{"type":"enabled","budget_tokens":2000}})"};
    RequestWriter kept;
    WrittenRequest held{body_of(""), digest("")};
    for (int turn = 0; turn < 25; ++turn) {
      const Prompt prompt = build_prompt(session);
      const WrittenRequest request = kept.write(prompt);
      REQUIRE(*request.body == *request_body(prompt));
      REQUIRE(request.hash == digest(*request.body));
      REQUIRE(parse_json(*request.body));
      REQUIRE(held.hash == digest(*held.body));
      if (dice.percent(20)) {
        held = request;
      }
      add_turn(session, dice);
      if (dice.percent(40)) {
        change_the_past(session, dice);
      }
    }
  }
}

}  // namespace perdure
