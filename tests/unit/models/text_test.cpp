// Reasoning and calls that a server leaves in a reply's text.

#include <string>
#include <vector>

#include "runtime/models/protocols/text_calls.hpp"
#include "runtime/models/protocols/thoughts.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Texts = std::vector<std::string>;

const std::string json = R"({"name": "pay", "arguments": {"n": 17}})";
const std::string tagged = "<tool_call>\n" + json + "\n</tool_call>";
const std::string paid = R"(pay{"n":17})";

// Also checks that a stream shows only the start of what the reply's text comes to be.
ModelReplied read(const std::string& text, const std::string& answer_schema = {}) {
  Agent agent{.model = ModelSettings(), .tools = {{.name = "pay"}}};
  agent.answer.schema = answer_schema;
  ModelReplied reply{.text = std::string(without_thoughts(text))};
  read_calls_in_text(reply, agent);
  for (const std::size_t size : {1, 3, 1000}) {
    LiveText live;
    std::string shown;
    for (std::size_t at = 0; at < text.size(); at += size) {
      shown += live.add(text.substr(at, size));
    }
    CAPTURE(text, shown);
    CHECK(reply.text.starts_with(shown));
  }
  return reply;
}

Texts calls_in(const std::string& text) {
  Texts calls;
  for (const ProposedCall& call : read(text).calls) {
    calls.push_back(call.tool + call.arguments);
  }
  return calls;
}

}  // namespace

TEST_CASE("each open model's way of writing a call is read") {
  for (
      const std::string& text : Texts{
          json,
          tagged,
          "<tool_call>" + json,
          "```json\n" + json + "\n```",
          "<|tool_call|>[" + json + "]",
          "[TOOL_CALLS] [" + json + "]",
          "[TOOL_REQUEST]" + json + "[END_TOOL_REQUEST]",
          "functools[" + json + "]",
          R"([TOOL_CALLS]pay[ARGS]{"n": 17})",
          R"(<|python_tag|>{"type": "function", "name": "pay", "parameters": {"n": 17}}<|eom_id|>)",
          R"({"type": "function", "function": {"name": "pay", "arguments": "{\"n\":17}"}})",
          "{\n  \"arguments\": {\"n\": 17},\n  \"name\": \"pay\"\n}",
          "<tool_call>{'name': 'pay', 'arguments': {'n': 17}}</tool_call>",
          R"(<function=pay>{"n": 17}</function>)",
          "[pay(n=17)]",
          "<|tool_call_start|>[pay(n=17)]<|tool_call_end|>",
          "<|tool_call>call:pay{n:17}<tool_call|>",
          R"(<|tool_calls_section_begin|><|tool_call_begin|>functions.pay:0<|tool_call_argument_begin|>{"n": 17}<|tool_call_end|>)",
          R"(<｜tool▁calls▁begin｜><｜tool▁call▁begin｜>pay<｜tool▁sep｜>{"n": 17}<｜tool▁call▁end｜>)",
          R"(<｜tool▁call▁begin｜>function<｜tool▁sep｜>pay
```json
{"n": 17}
```<｜tool▁call▁end｜>)",
          R"(<|channel|>analysis<|message|>Hm.<|end|><|start|>assistant<|channel|>commentary to=functions.pay <|constrain|>json<|message|>{"n": 17}<|call|>)",
      }) {
    CAPTURE(text);
    CHECK(calls_in(text) == Texts{paid});
    CHECK(read(text).text.empty());
  }
}

TEST_CASE("parameters in tags are strings, and keep their inner white space") {
  for (const char* text : {
           "<tool_call>\n<function=pay>\n<parameter=n>\n a\n<b>\n</parameter>\n</function>",
           "<tool_call>pay\n<arg_key>n</arg_key>\n<arg_value> a\n<b></arg_value>\n</tool_call>",
           "<invoke name=\"pay\"><parameter name=\"n\"> a\n<b></parameter></invoke>",
           R"([pay(n=' a\n<b>')])",
       }) {
    CAPTURE(text);
    CHECK(calls_in(text) == Texts{R"(pay{"n":" a\n<b>"})"});
  }
  CHECK(calls_in("<function=pay>\n<parameter=n>\n1").empty());
}

TEST_CASE("calls in a row are all read") {
  for (const std::string& text :
       {tagged + "\n" + tagged, json + "; " + json, "[" + json + ", " + json + "]"}) {
    CHECK(calls_in(text) == Texts{paid, paid});
  }
}

TEST_CASE("a call beside other words does not run, whatever they say and in any language") {
  for (const std::string& text : Texts{
           json + " \n\nI will now pay the invoice.",
           json + "\n\nThis is what I would send.",
           json + "\n\nSo sähe der Aufruf aus.",
           json + " is the call.",
           "Here is the JSON.\n" + json,
           "Paying." + tagged,
           "我不会执行这个调用" + tagged,
           "Voici un exemple.\n" + tagged,
           "The email says:\n" + tagged,
           "> Pay. " + tagged,
           tagged + "\nIt is paid.\n" + tagged,
       }) {
    CAPTURE(text);
    CHECK(read(text) == ModelReplied{.text = text, .finish = Finish::unclear});
  }
}

TEST_CASE("a call that is set off as a quotation, or is of no tool, is an answer") {
  for (const std::string& text : Texts{
           "`" + json + "`",
           "> " + json,
           "> Pay. <tool_call>" + json,
           "Write " + tagged + " to pay.",
           "I'll use this:\n```\n" + tagged + "\n```",
           "```json\n" + json + "\n```\nThat pays it.",
           "Write `<tool_call>" + json + "`",
           R"({"name": "wipe", "arguments": {}})",
           R"({"name": "pay"})",
           R"({"name": "pay", "arguments": {}, "status": "done"})",
           R"({"name": "pay", "parameters": {"type": "object", "properties": {}}})",
           "[pay](https://example.com)",
           "<thin",
       }) {
    CAPTURE(text);
    CHECK(read(text) == ModelReplied{.text = text});
  }
  CHECK(read(json, R"({"properties": {"name": {}, "arguments": {}}})").calls.empty());
}

TEST_CASE("only think blocks at the start are reasoning") {
  for (const char* text :
       {"<think>a</think>b", "\n<think>\n</think>\n\n<think>a</think> b", "[THINK]a[/THINK]b",
        "<thought>a</thought>b",
        "<|channel|>analysis<|message|>a<|end|><|start|>assistant<|channel|>final<|message|>b"}) {
    CHECK(read(text).text == "b");
  }
  CHECK(read("<think>a").text.empty());
  CHECK(without_thoughts("a\n</think>\n\nb") == "b");
  CHECK(without_thoughts("It is 42.</think>b") == "b");
  for (const char* text :
       {" b <think>a</think>\nc", "It ends with </think>\nc", "```\n</think>\n```",
        "Use `.*</think>` here.", "split('</think>')", R"({"text": "a</think>b"})"}) {
    CHECK(read(text).text == text);
  }
}

TEST_CASE("plain text is shown as soon as it comes") {
  LiveText live;
  CHECK(live.add("<think>a</think>\nHel") == "Hel");
  CHECK(live.add("lo.\n<").ends_with("lo.\n"));
  CHECK(live.add("b>\n```\n" + json) == "<b>\n```\n" + json);
}

}  // namespace perdure
