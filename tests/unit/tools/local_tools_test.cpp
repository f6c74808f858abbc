#include "support/os/lock.hpp"
#include "tool_bench.hpp"
#include "tools/external_tool.hpp"
#include "tools/schema/schema.hpp"

namespace perdure {
namespace {

using Ending = ToolResult::Ending;
using Verdict = Finding::Verdict;

Command shell(const std::string& script) { return {.words = {"sh", "-c", script}}; }

Tool tool_running(const std::string& script, const std::string& check = "") {
  return {.name = "pay",
          .command = shell(script),
          .check = check.empty() ? Command() : shell(check),
          .timeout = 20'000,
          .env = {"TOKEN"}};
}

}  // namespace

TEST_CASE("a command reads its arguments as given, and its result is its exact output") {
  ToolBench bench;
  bench.invocation.arguments = R"({"n":  18446744073709551617})";
  const ToolResult result = bench.run(tool_running(R"(cat; printf 'a\0b\377'; echo noise >&2)"));
  CHECK(result.ending == Ending::succeeded);
  CHECK(result.output == bench.invocation.arguments + std::string("\na\0b\xFF", 5));
}

TEST_CASE("a command sees the basics, its own secrets and nothing else") {
  ToolBench bench;
  setenv("LC_PERDURE_TEST", "kept", 1);
  setenv("UNLISTED_FOR_TEST", "dropped", 1);
  const std::string seen = bench.run({.command = {.words = {"env"}}, .env = {"TOKEN"}}).output;
  CHECK_THAT(seen, says("PATH=") && says("LC_PERDURE_TEST=kept\n"));
  CHECK_THAT(seen, says("PERDURE_CALL_ID=" + bench.invocation.call) && says("PERDURE_SESSION=s1"));
  CHECK_THAT(seen, says("TOKEN=[secret TOKEN]\n"));
  CHECK_THAT(seen, !says("UNLISTED") && !says("MODEL_KEY"));
}

TEST_CASE("a script is found with the agent's files, and runs in the workspace") {
  ToolBench bench;
  bench.put("agent/where.sh", "pwd");
  CHECK(bench.run({.command = {.words = {"sh", "./where.sh"}, .script = 1}}).output ==
        bench.workspace.string() + "\n");
}

TEST_CASE("a failure, a loss and a call that never began are told apart") {
  ToolBench bench;
  const ToolResult failed = bench.run(tool_running("printf out; echo $TOKEN >&2; exit 3"));
  CHECK(failed.ending == Ending::failed);
  CHECK(failed.output == "out\n[standard error]\n[secret TOKEN]\n[exit status 3]\n");

  const ToolResult lost = bench.run(tool_running("printf 'key: hunter2-h'; kill -9 $$"));
  CHECK(lost.ending == Ending::lost);
  CHECK(lost.output == "key: [secret TOKEN]\n[killed by signal 9 (Killed)]\n");

  CHECK(bench.run({.command = {.words = {"no-such-tool"}}}).ending == Ending::unsent);
}

TEST_CASE("output over the limit is cut, and says so") {
  ToolBench bench;
  const ToolResult result = bench.run(tool_running("head -c 33554442 /dev/zero"));
  CHECK(result.ending == Ending::succeeded);
  CHECK(result.output.ends_with("\n[10 more bytes were discarded]\n"));
}

TEST_CASE("shell has no input and one stream of output") {
  ToolBench bench;
  CHECK(bench.builtin("shell", R"({"command": "cat; echo a; echo b >&2; echo c"})").output ==
        "a\nb\nc\n");
}

TEST_CASE("neither a run nor a check begins while an earlier attempt holds the lock") {
  ToolBench bench;
  const Tool tool = tool_running("cat released", "cat released");
  Descriptor lock = try_sharded_lock(bench.site.lock_file, "call:" + bench.invocation.call);
  const Handle release = bench.loop.after(100, [&] {
    bench.put("released", "yes");
    lock = {};
  });
  SECTION("run") { CHECK(bench.run(tool).output == "yes"); }
  SECTION("check") { CHECK(bench.investigate(tool).output == "yes"); }
}

TEST_CASE("a check's exit status is its verdict") {
  ToolBench bench;
  const auto finding = [&](const std::string& check) {
    return bench.investigate(tool_running("true", check));
  };
  const Finding happened = finding("cat; printf $TOKEN");
  CHECK(happened.verdict == Verdict::happened);
  CHECK(happened.output == "{}\n[secret TOKEN]");
  CHECK(finding("exit 10").verdict == Verdict::not_happened);
  CHECK(finding("kill -10 $$").verdict == Verdict::cannot_tell);

  const Finding broken = finding("echo bank down >&2; exit 1");
  CHECK(broken.verdict == Verdict::cannot_tell);
  CHECK_THAT(broken.output, says("bank down"));

  const Finding unchecked = finding("");
  CHECK(unchecked.verdict == Verdict::cannot_tell);
  CHECK(unchecked.output.empty());
}

TEST_CASE("a tool that outlives its supervisor finishes before it is checked") {
  ToolBench bench;
  const Tool tool = tool_running("kill -9 $PPID; sleep 0.2; touch paid", "[ -e paid ] || exit 10");
  CHECK(bench.run(tool).ending == Ending::lost);
  CHECK(bench.investigate(tool).verdict == Verdict::happened);
}

TEST_CASE("a tool that outlives its supervisor and its timeout is killed before it is checked") {
  ToolBench bench;
  const Tool tool = tool_running("echo $$ > pid; kill -9 $PPID; exec sleep 30",
                                 "grep -q sleep /proc/$(cat pid)/cmdline || exit 10");
  CHECK(bench.run(tool).ending == Ending::lost);
  bench.invocation.started_at -= tool.timeout;
  CHECK(bench.investigate(tool).verdict == Verdict::not_happened);
}

TEST_CASE("that a remote call did not happen is believed only after its timeout") {
  ToolBench bench;
  // The payment lands just after the first look.
  const Tool tool{.name = "pay",
                  .kind = ToolKind::http,
                  .check = shell("[ -e paid ] || { touch paid; exit 10; }"),
                  .timeout = 1000};
  SECTION("before it, even by a clock that was a day ahead, the check is asked again") {
    bench.invocation.started_at += 86'400'000;
    CHECK(bench.investigate(tool).verdict == Verdict::happened);
  }
  SECTION("after it, one look is enough") {
    bench.invocation.started_at -= tool.timeout;
    CHECK(bench.investigate(tool).verdict == Verdict::not_happened);
  }
}

TEST_CASE("an HTTP tool's request carries the call id and only the secrets that it lists") {
  const Secrets secrets{{.name = "TOKEN", .value = "${OTHER}"}, {.name = "OTHER", .value = "x"}};
  Tool tool{.headers = {{.name = "Authorization", .value = "Bearer ${TOKEN}"}}, .env = {"TOKEN"}};
  const HttpRequest request = http_request(secrets, tool, {.call = "c1", .arguments = "{ }"});
  CHECK(request.headers ==
        std::vector<Header>{{"Idempotency-Key", "c1"}, {"Authorization", "Bearer ${OTHER}"}});
  CHECK(*request.body == "{ }");
  CHECK(request.send_at_most_once);

  CHECK_THROWS_WITH(http_request({}, tool, {}), says("TOKEN"));
  tool.env.clear();
  CHECK_THROWS_WITH(http_request(secrets, tool, {}), says("TOKEN"));
}

TEST_CASE("an HTTP call is lost whenever the server may have acted without saying so") {
  CHECK(http_result({}, {.status = 201, .body = "paid"}).output == "paid");
  CHECK(http_result({}, {.status = 402, .body = "no"}).output == "no\n[HTTP status 402]\n");
  CHECK(http_result({}, {.status = 307}).ending == Ending::failed);
  CHECK(http_result({}, {.status = 503}).ending == Ending::lost);
  CHECK(http_result({}, {.ending = HttpResponse::Ending::lost, .status = 200}).ending ==
        Ending::lost);
  CHECK(http_result({}, {.ending = HttpResponse::Ending::unsent}).ending == Ending::unsent);
}

TEST_CASE("the builtin tools have sound schemas, and only shell asks for approval") {
  CHECK(builtin_tools().size() == 7);
  for (const Tool& tool : builtin_tools()) {
    CHECK(check_schema(parse_stored_json(tool.parameters)).value_or("").empty());
    CHECK(tool.approval == (tool.name == "shell"));
  }
}

}  // namespace perdure
