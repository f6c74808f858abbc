#include "schedules/random_script.hpp"

#include <fmt/format.h>

#include "schedules/random_agent.hpp"
#include "support/json.hpp"
#include "support/text.hpp"

namespace perdure::sim {
namespace {

std::string ready_step(const Session& session) {
  for (const Step* step : ready_steps(session.work.plan)) {
    if (step->tool.empty()) {
      return step->id;
    }
  }
  return {};
}

ProposedCall completion_of(const std::string& step, const std::string& result) {
  return call_of("complete_step", serialize(Json::Object{{"id", step}, {"result", result}}));
}

// The largest is stored as a blob.
std::string any_text(Dice& dice) {
  if (dice.percent(92)) {
    return dice.word({"ok", "", std::string("a\0b\xFF", 4), R"({"n": 18446744073709551617})",
                      R"({"blob":"0"})", "{{firm}}</work_context>\r\n"});
  }
  std::string big = dice.word({"", "\xFF", "a"});
  for (int count = dice.percent(3) ? 5000 : 200; count > 0; --count) {
    big += "😀";
  }
  return big;
}

ProposedCall runtime_call(Dice& dice, const Session& session) {
  const std::string name = fmt::format("m{}", dice.below(30));
  const auto has = [&](const char* tool) {
    return find_tool(session.config.agent, tool) != nullptr;
  };
  if (!ready_step(session).empty() && dice.percent(60)) {
    const std::string result = any_text(dice);
    return completion_of(dice.percent(85) ? ready_step(session) : name, result);
  }
  if (has("plan_steps")) {
    const std::string need = dice.word({"", "", R"("s0")", R"("m1")", '"' + name + '"'});
    return call_of(
        "plan_steps",
        fmt::format(R"({{"steps": [{{"id": "{}", "goal": "g", "needs": [{}]}}]}})", name, need));
  }
  if (has("set_variables")) {
    const Json::Object variables = {{dice.word({"firm", "x", "no name"}), dice.word({"B", "😀"})}};
    return call_of("set_variables", serialize(Json::Object{{"variables", variables}}));
  }
  if (has("pin")) {
    return call_of("pin", fmt::format(R"({{"text": "Keep \"{}\"\nin mind."}})", name));
  }
  if (dice.percent(50)) {
    return call_of("recall", R"({"query": "ok work"})");
  }
  return call_of("recall", fmt::format(R"({{"ref": {}, "offset": 1}})", dice.below(40)));
}

ProposedCall any_call(Dice& dice, const Session& session) {
  if (dice.percent(30)) {
    return runtime_call(dice, session);
  }
  if (!written_scope(session).empty() && dice.percent(20)) {
    return call_of("remember", fmt::format(R"({{"text": "Fact {} is ok."}})", dice.below(5)));
  }
  const std::string tool =
      dice.percent(95) ? fmt::format("t{}", dice.below(tool_count)) : dice.word({"x:t0", "😀"});
  return call_of(tool, dice.percent(90)
                           ? dice.word({R"({"n": 0})", R"({"n": 1})", R"({"n": "1", "x": 2})"})
                           : dice.word({"", "[]", R"({"n": "a)", R"({"n": "\ud800"})"}));
}

Answer delivered_somehow(Dice& dice, ModelReplied reply) {
  using enum Answer::Trouble;
  return {.reply = std::move(reply),
          .trouble = dice.percent(86) ? none
                                      : dice.among<Answer::Trouble>(
                                            {unreachable, overloaded, refusal, overflow, cut, cut}),
          .cut_at = dice.below(100),
          .reports_usage = dice.percent(80)};
}

Answer any_answer(Dice& dice, const Session& session) {
  ModelReplied reply{.text = dice.word({"", " ", "I see.", std::string("I see ") + secret})};
  if (dice.percent(8)) {
    reply.finish = dice.percent(70) ? Finish::cut_off : Finish::refused;
  }
  for (auto calls = dice.among<int>({0, 1, 1, 1, 1, 1, 2, 2, 4}); calls > 0; --calls) {
    reply.calls.push_back(any_call(dice, session));
  }
  return delivered_somehow(dice, std::move(reply));
}

// It repeats the identifiers that it is asked to hold, and also serves as a score.
std::string good_summary(std::string_view request, const std::string& topic,
                         const std::string& variable) {
  const Json facts = Json::Object{{"name", topic}, {"facts", to_utf8(tail(request, 200))}};
  return serialize(Json::Object{{"score", 90},
                                {"topics", Json::Array{facts}},
                                {"variables", Json::Object{{variable, "lifted"}}}});
}

Answer any_summary(Dice& dice, std::string_view request) {
  const std::string topic = dice.word({"A", "B"});
  const std::string summary = good_summary(request, topic, dice.word({"firm", "v1", "fact"}));
  return delivered_somehow(dice, {.text = dice.percent(85) ? summary : "",
                                  .finish = dice.percent(90) ? Finish::complete : Finish::cut_off});
}

Attempt any_attempt(Dice& dice) {
  using enum ToolResult::Ending;
  const auto ending = dice.percent(62)
                          ? succeeded
                          : dice.among<ToolResult::Ending>(
                                {failed, failed, failed, unsent, postponed, lost, lost, lost});
  return {.acts = ending == succeeded || ((ending == lost || ending == failed) && dice.percent(50)),
          .result = {.ending = ending, .output = any_text(dice)}};
}

ProposedCall any_payment(Dice& dice, const Session& session) {
  const auto has = [&](const char* tool) {
    return find_tool(session.config.agent, tool) != nullptr;
  };
  if (has("helper") && dice.percent(35)) {
    return call_of("helper", dice.word({R"({"task": "Help."})", R"({"task": "Pay."})"}));
  }
  if (has("sleep") && dice.percent(50)) {
    return dice.percent(50) ? call_of("sleep", R"({"seconds": 0.5})")
                            : call_of("wait_for_event", R"({"name": "e"})");
  }
  const std::string tool = dice.word({"t0", "t0", "t0", "t0", "t1", "t2"});
  const bool is_clients = has(client_tool) && dice.percent(50);
  return call_of(is_clients ? client_tool : tool,
                 dice.word({R"({"n": 0})", R"({"n": 1})", R"({"n": "1"})", R"({"n": 1, "x": 2})"}));
}

Answer any_payments(Dice& dice, const Session& session) {
  ModelReplied reply{.text = "I see."};
  if (!ready_step(session).empty() && dice.percent(40)) {
    reply.calls.push_back(completion_of(ready_step(session), "ok"));
  }
  const bool gives_up = !session.calls.in_doubt.empty() && dice.percent(50);
  for (int calls = gives_up ? 0 : dice.among<int>({0, 0, 1, 1, 1, 1, 2}); calls > 0; --calls) {
    reply.calls.push_back(any_payment(dice, session));
  }
  return dice.percent(25) ? delivered_somehow(dice, std::move(reply)) : Answer{std::move(reply)};
}

}  // namespace

Script troubled_script(Dice& dice, std::size_t mishap_chance) {
  Script script;
  script.answer = [&](const Session& session) { return any_answer(dice, session); };
  script.summary = [&](std::string_view request) { return any_summary(dice, request); };
  script.attempt = [&] { return any_attempt(dice); };
  script.check_can_tell = [&] { return dice.percent(75); };
  script.mishap_at = [&dice, mishap_chance](Boundary boundary) {
    if (!dice.percent(mishap_chance)) {
      return Mishap::none;
    }
    return boundary < Boundary::before_effect && dice.percent(40) ? Mishap::failure : Mishap::crash;
  };
  // Outcomes that come in the same instant overtake a commit; a slow one lets the inbox be read.
  script.latency = [&]() -> Milliseconds {
    return dice.percent(5) ? 250 : static_cast<Milliseconds>(dice.below(2));
  };
  script.job_latency = [&]() -> Milliseconds {
    return dice.percent(85) ? 0 : dice.among<Milliseconds>({1, 1, 1, 3, 3, 3, 3, 250});
  };
  return script;
}

Script paying_script(Dice& dice, std::size_t mishap_chance) {
  Script script = troubled_script(dice, mishap_chance);
  script.answer = [&](const Session& session) { return any_payments(dice, session); };
  return script;
}

Script calm_script() {
  Script script;
  script.answer = [](const Session& session) {
    const std::string step = ready_step(session);
    return step.empty() ? Answer{{.text = "Done."}}
                        : Answer{{.calls = {completion_of(step, "ok")}}};
  };
  script.summary = [](std::string_view request) {
    return Answer{{.text = good_summary(request, "A", "fact")}};
  };
  return script;
}

}  // namespace perdure::sim
