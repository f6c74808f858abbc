#include "runtime/models/chat_completions.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Texts = std::vector<std::string>;
using Kind = ModelFailure::Kind;

ModelOutcome outcome_of(const Texts& chunks) {
  ChatReply reply;
  for (const std::string& chunk : chunks) {
    reply.add(parse_wire_json(chunk).value());
  }
  return reply.finish("origin");
}

ModelReplied reply_of(const Texts& chunks) { return std::get<ModelReplied>(outcome_of(chunks)); }

std::string delta(const std::string& fields) {
  return R"({"choices": [{"delta": {)" + fields + "}}]}";
}

std::string ending(const std::string& reason) {
  return R"({"choices": [{"delta": {}, "finish_reason": ")" + reason + "\"}]}";
}

std::string fragment(const std::string& fields, const std::string& name,
                     const std::string& arguments) {
  const Json function = Json::Object{{"name", name}, {"arguments", arguments}};
  return delta(R"("tool_calls": [{)" + fields + (fields.empty() ? "" : ",") + R"("function": )" +
               serialize(function) + "}]");
}

Texts calls_of(const Texts& chunks) {
  Texts calls;
  for (const ProposedCall& call : reply_of(chunks).calls) {
    calls.push_back(call.tool + call.arguments);
  }
  return calls;
}

}  // namespace

TEST_CASE("fragments of calls are joined by their index") {
  CHECK(calls_of({fragment(R"("index": 0, "id": "x")", "a", "{"),
                  fragment(R"("index": 1, "id": "y")", "b", ""), fragment(R"("index": 0)", "", "}"),
                  fragment(R"("index": 1, "id": "y")", "b", "{}")}) == Texts{"a{}", "b{}"});
}

TEST_CASE("calls stay apart without an index, with one index for all, and with empty ids") {
  for (const char* fields : {"", R"("id": "")", R"("index": 0)", R"("index": 0, "id": "x")"}) {
    CAPTURE(fields);
    CHECK(calls_of({fragment(fields, "a", "{"), fragment(fields, "", "}"),
                    fragment(fields, "a", "{}"), fragment(fields, "b", "{}"), ending("stop")}) ==
          Texts{"a{}", "a{}", "b{}"});
  }
}

TEST_CASE("a whole reply may have parts for content, and an object for arguments") {
  const ModelReplied reply = reply_of({R"({"choices": [{"message": {
    "content": [{"type": "thinking", "text": "Hm."}, {"type": "text", "text": "Paying."}],
    "tool_calls": [{"function": {"name": "a", "arguments": {"n": 18446744073709551617}}},
                   {"function": {"name": "a", "arguments": "{\"n\": \"\ud800\"}"}}]}}]})"});
  CHECK(reply.text == "Paying.");
  CHECK(reply.calls.at(0).arguments == R"({"n":18446744073709551617})");
  CHECK(reply.calls.at(1).arguments == R"({"n": "\ud800"})");
}

TEST_CASE("reasoning and signatures are kept apart from the text, for their origin") {
  const ModelReplied reply =
      reply_of({delta(R"("reasoning": "a", "reasoning_content": "", "content": null)"),
                delta(R"("reasoning": "b", "reasoning_details": [1])"), fragment("", "pay", "{}"),
                delta(R"("tool_calls": [{"extra_content": {"google": "s"}}])")});
  CHECK(reply.text.empty());
  CHECK(reply.origin == "origin");
  CHECK(reply.opaque == R"({"reasoning":"ab","reasoning_content":"","reasoning_details":[1]})");
  REQUIRE(reply.calls.size() == 1);
  CHECK(reply.calls[0].opaque == R"({"extra_content":{"google":"s"}})");
}

TEST_CASE("streamed details of reasoning are joined up to each signature") {
  const auto detail = [](const std::string& fields) {
    return delta(R"("reasoning_details": [{"type": "reasoning.text", )" + fields + "}]");
  };
  const ModelReplied reply =
      reply_of({detail(R"("text": "a", "signature": "")"), detail(R"("text": "b")"),
                detail(R"("signature": "s")"), detail(R"("text": "c")")});
  CHECK(reply.opaque ==
        R"({"reasoning_details":[{"type":"reasoning.text","text":"ab","signature":"s"},)"
        R"({"type":"reasoning.text","text":"c"}]})");
}

TEST_CASE("how a reply ended survives a last chunk that has only usage") {
  const ModelReplied reply = reply_of({ending("length"), R"({"choices": [], "usage": {
    "prompt_tokens": 9, "completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 4}}})"});
  CHECK(reply.finish == Finish::cut_off);
  CHECK(reply.usage == Usage{.input = 9, .cached = 4, .output = 2});
  CHECK(reply_of({ending("content_filter")}).finish == Finish::refused);
  CHECK(reply_of({delta(R"("refusal": "No.")"), ending("stop")}).finish == Finish::refused);
}

TEST_CASE("an error under HTTP 200 voids the calls before it") {
  const auto kind_after = [](const std::string& chunk) {
    return std::get<ModelFailure>(outcome_of({fragment("", "pay", "{}"), chunk})).kind;
  };
  CHECK(kind_after(R"({"error": {"code": 502, "message": "Provider down"}})") == Kind::transient);
  CHECK(kind_after(R"({"error": {"code": 402, "message": "No credits"}})") == Kind::exhausted);
  CHECK(kind_after(ending("error")) == Kind::transient);
}

}  // namespace perdure
