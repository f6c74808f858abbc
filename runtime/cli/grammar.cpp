
#include <CLI/CLI.hpp>

#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Handler = int (*)(const Options&);

class Grammar {
 public:
  Grammar() {
    app_.set_version_flag("--version", "perdure " PERDURE_VERSION);
    app_.require_subcommand(0, 1)->fallthrough();
    add_common(app_);
    add_running();
    add_reading();
    add_recording();
    add_moving();
    add_memory();
    add_mcp();
    add_upkeep();
    add_serving();
  }

  int run(int argc, char** argv) {
    try {
      app_.parse(argc, argv);
    } catch (const CLI::Success& request) {
      return app_.exit(request);
    } catch (const CLI::ParseError& error) {
      throw usage_error(error.what());
    }
    if (chosen_ == nullptr) {
      print(Stream::err, app_.help());
      return exit_bad_input;
    }
    return chosen_(options_);
  }

 private:
  Error usage_error(const std::string& message) {
    if (!app_.get_subcommands().empty()) {
      return bad_input(message + "; see `perdure " + app_.get_subcommands()[0]->get_name() +
                       " --help`");
    }
    const std::string hint =
        app_.remaining().empty() ? "" : did_you_mean(app_.remaining()[0], names_);
    return bad_input(message + (hint.empty() ? "; see `perdure --help`" : hint));
  }

  void add_common(CLI::App& app) {
    app.add_option("--store", options_.store,
                   "A directory, or postgresql://... (or PERDURE_STORE)");
    app.add_flag("--json", options_.json, "Print JSON");
  }

  CLI::App& subcommand(CLI::App& parent, const std::string& name, const std::string& description,
                       Handler handler) {
    CLI::App& app = *parent.add_subcommand(name, description);
    app.fallthrough(false)->callback([this, handler] { chosen_ = handler; });
    add_common(app);
    return app;
  }

  CLI::App& command(const std::string& name, const std::string& description, Handler handler) {
    names_.push_back(name);
    return subcommand(app_, name, description, handler);
  }

  CLI::App& session_command(const std::string& name, const std::string& description,
                            Handler handler) {
    CLI::App& app = command(name, description, handler);
    app.add_option("ID", options_.session, "The session")->required();
    return app;
  }

  CLI::App& call_command(const std::string& name, const std::string& description, Handler handler) {
    CLI::App& app = session_command(name, description, handler);
    app.add_option("CALL", options_.call, "The call's id, as `show` gives it")->required();
    return app;
  }

  // An option that can be repeated, with one value each time.
  static void add_many(CLI::App& app, const char* name, std::vector<std::string>& values,
                       const char* description) {
    app.add_option(name, values, description)->allow_extra_args(false);
  }

  void add_model(CLI::App& app) {
    ModelOverride& model = options_.settings.model;
    app.add_option("--model", model.name, "The model: PROVIDER/NAME, or its name on the server");
    app.add_option("--base-url", model.base_url, "The model's server")
        ->check([](const std::string& url) { return check_url(url).value_or(""); });
    app.add_option("--api-key-env", model.api_key_env, "The variable that holds its key");
  }

  void add_changes(CLI::App& app) {
    app.add_option("--workspace", options_.settings.workspace, "The directory that tools work in");
    add_many(app, "--var", options_.assignments, "Set a variable: NAME=VALUE");
    add_many(app, "--pin", options_.settings.pins, "Text that every request carries");
    add_model(app);
  }

  void add_input(CLI::App& app) {
    add_changes(app);
    add_labels(app);
  }

  void add_labels(CLI::App& app) {
    add_many(app, "--image", options_.images, "An image to send with the message");
    app.add_option("--mode", options_.message.mode, "The context mode, for this message");
    app.add_option("--preset", options_.message.preset, "A context preset, for this message");
    app.add_option("--type", options_.type, "What kind of message it is")
        ->check(CLI::IsMember({"instruction", "data", "chatter"}));
    app.add_option("--importance", options_.message.importance,
                   "How long the message should stay in view")
        ->check(CLI::Range(0.0, 1.0));
    add_many(app, "--meta", options_.metadata, "Store NAME=VALUE with the message");
  }

  CLI::Option* add_turn(CLI::App& app, const std::string& name, const std::string& description) {
    return app.add_option(name, options_.turn, description)->check(CLI::Range(0, 1'000'000'000));
  }

  void add_running() {
    CLI::App& run = command("run", "Start a session", run_command);
    run.add_option("AGENT", options_.settings.agent, "The agent file")->required();
    run.add_option("TASK", options_.message.message, "What to do; - reads standard input");
    run.add_option("--id", options_.new_id, "The session's id; running it again resumes it");
    run.add_flag("--detach", options_.detach, "Queue it for a worker, and print its id");
    add_input(run);

    CLI::App& resume = session_command("resume", "Carry a session on", resume_command);
    resume.add_option("MESSAGE", options_.message.message, "What to say; - reads standard input");
    resume.add_option("--agent", options_.settings.agent, "Go on with this agent file");
    resume.add_flag("--trust", options_.settings.trust,
                    "Let an imported session run what it names");
    resume.add_flag("--reclaim", options_.reclaim,
                    "Take back a moved session whose bundle was lost");
    add_input(resume);

    CLI::App& chat = command("chat", "Talk with an agent, a line a message", chat_command);
    chat.add_option("AGENT", options_.settings.agent, "The agent file")->required();
    chat.add_option("--id", options_.new_id, "The session to start or continue");
    add_input(chat);

    CLI::App& init = command("init", "Write an agent file to start from", init_command);
    init.add_option("FILE", options_.file, "By default agent.toml");
    add_model(init);

    CLI::App& check =
        command("check", "Check an agent file, and try its models and servers", check_command);
    check.add_option("AGENT", options_.settings.agent, "The agent file")->required();
    check.add_flag("--thorough", options_.thorough,
                   "Also try a streamed reply, tool calls and a fold with each model");
    add_changes(check);
  }

  // An empty value, as from a shell variable that is not set, must not select everything.
  static void add_filter(CLI::App& app, const char* name, std::string& value,
                         const char* description) {
    app.add_option(name, value, description)->check([](const std::string& given) {
      return given.empty() ? "it needs a value" : "";
    });
  }

  void add_reading() {
    CLI::App& list = command("list", "List the sessions", list_command);
    list.add_option("--limit", options_.limit, "At most this many; by default 100, and all as JSON")
        ->check(CLI::Range(1, 1'000'000'000));
    list.add_option("--after", options_.after, "Start after the one with this cursor");
    FilterOptions& filter = options_.filter;
    add_filter(list, "--status", filter.status, "Only those with this status");
    add_filter(list, "--agent", filter.agent, "Only those of the agent with this name");
    add_filter(list, "--user", filter.user, "Only those of this user");
    add_filter(list, "--since", filter.since, "Only those active within this age, such as 12h");
    add_filter(list, "--search", filter.search, "Only those whose task has all these words");
    CLI::App& usage = command("usage", "Add up tokens and cost", usage_command);
    add_filter(usage, "--by", filter.by, "agent (the default), user or day");
    add_filter(usage, "--user", filter.user, "Only what was spent for this user");
    add_filter(usage, "--since", filter.since, "Only what was spent within this age, such as 30d");
    add_turn(session_command("show", "Show a session's state", show_command), "--turn",
             "As it was after this turn");
    CLI::App& diff =
        session_command("diff", "Compare the plan, variables and files of two turns", diff_command);
    diff.add_option("FROM,--from", options_.from_turn, "A turn; 0 is the start")
        ->required()
        ->check(CLI::Range(0, 1'000'000'000));
    add_turn(diff, "TO,--to", "Another turn")->required();
    diff.add_flag("--patch", options_.patch, "Print the changes to the files, as git diff would");
    session_command("log", "Print a session's events", log_command);
    session_command("checkpoints", "List a session's deltas and snapshots", checkpoints_command);
    CLI::App& explain = session_command("explain", "Account for a model request", explain_command);
    add_turn(explain, "--turn", "This turn's request, and not the latest");
    explain.add_flag("--request", options_.request, "Print it exactly as it was sent");
    explain.add_option("--without", options_.without, "Leave out these turns: 3,7-9");
    explain.add_flag("--ask", options_.ask, "Send it again, and run no tool")
        ->excludes("--request");

    CLI::App& tune =
        command("tune", "Compare the context modes on past conversations", tune_command);
    tune.add_option("TRANSCRIPT", options_.paths, "Files of chat messages, or session ids")
        ->required();
    tune.add_option("--agent", options_.settings.agent, "Use this file's [context] and window");
    tune.add_option("--window", options_.window, "The window, in tokens")
        ->check(CLI::Range(256, 1'000'000'000));

    CLI::App& compare = command(
        "compare", "Play past sessions against another role, agent or model", compare_command);
    compare.add_option("ID", options_.sessions, "The sessions")->required();
    compare.add_option("--role", options_.settings.role_file, "A file with another role template");
    compare.add_option("--agent", options_.settings.agent, "Another agent file");
    add_model(compare);
    add_many(compare, "--var", options_.assignments, "A value for the new role: NAME=VALUE");
    compare.add_flag("--calls-only", options_.calls_only, "Let answers be worded in another way");
  }

  void add_recording() {
    call_command("approve", "Let a waiting call run", approve_command)
        .add_option("--arguments", options_.text, "With these arguments instead, as JSON");
    call_command("answer", "Answer the agent's question", answer_command)
        .add_option("TEXT", options_.text, "The answer")
        ->required();
    CLI::App& send =
        session_command("send", "Queue a message, and do not run the session", send_command);
    send.add_option("MESSAGE", options_.message.message, "What to say; - reads standard input")
        ->required();
    send.add_flag("--queue", options_.queue, "Never take it as the answer to a question");
    add_labels(send);
    session_command("withdraw", "Take back a queued message", withdraw_command)
        .add_option("MESSAGE", options_.text, "Its id, as `show` gives it")
        ->required();
    CLI::App& signal = session_command(
        "signal", "Send an event, which is kept until the session waits for it", signal_command);
    signal.add_option("NAME", options_.event, "The event's name")->required();
    signal.add_option("JSON", options_.text, "Its value");
    signal.add_option("--key", options_.key, "Sent again with this key, it counts once");
    call_command("deny", "Refuse a waiting call", deny_command)
        .add_option("--reason", options_.text, "What to tell the model");

    CLI::App& settle = call_command("settle", "Say what became of a call in doubt", settle_command);
    auto* verdict = settle.add_option_group("verdict")->require_option(1);
    auto* happened = verdict->add_flag("--happened", options_.happened, "It took effect");
    verdict->add_flag("--not-happened")->description("It did not");
    settle.add_option("--result", options_.text, "What it would have returned")->needs(happened);

    CLI::App& pin = session_command("pin", "Have every request carry some text", pin_command);
    pin.add_option("TEXT", options_.text, "The text")->required();
    pin.add_option("--replace", options_.old_pin, "The number or text of a pin to remove");
    session_command("unpin", "Remove a pin", unpin_command)
        .add_option("PIN", options_.old_pin, "Its number, as `show` gives it, or its text")
        ->required();
    session_command("exclude", "Keep one item out of all later requests", exclude_command)
        .add_option("REF", options_.text, "Its ref, as `explain` or `log` gives it")
        ->required();

    session_command("cancel", "Stop a session and its calls", cancel_command)
        .add_flag("--undo", options_.undo, "Also undo what its steps have done, latest first");
  }

  void add_moving() {
    CLI::App& out = session_command("export", "Write a session to a file", export_command);
    out.add_option("-o,--output", options_.file,
                   "A file, s3://BUCKET/KEY, or - for standard output")
        ->required();
    out.add_flag("--move", options_.move, "Hand it over: it will not run here again");
    out.add_option("--format", options_.format, "Only a bundle can be resumed as it was")
        ->check(CLI::IsMember({"bundle", "messages", "atif", "replay"}));

    CLI::App& in =
        command("import", "Read a session from a bundle or a chat transcript", import_command);
    in.add_option("FILE", options_.file, "A file, s3://BUCKET/KEY, or - for standard input")
        ->required();
    in.add_option("--id", options_.new_id, "Another id than the one it had");
    in.add_option("--workspace", options_.settings.workspace, "Where its files go");
    in.add_flag("--trust", options_.settings.trust, "Let it run what it names");

    CLI::App& move = session_command("move", "Hand a session to another server", move_command);
    move.add_option("URL", options_.url, "The server, whose token is in PERDURE_TARGET_TOKEN")
        ->required();
    move.add_option("--agent", options_.settings.agent, "The name of the agent that runs it there");
    move.add_option("--id", options_.new_id, "Another id for it there");

    CLI::App& fork = command("fork", "Start a new session from a past turn", fork_command);
    fork.add_option("ID", options_.session, "The session")->required();
    add_turn(fork, "--turn", "After this turn; 0 is the start")->required();
    fork.add_option("--id", options_.new_id, "The new session's id");
    fork.add_option("--role", options_.settings.role_file, "A file with another role template");
    fork.add_option("--agent", options_.settings.agent, "Another agent file");
    add_changes(fork);
  }

  static void add_fleet(CLI::App& app, FleetOptions& fleet, bool needs_agents) {
    app.add_option("AGENT", fleet.agent_files, "The agent files")->required(needs_agents);
    app.add_option("--max-running", fleet.max_running, "Sessions at once; others wait their turn")
        ->capture_default_str()
        ->check(CLI::Range(1, 1'000'000'000));
    app.add_option("--grace", fleet.grace,
                   "Seconds for calls with effects to finish after a signal")
        ->capture_default_str()
        ->check(CLI::Range(0.0, 86400.0));
  }

  void add_serving() {
    ServeOptions& serving = options_.serving;
    CLI::App& serve =
        command("serve", "Serve agents over HTTP, with a web inspector", serve_command);
    serve.add_option("--port", serving.port, "0 takes a free one")
        ->capture_default_str()
        ->check(CLI::Range(0, 65535));
    serve.add_option("--host", serving.address, "The address to listen on")->capture_default_str();
    add_many(serve, "--allow-host", serving.hosts, "A name that clients reach it by");
    add_many(serve, "--allow-origin", serving.origins, "An origin whose pages may call it");
    add_fleet(serve, serving.fleet, false);  // Outside programs need none.
    serve.add_flag("--private", serving.fleet.is_private,
                   "Serve one program, whose sessions share a workspace unless they have a user");
    serve.add_flag("--attached", serving.attached, "End at once when standard input closes");

    add_fleet(
        command("worker", "Run the queued and interrupted sessions of some agents", worker_command),
        options_.working, true);
  }

  void add_mcp() {
    CLI::App& group = command("mcp", "Log in to an agent's MCP servers, and out", nullptr);
    group.require_subcommand(1)->callback([] {});
    LoginOptions& options = options_.login;
    CLI::App& login = subcommand(group, "login", "Log in with OAuth", mcp_login_command);
    CLI::App& logout = subcommand(group, "logout", "Remove and revoke a login", mcp_logout_command);
    for (CLI::App* app : {&login, &logout}) {
      app->add_option("AGENT", options_.settings.agent, "The agent file")->required();
      app->add_option("SERVER", options.server, "The server's name there")->required();
      add_many(*app, "--var", options_.assignments, "Set one of its variables: NAME=VALUE");
    }
    add_many(login, "--scope", options.scopes,
             "Ask for this, in place of what the server asks for");
    CLI::Option* client =
        login.add_option("--client-id", options.client_id,
                         "A client that you registered, or the URL of its metadata");
    login
        .add_option("--client-secret-env", options.client_secret_env,
                    "The variable that holds its secret")
        ->needs(client);
    login.add_option("--redirect-uri", options.redirect_uri,
                     "Such as http://127.0.0.1:8765/callback");
    login.add_flag("--no-browser", options.no_browser, "Only print the URL");
  }

  void add_memory() {
    CLI::App& group = command("memory", "Add, search, list and forget long-term notes", nullptr);
    group.require_subcommand(1)->callback([] {});
    MemoryOptions& memory = options_.memory;
    const auto add_agent = [&](CLI::App& app) {
      app.add_option("--agent", options_.settings.agent, "Use this file's models and [memory]");
      add_many(app, "--var", options_.assignments, "Set one of its variables: NAME=VALUE");
    };

    CLI::App& add = subcommand(group, "add", "Make notes of files and folders", memory_add_command);
    add.add_option("FILE", options_.paths,
                   "Text, or notes in .jsonl; - reads those from standard input")
        ->required();
    add_many(add, "--scope", memory.scopes,
             "Where they go; by default the scope that the agent writes");
    add_many(add, "--tag", memory.tags, "A tag for each note");
    add_agent(add);

    CLI::App& search = subcommand(group, "search", "Rank notes", memory_search_command);
    search.add_option("QUERY", options_.text, "What to find; - reads one query a line")->required();
    add_many(search, "--scope", memory.scopes,
             "Where to look; by default all that the agent reads");
    add_many(search, "--tag", memory.tags, "Only notes with this tag");
    search.add_option("--top", memory.top, "How many; by default 5")->check(CLI::Range(1, 1000));
    search.add_flag("--floor", memory.floor, "Only those that a session would be shown");
    add_agent(search);

    CLI::App& list =
        subcommand(group, "list", "List the scopes, or the notes of one", memory_list_command);
    add_many(list, "--scope", memory.scopes, "The scope");
    add_many(list, "--tag", memory.tags, "Only notes with this tag");
    list.add_option("--limit", options_.limit, "At most this many")
        ->check(CLI::Range(1, 1'000'000'000));
    list.add_option("--after", options_.after, "Start after the one with this cursor");

    CLI::App& forget =
        subcommand(group, "forget", "Remove notes from every index", memory_forget_command);
    forget.add_option("ID", memory.ids, "The notes");
    add_many(forget, "--scope", memory.scopes, "Their scope");
    add_many(forget, "--file", options_.paths, "All that came from this file or folder");
    forget.add_flag("--all", memory.all, "The whole scope");

    CLI::App& embed = subcommand(group, "embed", "Give vectors to the notes that lack them",
                                 memory_embed_command);
    add_many(embed, "--scope", memory.scopes, "The scopes; by default all that the agent reads");
    embed.add_flag("--rebuild", memory.all, "First drop the vectors that they have, of any model");
    add_agent(embed);
  }

  void add_upkeep() {
    session_command("delete", "Remove a session from the store", delete_command);
    command("erase", "Remove all that the store has of a user", erase_command)
        .add_option("--user", options_.user, "The user's name")
        ->required();
    CLI::App& gc = command("gc", "Take what was deleted out of the store's file", gc_command);
    gc.add_option("--older-than", options_.older_than,
                  "Also delete finished sessions this old: 30d");
    gc.add_flag("--dry-run", options_.dry_run, "Only say what would be deleted");
    CLI::App& webhooks =
        command("webhooks", "List the webhooks that are not delivered yet", webhooks_command);
    webhooks.add_option("--limit", options_.limit, "At most this many; by default 100")
        ->check(CLI::Range(1, 1'000'000'000));
    add_filter(webhooks, "--drop", options_.text, "Give up all that wait for this URL");
    command("verify", "Check every record", verify_command)
        .add_option("ID", options_.session, "Only this session");
    command("backup", "Copy the store, even while it is in use", backup_command)
        .add_option("DIR", options_.file, "A new directory")
        ->required();
  }

  CLI::App app_{"Perdure runs tool-calling agents that survive crashes and moves.", "perdure"};
  Options options_;
  std::vector<std::string> names_;
  Handler chosen_ = nullptr;
};

}  // namespace

int run_command_line(int argc, char** argv) { return Grammar().run(argc, argv); }

}  // namespace perdure
