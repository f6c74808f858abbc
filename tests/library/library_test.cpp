#include <algorithm>
#include <cerrno>
#include <csignal>
#include <system_error>
#include <thread>

#include <netinet/in.h>
#include <sys/socket.h>
#include <unistd.h>

#include "desk.hpp"

namespace perdure::api {
namespace {

using Texts = std::vector<std::string>;
using Found = std::optional<std::string>;

std::vector<void (*)(int)> signal_handlers() {
  std::vector<void (*)(int)> all;
  for (const int number : {SIGINT, SIGTERM, SIGHUP, SIGPIPE, SIGCHLD}) {
    struct sigaction action{};
    sigaction(number, nullptr, &action);
    all.push_back(action.sa_handler);
  }
  return all;
}

TEST_CASE("a run gives its answer, and running it again repeats nothing") {
  Desk desk({call_to_pay("123456789012345678901234567890"), done_reply});
  std::string text;
  RunOptions options;
  options.variables = {{"company", "Larkspur"}};
  options.on_text = [&](std::string_view more) { text += more; };

  const Session session = desk.run(options);

  CHECK(session.status == Status::done);
  CHECK(session.answer == "Done.");
  CHECK(session.variables == options.variables);
  CHECK(text == "Done.");
  CHECK(desk.run(options).answer == "Done.");
  CHECK(desk.paid == Texts{"123456789012345678901234567890"});
  CHECK(desk.store.list().at(0).task == "Pay.");
  CHECK(desk.store.list({.status = desk.store.list().at(0).status, .search = "pay"}).size() == 1);
  CHECK(desk.store.list({.status = Status::sleeping}).empty());
  CHECK(desk.store.usage(Store::By::user, "nobody").empty());
}

TEST_CASE("a run delivers its webhook before it returns") {
  const int listener = socket(AF_INET, SOCK_STREAM, 0);
  sockaddr_in address{.sin_family = AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
  socklen_t size = sizeof(address);
  REQUIRE(bind(listener, reinterpret_cast<sockaddr*>(&address), size) == 0);
  REQUIRE(getsockname(listener, reinterpret_cast<sockaddr*>(&address), &size) == 0);
  REQUIRE(listen(listener, 1) == 0);
  setenv("HOOK_SECRET", "whsec_YSBrZXkgZm9yIHRoaXMgdGVzdCBvbmx5", 1);
  Desk desk({done_reply}, "[notify]\nsecret_env = 'HOOK_SECRET'\nurl = 'http://127.0.0.1:" +
                              std::to_string(ntohs(address.sin_port)) + "'\n");
  std::string request;
  std::thread receiver([&] {
    const int connection = accept(listener, nullptr, nullptr);
    for (char byte = 0; byte != '}' && read(connection, &byte, 1) == 1;) {
      request += byte;
    }
    const std::string_view reply = "HTTP/1.1 204 No Content\r\n\r\n";
    send(connection, reply.data(), reply.size(), MSG_NOSIGNAL);
    close(connection);
  });

  const Session session = desk.run();

  shutdown(listener, SHUT_RDWR);
  receiver.join();
  close(listener);
  CHECK(holds(request, "webhook-signature: v1,"));
  CHECK(holds(request, R"({"event":"done","session":")" + session.id + "\"}"));
}

TEST_CASE("a function is told the session and its user") {
  Desk desk({call_to_pay("17"), done_reply});
  Call told;
  desk.afterwards = [&](const Call& call) { told = call; };
  RunOptions options;
  options.variables = {{"user", "ann"}};

  const Session session = desk.run(options);

  CHECK(told.user == "ann");
  CHECK(told.session == session.id);
}

TEST_CASE("a function runs on the caller's thread, with no signal taken") {
  Desk desk({call_to_pay("17"), done_reply});
  desk.afterwards = [before = signal_handlers(), caller = std::this_thread::get_id()](const Call&) {
    CHECK(std::this_thread::get_id() == caller);
    CHECK(signal_handlers() == before);
  };

  desk.run();

  CHECK(desk.paid == Texts{"17"});
}

TEST_CASE("a function can look at its session, but not run it") {
  Desk desk({call_to_pay("17"), done_reply});
  // Kept for afterwards, as an exception in the function would only fail its call.
  std::optional<Status> seen;
  std::optional<Error::Kind> refusal;
  desk.afterwards = [&](const Call&) {
    seen = desk.store.show("job").status;
    refusal = refusal_of([&] { desk.run(); });
  };

  CHECK(desk.run().status == Status::done);

  CHECK(seen == Status::running);
  CHECK(refusal == Error::Kind::owned);
}

TEST_CASE("after a crash, the check decides whether the call runs again") {
  const bool happened = GENERATE(true, false);
  Desk desk({call_to_pay("17"), done_reply});
  desk.pay().check = [&](const Call&) { return happened ? Found("Found.") : Found(); };
  desk.crash_after_paying();
  CHECK(desk.store.show("job").status == Status::interrupted);

  CHECK(desk.run().status == Status::done);
  CHECK(desk.paid.size() == (happened ? 1U : 2U));
}

TEST_CASE("without a check, a crash repeats only what is safe to repeat") {
  const Effect effect = GENERATE(Effect::none, Effect::idempotent, Effect::once);
  Desk desk({call_to_pay("17"), done_reply});
  desk.pay().effect = effect;
  desk.crash_after_paying();

  CHECK(desk.run().unknown.size() == (effect == Effect::once ? 1U : 0U));
  CHECK(desk.paid.size() == (effect == Effect::once ? 1U : 2U));
}

TEST_CASE("an unknown outcome holds back calls with its key until it is settled") {
  Desk desk({call_to_pay("17"), call_to_pay("18"), call_to_pay("17"), done_reply});
  desk.pay().key = {"invoice"};
  desk.pay().check = [](const Call&) -> Found { throw std::runtime_error("the bank is shut"); };
  desk.crash_after_paying();

  const Session held = desk.run();
  CHECK(held.status == Status::waiting);
  CHECK(holds(held.unknown.at(0).reason, "the bank is shut"));
  desk.store.settle("job", held.unknown.at(0).call.id, true);

  CHECK(desk.run().status == Status::done);
  CHECK(desk.paid == Texts{"17", "18"});
}

TEST_CASE("a call that may still act is checked again once it has settled") {
  Desk desk({call_to_pay("17"), done_reply});
  desk.afterwards = [](const Call&) { throw OutcomeUnknown("the line broke"); };
  desk.pay().settling = std::chrono::hours(1);
  std::stop_source stop;
  desk.pay().check = [&](const Call&) {
    stop.request_stop();
    return Found();
  };
  CHECK(desk.run({.stop = stop.get_token()}).status == Status::interrupted);

  desk.pay().check = [](const Call&) { return Found("It arrived."); };
  CHECK(desk.run().status == Status::done);
  CHECK(desk.paid == Texts{"17"});
}

TEST_CASE("an exception leaves no doubt to check, and the model goes on") {
  Desk desk({call_to_pay("17"), done_reply});
  desk.afterwards = [](const Call&) { throw std::runtime_error("no funds"); };
  desk.pay().check = [](const Call&) -> Found { throw Crash(); };

  const Session session = desk.run();

  CHECK(session.status == Status::done);
  CHECK(session.unknown.empty());
  CHECK(desk.paid == Texts{"17"});
}

TEST_CASE("an exception leaves a call with a key in doubt, unless it is a ToolError") {
  Desk desk({call_to_pay("17"), call_to_pay("18"), done_reply});
  desk.pay().key = {"invoice"};
  desk.afterwards = [](const Call& call) {
    if (call.arguments.at("invoice") == "17") {
      throw ToolError("no funds");
    }
    throw std::runtime_error("the receipt cannot be read");
  };

  const Session session = desk.run();

  REQUIRE(session.unknown.size() == 1);
  CHECK(session.unknown.at(0).call.arguments.at("invoice") == "18");
}

TEST_CASE("a timeout leaves a call in doubt") {
  Desk desk({call_to_pay("17"), done_reply});
  desk.afterwards = [](const Call&) {
    throw std::system_error(ETIMEDOUT, std::system_category(), "read");
  };

  CHECK(desk.run().unknown.size() == 1);
}

TEST_CASE("a person approves, edits and denies calls") {
  Desk desk({call_to_pay("17"), call_to_pay("18"), done_reply});
  desk.pay().approval = true;
  const Call first = desk.run().waiting.at(0).call;
  CHECK(first.arguments.at("invoice") == "17");
  CHECK(refusal_of([&] { desk.store.approve("job", first.id, R"({"invoice": "x"})"); }) ==
        Error::Kind::bad_input);

  desk.store.approve("job", first.id, R"({"invoice": 71})");
  desk.store.deny("job", desk.store.resume(desk.agent, "job").waiting.at(0).call.id, "No.");

  CHECK(desk.store.resume(desk.agent, "job").status == Status::done);
  CHECK(desk.paid == Texts{"71"});
}

TEST_CASE("a function says which calls need approval") {
  Desk desk({call_to_pay("17"), call_to_pay("18"), done_reply});
  desk.pay().needs_approval = [](const Call& call) { return call.arguments.at("invoice") == "18"; };
  const Call held = desk.run().waiting.at(0).call;
  CHECK(desk.paid == Texts{"17"});

  desk.store.approve("job", held.id);

  CHECK(desk.store.resume(desk.agent, "job").status == Status::done);
  CHECK(desk.paid == Texts{"17", "18"});
}

TEST_CASE("a question is answered, and a message continues a done session") {
  Desk desk(
      {R"({"tool_calls": [{"function": {"name": "ask_user", "arguments": {"question": "?"}}}]})",
       done_reply, R"({"content": "Again."})"},
      "builtin = ['ask_user']");
  const OpenCall asked = desk.run().waiting.at(0);
  CHECK(asked.question);
  desk.store.answer("job", asked.call.id, "Yes.");

  CHECK(desk.run().answer == "Done.");
  CHECK(desk.store.resume(desk.agent, "job", "More.").answer == "Again.");
}

TEST_CASE("an MCP server's question is answered") {
  // It tells its messages apart by one word of each, and gives back their ids.
  const std::string server = R"(
while read -r line; do
  case $line in
    *accept*) result='"content": [{"type": "text", "text": "booked"}]' ;;
    *tools/call*) result='"resultType": "input_required", "requestState": "s", "inputRequests":
      {"q": {"method": "elicitation/create", "params": {"message": "Sure?"}}}' ;;
    *tools/list*) result='"tools": [{"name": "book", "inputSchema": {"type": "object"}}]' ;;
    *) result='"supportedVersions": ["2026-07-28"]' ;;
  esac
  id=${line#*'"id":'}
  echo '{"jsonrpc": "2.0", "id":' "${id%%[!0-9]*}," '"result": {' $result '}}'
done)";
  Desk desk(
      {R"({"tool_calls": [{"function": {"name": "s__book", "arguments": {}}}]})", done_reply});
  std::ofstream(desk.folder / "server") << server;
  desk.agent.toml +=
      "[mcp.s]\ncommand = 'sh'\nargs = ['" + (desk.folder / "server").string() + "']\n";
  const OpenCall asked = desk.run().waiting.at(0);
  CHECK((asked.question && holds(asked.reason, "Sure?")));

  CHECK(refusal_of([&] { desk.store.answer("job", asked.call.id, "perhaps"); }) ==
        Error::Kind::bad_input);
  desk.store.answer("job", asked.call.id, "yes");

  CHECK(desk.run().status == Status::done);
}

TEST_CASE("an answer that is refused is not stored, so sending it again delivers it once") {
  const std::string ask = R"({"function": {"name": "ask_user", "arguments": {"question": "?"}}})";
  const std::string pay = R"({"function": {"name": "pay", "arguments": {"invoice": 17}}})";
  Desk desk(
      {R"({"tool_calls": [)" + ask + "," + pay + "]}", done_reply, R"({"content": "Twice."})"},
      "builtin = ['ask_user']");
  const auto answer = [&](const Agent& agent) { return desk.store.resume(agent, "job", "Yes."); };
  // A call without an effect runs while the question waits, and so holds the session.
  desk.pay().effect = Effect::none;
  desk.pay().approval = true;
  desk.store.approve("job", desk.run().waiting.at(1).call.id);
  std::optional<Error::Kind> while_owned;
  desk.afterwards = [&](const Call&) { while_owned = refusal_of([&] { answer(desk.agent); }); };

  CHECK(desk.run().status == Status::waiting);
  CHECK(while_owned == Error::Kind::owned);
  CHECK(refusal_of([&] { answer({.file = desk.folder / "absent.toml"}); }) ==
        Error::Kind::bad_input);

  CHECK(desk.store.show("job").waiting.size() == 1);
  CHECK(answer(desk.agent).answer == "Done.");
}

TEST_CASE("a run stops for an event, and a signal with a key counts once") {
  const std::string wait =
      R"({"tool_calls": [{"function": {"name": "wait_for_event", "arguments": {"name": "go"}}}]})";
  Desk desk({wait, wait, done_reply}, "builtin = ['wait_for_event']");
  CHECK(desk.run().awaits == std::vector<std::string>{"go"});

  desk.store.signal("job", "go", "1", "first");
  desk.store.signal("job", "go", "1", "first");
  CHECK(desk.run().status == Status::waiting);
  CHECK(refusal_of([&] { desk.store.signal("job", "go", "{"); }) == Error::Kind::bad_input);

  desk.store.signal("job", "go");
  CHECK(desk.run().answer == "Done.");
}

TEST_CASE("an error's advice names this library, and no command") {
  Desk desk({done_reply});
  const auto message_of = [&](const std::string& task) -> std::string {
    try {
      return desk.store.run(desk.agent, "job", task).answer;
    } catch (const Error& error) {
      return error.what();
    }
  };

  CHECK(holds(message_of(" "), "needs a task; pass one to Store::run"));
  CHECK(message_of("Pay.") == "Done.");
  CHECK(holds(message_of("Another."), "Store::resume"));
}

TEST_CASE("a stop keeps the running call's result, and starts no other") {
  Desk desk({call_to_pay("17"), call_to_pay("18"), done_reply});
  std::stop_source stop;
  desk.afterwards = [&](const Call&) { stop.request_stop(); };

  CHECK(desk.run({.stop = stop.get_token()}).status == Status::interrupted);
  CHECK(desk.paid == Texts{"17"});

  CHECK(desk.run().unknown.empty());
  CHECK(desk.paid == Texts{"17", "18"});
}

TEST_CASE("an observer's exception leaves the run, which can be resumed") {
  Desk desk({done_reply});
  RunOptions options;
  options.on_text = [](std::string_view) { throw std::logic_error("mine"); };

  CHECK_THROWS_AS(desk.run(options), std::logic_error);
  CHECK(desk.run().answer == "Done.");
}

TEST_CASE("a session's files go with it") {
  Desk here({done_reply});
  Desk there({done_reply});
  std::filesystem::create_directory(here.folder / "work");
  std::ofstream(here.folder / "work/note") << "hello";
  here.run({.workspace = here.folder / "work"});

  here.store.export_session("job", here.folder / "job.perdure");
  there.store.import_session(here.folder / "job.perdure", "", there.folder / "work");

  std::string note;
  std::ifstream(there.folder / "work/note") >> note;
  CHECK(note == "hello");
}

TEST_CASE("a session moves to another store, and is barred in the first") {
  const Texts replies = {call_to_pay("17"), done_reply};
  Desk here(replies);
  Desk there(replies);
  here.pay().approval = true;
  const std::string call = here.run().waiting.at(0).call.id;

  here.store.export_session("job", here.folder / "job.perdure", Store::Export::move);
  CHECK(there.store.import_session(here.folder / "job.perdure").status == Status::waiting);
  CHECK(there.store.resume(there.agent, "job").status == Status::waiting);
  there.store.approve("job", call);

  CHECK(there.store.resume(there.agent, "job").status == Status::done);
  CHECK(there.paid == Texts{"17"});
  CHECK(refusal_of([&] { here.run(); }) == Error::Kind::owned);
}

TEST_CASE("steps call functions, and a cancellation undoes them") {
  Desk desk({});
  desk.agent.toml = R"(
    [[steps]]
    id = "pay"
    for_each = [1, 2]
    tool = "pay"
    arguments = { invoice = "{{item}}" }
    undo = { tool = "pay", arguments = { invoice = "-{{item}}" } }

    [[steps]]
    id = "confirmed"
    needs = ["pay"]
    wait_for = "confirmed")";
  desk.pay().parameters.clear();

  CHECK(desk.store.run(desk.agent, "job", "").status == Status::waiting);
  CHECK(desk.store.cancel_and_undo(desk.agent, "job").status == Status::cancelled);

  CHECK(desk.paid == Texts{"1", "2", "-2", "-1"});
}

TEST_CASE("a user is erased") {
  Desk desk({done_reply});
  desk.store.run(desk.agent, "hers", "Go.", {.variables = {{"user", "ann"}}});
  desk.store.run(desk.agent, "his", "Go.", {.variables = {{"user", "bob"}}});

  desk.store.erase_user("ann");

  REQUIRE(desk.store.list().size() == 1);
  CHECK(desk.store.list()[0].id == "his");
}

TEST_CASE("a session is cancelled and removed") {
  Desk desk({call_to_pay("17")});
  desk.pay().approval = true;
  desk.run();

  desk.store.cancel("job");
  CHECK(desk.run().status == Status::cancelled);
  desk.store.remove("job");
  CHECK(desk.store.list().empty());
}

TEST_CASE("a registered policy decides how many turns stay") {
  const auto most = std::make_shared<std::size_t>(0);
  const Policy two_turns = [most](const Situation& now) {
    *most = std::max(*most, now.turn_tokens.size());
    return Selection{.verbatim = 2, .at_once = true};
  };
  Texts replies;
  for (int invoice = 1; invoice <= 8; ++invoice) {
    replies.push_back(call_to_pay(std::to_string(invoice)));
  }
  replies.emplace_back(done_reply);
  Desk desk(replies, "context.mode = 'two-turns'");
  CHECK(refusal_of([&] { desk.run(); }) == Error::Kind::bad_input);

  register_policy("two-turns", two_turns);

  CHECK(desk.run().status == Status::done);
  CHECK(*most == 3);  // The two that stayed, and the newest.
  CHECK(refusal_of([&] { register_policy("full", two_turns); }) == Error::Kind::bad_input);
}

TEST_CASE("mistakes are refused before anything is stored") {
  const std::vector<std::function<void(Desk&)>> mistakes = {
      [](Desk& desk) { desk.pay().name = "two words"; },
      [](Desk& desk) { desk.pay().name = "recall"; },
      [](Desk& desk) { desk.pay().parameters = "{"; },
      [](Desk& desk) { desk.pay().key = {"amount"}; },
      [](Desk& desk) { desk.pay().run = nullptr; },
      [](Desk& desk) { desk.agent.file = "also.toml"; },
      [](Desk& desk) { desk.agent.toml.insert(0, "workspace = 'relative'"); },
      [](Desk& desk) {
        desk.agent.toml += "\n[mcp.bank]\ncommand = 'true'\nenv.TOKEN = 'sk-12345678'";
      },
      [](Desk& desk) {
        desk.agent.toml += "\n[mcp.bank]\ncommand = 'true'\nenv.TOKEN = '${HOME}:sk-12345678'";
      },
      [](Desk& desk) { desk.store.run(desk.agent, "job", "\xff"); },
      [](Desk& desk) { desk.store.resume(desk.agent, "absent"); },
      [](Desk& desk) { const Store again(desk.folder / "store/"); }};
  for (const auto& mistake : mistakes) {
    Desk desk({done_reply});
    CHECK(refusal_of([&] {
            mistake(desk);
            desk.run();
          }) == Error::Kind::bad_input);
    CHECK(desk.store.list().empty());
  }
}

}  // namespace
}  // namespace perdure::api
