// `mcp login` and `mcp logout`. A login is the machine's and needs a person's browser, so no other
// front end has them.

#include <algorithm>
#include <array>
#include <optional>
#include <vector>

#include <fcntl.h>
#include <fmt/format.h>
#include <poll.h>
#include <unistd.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/cli/commands.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/server/http/server.hpp"
#include "runtime/sessions/input.hpp"
#include "support/os/kernel.hpp"
#include "support/ranges.hpp"
#include "support/text.hpp"
#include "tools/mcp/oauth.hpp"
#include "tools/mcp/transport.hpp"

namespace perdure {
namespace {

constexpr Milliseconds patience = 600'000;
constexpr Milliseconds input_interval = 50;
constexpr Milliseconds farewell = 100;  // For the browser's page to leave.

std::string environment(const std::string& name) {
  return secret_value(read_secrets({name}), name);
}

McpServer named_server(const Options& options) {
  const OpenStore none;
  const Input input = input_of({none}, "", settings_of(options));
  const Agent agent = read_definition(input, input.variables).agent;
  const McpServer* server = find_server(agent, options.login.server);
  if (server == nullptr) {
    const std::vector<std::string> names = map_to_vector(agent.servers, &McpServer::name);
    throw bad_input(fmt::format("the agent has no MCP server named '{}'; it has {}",
                                options.login.server, names.empty() ? "none" : join(names, ", ")));
  }
  if (server->url.empty()) {
    throw bad_input(
        server->name +
        " is a program, and takes its keys under `env`; a login is for a server with a `url`");
  }
  return filled_in({.tools = std::make_shared<ToolSite>(ToolSite{.secrets = secrets_of(agent)}),
                    .server = *server});
}

// 0 for any.
int port_of(const std::string& redirect_uri) {
  constexpr int last_port = 65535;
  for (const std::string_view start : {"http://127.0.0.1:", "http://localhost:"}) {
    const std::string rest = redirect_uri.substr(std::min(start.size(), redirect_uri.size()));
    const std::int64_t port =
        parse_json(rest.substr(0, rest.find('/'))).value_or(Json()).integer().value_or(0);
    if (redirect_uri.starts_with(start) && port > 0 && port <= last_port) {
      return static_cast<int>(port);
    }
  }
  if (!redirect_uri.empty()) {
    throw bad_input("a redirect URI starts with http://127.0.0.1:PORT or http://localhost:PORT");
  }
  return 0;
}

// The browser outlives us, so it gets no supervisor. The URL is on the screen if this fails.
void open_browser(std::string url) {
  std::string program = environment("BROWSER");
  if (program.empty() && environment("DISPLAY").empty() && environment("WAYLAND_DISPLAY").empty()) {
    return;
  }
  program = program.empty() ? "xdg-open" : program.substr(0, program.find(':'));
  const std::array<char*, 3> words{program.data(), url.data(), nullptr};
  if (fork() == 0) {
    const int nowhere = open("/dev/null", O_RDWR);
    for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) {
      dup2(nowhere, stream);
    }
    if (close_descriptors(STDERR_FILENO + 1)) {
      execvp(words[0], words.data());
    }
    _exit(1);
  }
}

// Waits for the redirect: from a browser on this machine, or pasted from one on another.
class Redirect {
 public:
  explicit Redirect(Authorization& pending)
      : pending_(&pending),
        listener_(listen(loop_, "127.0.0.1", port_of(pending.login.redirect_uri),
                         {[this](const Request& request, Reply&, const auto& decided) {
                            decided(page_for(request));
                          },
                          [](int) {}})) {}

  [[nodiscard]] std::string uri() const {
    const std::string& chosen = pending_->login.redirect_uri;
    return chosen.empty() ? fmt::format("http://127.0.0.1:{}/callback", listener_.port) : chosen;
  }

  [[nodiscard]] std::string await() {
    bool is_over = false;
    Handle timer = loop_.after(patience, [&] { is_over = true; });
    look_at_input();
    loop_.run_until([&] { return is_over || address_.has_value(); });
    if (!address_) {
      throw Error(Error::Kind::failed, "nobody logged in within " + format_duration(patience));
    }
    input_.reset();
    timer = loop_.after(farewell, [&] { is_over = true; });
    loop_.run_until([&] { return is_over; });
    return *address_;
  }

 private:
  // Any page can have the browser come here, so a request without the state changes nothing.
  Response page_for(const Request& request) {
    if (address_ || !is_redirect_for(*pending_, request.target)) {
      return {400, "This is not the login that Perdure waits for.\n", "text/plain"};
    }
    address_ = request.target;
    return {200, "You can close this page. Perdure shows the outcome in its terminal.\n",
            "text/plain"};
  }

  // Standard input may be a file, which the loop cannot watch.
  void look_at_input() {
    pollfd source{STDIN_FILENO, POLLIN, 0};
    if (poll(&source, 1, 0) > 0) {
      const std::optional<std::string> line = read_line("");
      if (!line) {
        return;
      }
      if (is_redirect_for(*pending_, *line)) {
        address_ = line;
      } else if (!line->empty()) {
        print_line(Stream::err,
                   "That is not the address of this login. It starts with " + uri() + "?",
                   Style::bad);
      }
    }
    input_ = loop_.after(input_interval, [this] { look_at_input(); });
  }

  Authorization* pending_;
  EventLoop loop_;
  Listener listener_;
  std::optional<std::string> address_;
  Handle input_;
};

LoginChoices choices_of(const LoginOptions& options) {
  const std::string& variable = options.client_secret_env;
  const std::string secret = variable.empty() ? "" : environment(variable);
  if (!variable.empty() && secret.empty()) {
    throw bad_input(variable + " is not set");
  }
  static_cast<void>(port_of(options.redirect_uri));
  return {options.client_id, secret, join(options.scopes, " "), options.redirect_uri};
}

}  // namespace

int mcp_login_command(const Options& options) {
  const McpServer server = named_server(options);
  if (!takes_login(server)) {
    throw bad_input(
        server.name +
        " has an Authorization header, which is sent in place of a login; remove it first");
  }
  Authorization pending = discover(server, choices_of(options.login));
  Redirect redirect(pending);
  const std::string url = authorization_url(pending, redirect.uri());
  print(Stream::err, fmt::format("To log in to {}, open this in a browser:\n\n    {}\n\n"
                                 "A browser on another machine ends at a page that does not load. "
                                 "Paste that page's address here.\n",
                                 server.name, url));
  if (!options.login.no_browser) {
    open_browser(url);
  }
  complete(pending, redirect.await());
  const Login& login = pending.login;
  if (options.json) {
    print_json(Json::Object{{"server", server.name},
                            {"issuer", login.issuer},
                            {"scope", login.scope},
                            {"refreshes", !login.refresh_token.empty()}});
  }
  print_line(Stream::err, fmt::format("Logged in to {}.{}", server.name,
                                      login.refresh_token.empty() && login.expires_at > 0
                                          ? " It gave no refresh token, so the login ends at " +
                                                format_time(login.expires_at) + "."
                                          : ""));
  return exit_done;
}

int mcp_logout_command(const Options& options) {
  const McpServer server = named_server(options);
  const bool had_login = log_out(server.url);
  if (options.json) {
    print_json(Json::Object{{"server", server.name}, {"had_login", had_login}});
  }
  print_line(Stream::err,
             (had_login ? "Logged out of " : "There was no login for ") + server.name + ".");
  return exit_done;
}

}  // namespace perdure
