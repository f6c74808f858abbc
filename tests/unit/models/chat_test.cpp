#include "runtime/models/protocols/chat_completions.hpp"
#include "runtime/models/protocols/protocol.hpp"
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
                    fragment(fields, "a", R"({"n":1})"), fragment(fields, "b", "{}"),
                    ending("stop")}) == Texts{"a{}", R"(a{"n":1})", "b{}"});
  }
}

TEST_CASE("equal calls are two if they have two ids, or come whole with neither id nor index") {
  const auto twice = [](const std::string& first, const std::string& second) {
    return calls_of({fragment(first, "a", "{}"), fragment(second, "a", "{}")}).size() == 2;
  };
  CHECK(twice(R"("index": 0, "id": "x")", R"("index": 0, "id": "y")"));
  CHECK(twice(R"("index": 0)", R"("index": 1)"));
  CHECK(twice("", ""));
}

TEST_CASE("a stream that restates a call has made one call") {
  const std::string own = R"("index": 0, "id": "x")";
  const std::string whole = R"({"m":1,"n":17})";
  const Texts again = GENERATE_COPY(values<Texts>({
      {fragment(own, "pay", whole)},
      {fragment(own, "pay", R"({"n": 17, "m": 1})")},
      {fragment(R"("index": 0)", "pay", whole)},
      {fragment(R"("index": 0)", "", whole)},
      {fragment(R"("index": 1, "id": "x")", "pay", whole)},
      {fragment(R"("index": 1, "id": "x")", "pay", "")},
      {fragment(R"("id": "x")", "pay", whole)},
      {fragment("", "pay", whole)},
      {fragment(own, "pay", R"({"m":1,)"), fragment(own, "", R"("n":17})")},
      {R"({"choices": [{"message": {"content": "Paying.", "tool_calls": [{"id": "other",
          "function": {"name": "pay", "arguments": {"m": 1, "n": 17}}}]}}]})"},
  }));
  Texts chunks = {delta(R"("content": "Paying.")"), fragment(own, "pay", R"({"m":1,)"),
                  fragment(R"("index": 0)", "", R"("n":17})")};
  chunks.insert(chunks.end(), again.begin(), again.end());
  CAPTURE(again);
  CHECK(calls_of(chunks) == Texts{"pay" + whole});
  CHECK(reply_of(chunks).text == "Paying.");
}

TEST_CASE("arguments that come as ever longer snapshots are told from nested ones") {
  const auto joined = [](const Texts& parts) {
    Texts chunks;
    for (const std::string& part : parts) {
      chunks.push_back(fragment(R"("index": 0, "id": "x")", "a", part));
    }
    return calls_of(chunks);
  };
  CHECK(joined({R"({"n)", R"({"n":1)", R"({"n":17})"}) == Texts{R"(a{"n":17})"});
  CHECK(joined({R"({"n":)", R"({"n":17})", "}"}) == Texts{R"(a{"n":{"n":17}})"});
}

TEST_CASE("Anthropic's and the Responses stream make one call of one that they restate") {
  const auto read = [](ReplyReader& reader, const Texts& events) {
    for (const std::string& event : events) {
      reader.add(parse_stored_json(event));
    }
    // Each reader passes over the other's ending.
    reader.add(parse_stored_json(R"({"type":"message_delta","delta":{"stop_reason":"tool_use"}})"));
    reader.add(parse_stored_json(R"({"type":"response.completed","response":{}})"));
    const std::vector<ProposedCall> calls = std::get<ModelReplied>(reader.finish("")).calls;
    REQUIRE(calls.size() == 1);
    return calls[0].arguments;
  };
  const std::string use = R"({"type":"tool_use","id":"x","name":"pay","input":{"n":17}})";
  const std::string start = R"({"type":"content_block_start","index":0,"content_block":
                                {"type":"tool_use","id":"x","name":"pay","input":{}}})";
  const std::string input = R"({"type":"content_block_delta","index":0,"delta":
                                {"type":"input_json_delta","partial_json":"{\"n\":17}"}})";
  for (const Texts& events : std::vector<Texts>{
           {start, input, input},
           {start, input, start},
           {start, input, start, input},
           {start, input,
            R"({"type":"content_block_start","index":1,"content_block":)" + use + "}"},
           {start, input, R"({"type":"message","content":[)" + use + "]}"}}) {
    CAPTURE(events);
    CHECK(read(*anthropic_reader(), events) == R"({"n":17})");
  }
  const std::string item =
      R"({"type":"function_call","call_id":"x","name":"pay","arguments":"{\"n\":17}"})";
  const auto done = [&](const std::string& index) {
    return R"({"type":"response.output_item.done","output_index":)" + index + R"(,"item":)" + item +
           "}";
  };
  for (const Texts& events :
       std::vector<Texts>{{done("0"), done("0")},
                          {done("0"), done("1")},
                          {done("0"), R"({"type":"response.completed","response":{"output":[)" +
                                          item + "," + item + "]}}"}}) {
    CAPTURE(events);
    CHECK(read(*responses_reader(), events) == R"({"n":17})");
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
