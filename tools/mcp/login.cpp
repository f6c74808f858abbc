#include "tools/mcp/login.hpp"

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdlib>
#include <filesystem>
#include <limits>
#include <thread>
#include <utility>

#include <fmt/format.h>

#include "support/hash.hpp"
#include "support/log.hpp"
#include "support/os/event_loop.hpp"
#include "support/os/lock.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr Milliseconds request_timeout = 30'000;
constexpr Milliseconds renewal_margin = 60'000;
constexpr Milliseconds retry_interval = 5000;
constexpr Milliseconds never = std::numeric_limits<Milliseconds>::max();
constexpr std::size_t max_login_bytes = std::size_t{1} << 20U;
constexpr std::size_t max_value_bytes = std::size_t{64} << 10U;
constexpr std::size_t shown_problem_bytes = 300;

// The files.

constexpr auto text_fields = std::to_array<std::pair<const char*, std::string Login::*>>({
    {"resource", &Login::resource},
    {"issuer", &Login::issuer},
    {"token_endpoint", &Login::token_endpoint},
    {"revocation_endpoint", &Login::revocation_endpoint},
    {"client_id", &Login::client_id},
    {"client_secret", &Login::client_secret},
    {"client_method", &Login::client_method},
    {"redirect_uri", &Login::redirect_uri},
    {"scope", &Login::scope},
    {"access_token", &Login::access_token},
    {"refresh_token", &Login::refresh_token},
    {"wanted_scope", &Login::wanted_scope},
    {"resource_metadata", &Login::resource_metadata},
});

// Empty if this user has no home. is_credential_path() knows the folder's name, so a workspace that
// holds it does not record it.
fs::path login_folder() {
  for (const auto& [variable, rest] :
       {std::pair("XDG_STATE_HOME", ""), std::pair("HOME", ".local/state")}) {
    if (const char* base = std::getenv(variable); base != nullptr && base[0] == '/') {
      return fs::path(base) / rest / "perdure/mcp-logins";
    }
  }
  return {};
}

fs::path login_file(const std::string& url) { return login_folder() / (digest(url) + ".json"); }

Descriptor try_lock(const std::string& url) {
  const fs::path folder = login_folder();
  if (folder.empty()) {
    throw bad_input("neither XDG_STATE_HOME nor HOME is set, so there is no place for a login");
  }
  std::error_code failure;
  fs::create_directories(folder, failure);
  if (!failure) {
    fs::permissions(folder, fs::perms::owner_all, failure);
  }
  if (failure) {
    throw Error(Error::Kind::failed,
                fmt::format("cannot create {}: {}", folder.string(), failure.message()));
  }
  return try_exclusive_lock(folder / "locks", url);
}

void hide(const Login& login) {
  for (const std::string* value :
       {&login.access_token, &login.refresh_token, &login.client_secret}) {
    if (!value->empty()) {
      add_secret("MCP_LOGIN", *value);
    }
  }
}

// A file that is not ours counts as none, so that logging in again mends it.
Login login_in(const fs::path& path, const std::string& url) {
  Login login{url};
  std::error_code absent;
  if (!fs::is_regular_file(path, absent)) {
    return login;
  }
  const Json file = parse_json(read_file(path, max_login_bytes)).value_or(Json());
  for (const auto& [name, member] : text_fields) {
    login.*member = file[name].text();
  }
  login.is_preregistered = file["is_preregistered"].is_true();
  login.renew_at = file["renew_at"].integer().value_or(0);
  login.expires_at = file["expires_at"].integer().value_or(0);
  hide(login);
  return login;
}

// Challenges.

// Takes a token or a quoted string from the start of `text`.
std::string take_word(std::string_view& text, std::string_view ends) {
  std::string word;
  if (!text.starts_with('"')) {
    word = text.substr(0, text.find_first_of(ends));
    text.remove_prefix(word.size());
    return word;
  }
  for (text.remove_prefix(1); !text.empty() && text[0] != '"'; text.remove_prefix(1)) {
    text.remove_prefix(text[0] == '\\' && text.size() > 1 ? 1 : 0);
    word += text[0];
  }
  text.remove_prefix(text.empty() ? 0 : 1);
  return word;
}

// Tokens.

// What a header can carry.
bool is_token(const std::string& text) {
  return !text.empty() && text.size() <= max_value_bytes &&
         std::ranges::all_of(text, [](char c) { return c >= ' ' && c <= '~'; });
}

AccessToken access_by(const Login& login) {
  const bool can_renew = login.renew_at > 0 && !login.refresh_token.empty();
  return {login.access_token, can_renew ? login.renew_at : never};
}

AccessToken ended_login() { return {.problem = "its login has expired or was revoked"}; }

// What the login gives as it is, or nothing if it has to change.
std::optional<AccessToken> ready_access(const Login& login,
                                        const std::optional<Rejection>& rejection) {
  if (login.access_token.empty() && !rejection) {
    return login.issuer.empty() ? access_by(login) : ended_login();
  }
  const bool is_usable = !login.access_token.empty() && wall_clock() < access_by(login).renew_at &&
                         (!rejection || rejection->token != login.access_token);
  return is_usable ? std::optional(access_by(login)) : std::nullopt;
}

// Only a refusal ends a login. Through an outage, the old token serves for as long as it lasts.
AccessToken refresh(Login login, bool is_rejected) {
  const HttpResponse response = post_as_client(login, login.token_endpoint,
                                               {{"grant_type", "refresh_token"},
                                                {"refresh_token", login.refresh_token},
                                                {"resource", login.resource}});
  if (take_tokens(login, response)) {
    write_login(login);
    return access_by(login);
  }
  const std::string error = parse_json(response.body).value_or(Json())["error"].text();
  const bool is_refused = response.status == 400 || response.status == 401 ||
                          (response.status == 200 && !error.empty()) || error == "invalid_grant";
  if (error == "invalid_grant") {
    login.access_token.clear();
    login.refresh_token.clear();
    write_login(login);
    return ended_login();
  }
  if (!is_rejected && wall_clock() < login.expires_at) {
    return {login.access_token, std::min(wall_clock() + retry_interval, login.expires_at)};
  }
  const std::string problem = "its login could not be refreshed: " + oauth_problem(response);
  if (is_refused) {
    return {.problem = problem};
  }
  throw Error(Error::Kind::failed, problem);
}

void note_challenge(Login login, const Rejection& rejection) {
  login.wanted_scope =
      scope_union(challenge_parameter(rejection.challenge, "scope"), login.wanted_scope);
  login.resource_metadata =
      head(challenge_parameter(rejection.challenge, "resource_metadata"), max_value_bytes);
  write_login(login);
}

AccessToken why_rejected(const Login& login, const Rejection& rejection) {
  if (login.issuer.empty()) {
    return {.problem = "it needs a login"};
  }
  if (!rejection.lacks_scope) {
    return ended_login();
  }
  const std::string scope = scope_union(challenge_parameter(rejection.challenge, "scope"), "");
  return {.problem = "its login lacks a scope" +
                     (scope.empty() ? "" : ": " + brief(scope, shown_problem_bytes))};
}

}  // namespace

bool takes_login(const McpServer& server) {
  return !server.url.empty() && std::ranges::none_of(server.headers, [](const Header& header) {
    return fold_case(header.name) == "authorization";
  });
}

std::string challenge_in(const HttpResponse& response) {
  std::vector<std::string> values;
  for (const auto& [name, value] : response.headers) {
    if (name == "www-authenticate") {
      values.push_back(value);
    }
  }
  return join(values, ", ");
}

std::string challenge_parameter(std::string_view challenge, std::string_view name) {
  std::string scheme;
  for (std::string_view rest = trim(challenge); !rest.empty(); rest = trim(rest)) {
    if (rest[0] == ',' || rest[0] == '=') {
      rest.remove_prefix(1);
      continue;
    }
    std::string word = fold_case(take_word(rest, " \t,="));
    rest = trim(rest);
    if (!rest.starts_with('=')) {
      scheme = std::move(word);
      continue;
    }
    rest = trim(rest.substr(1));
    if (std::string value = take_word(rest, " \t,"); scheme == "bearer" && word == name) {
      return value;
    }
  }
  return {};
}

std::string scope_union(std::string_view first, std::string_view second) {
  constexpr std::size_t max_scopes = 500;
  const auto is_plain = [](char c) { return c > ' ' && c <= '~' && c != '"' && c != '\\'; };
  const std::string both = replace_all(
      fmt::format("{} {}", head(first, max_value_bytes), head(second, max_value_bytes)), " ", "\n");
  std::vector<std::string> scopes;
  for (const std::string_view scope : lines(both)) {
    if (!scope.empty() && std::ranges::all_of(scope, is_plain) && !is_among(scope, scopes) &&
        scopes.size() < max_scopes) {
      scopes.emplace_back(scope);
    }
  }
  return join(scopes, " ");
}

Login read_login(const std::string& url) {
  return login_folder().empty() ? Login{url} : login_in(login_file(url), url);
}

void hide_logins() {
  std::error_code absent;
  for (fs::directory_iterator file(login_folder(), absent), end; file != end;
       file.increment(absent)) {
    try {
      if (file->path().extension() == ".json") {
        static_cast<void>(login_in(file->path(), {}));
      }
    } catch (const Error& error) {
      log_debug(error.what());  // It may be gone by now, and no run depends on it.
    }
  }
}

// A holder sends one request at most, and that has a timeout.
Descriptor lock_login(const std::string& url) {
  for (const Milliseconds end = wall_clock() + (2 * request_timeout); wall_clock() < end;) {
    if (Descriptor lock = try_lock(url)) {
      return lock;
    }
    std::this_thread::sleep_for(std::chrono::milliseconds(20));
  }
  throw Error(Error::Kind::failed, "another process keeps the login locked");
}

// The URL may hold a secret, so only the file's name stands for it.
void write_login(const Login& login) {
  Json file = Json::Object{{"is_preregistered", login.is_preregistered},
                           {"renew_at", login.renew_at},
                           {"expires_at", login.expires_at}};
  for (const auto& [name, member] : text_fields) {
    file.set(name, login.*member);
  }
  const std::string path = login_file(login.url);
  replace_file(path, 0600, [&](int descriptor) { write_all(descriptor, path, serialize(file)); });
}

void remove_login(const std::string& url) { fs::remove(login_file(url)); }

HttpResponse fetch(HttpRequest request) {
  request.timeout = request_timeout;
  EventLoop loop;
  HttpClient http(loop);
  return await<HttpResponse>(loop, [&](const auto& done) { return http.send(request, done); });
}

// Of a body, only the two fields of an OAuth error are shown. Any other may hold a token.
std::string oauth_problem(const HttpResponse& response) {
  if (response.ending != HttpResponse::Ending::complete) {
    return response.problem;
  }
  const Json body = parse_json(response.body).value_or(Json());
  std::string problem = fmt::format("HTTP status {}", response.status);
  for (const char* part : {"error", "error_description"}) {
    if (!body[part].text().empty()) {
      problem += ": " + brief(redact({}, body[part].text()), shown_problem_bytes);
    }
  }
  return response.status / 100 == 2 && body["error"].is_null()
             ? problem + ", with a body that is of no use"
             : problem;
}

std::string form_encoded(const std::vector<Header>& fields) {
  std::vector<std::string> pairs;
  for (const auto& [name, value] : fields) {
    if (!value.empty()) {
      pairs.push_back(name + "=" + percent_encoded(value));
    }
  }
  return join(pairs, "&");
}

HttpResponse post_as_client(const Login& login, const std::string& endpoint,
                            std::vector<Header> fields) {
  hide(login);
  HttpRequest request{.url = endpoint,
                      .headers = {{"Content-Type", "application/x-www-form-urlencoded"},
                                  {"Accept", "application/json"}},
                      .send_at_most_once = true};
  fields.push_back({"client_id", login.client_id});
  if (login.client_method == "client_secret_basic") {
    const std::string pair =
        percent_encoded(login.client_id) + ":" + percent_encoded(login.client_secret);
    request.headers.push_back({"Authorization", "Basic " + to_base64(pair)});
  } else if (login.client_method == "client_secret_post") {
    fields.push_back({"client_secret", login.client_secret});
  }
  request.body = body_of(form_encoded(fields));
  return fetch(std::move(request));
}

bool take_tokens(Login& login, const HttpResponse& response) {
  constexpr double longest_life = 1e9;
  const Json body = parse_json(response.body).value_or(Json());
  if (response.status / 100 != 2 || !is_token(body["access_token"].text()) ||
      fold_case(body["token_type"].text()) == "dpop") {
    return false;
  }
  login.access_token = body["access_token"].text();
  // Without a new one, the old one still holds.
  if (is_token(body["refresh_token"].text())) {
    login.refresh_token = body["refresh_token"].text();
  }
  // Some servers send the seconds as a string.
  const double seconds =
      parse_json(as_text(body["expires_in"])).value_or(Json()).number().value_or(0);
  const auto life = static_cast<Milliseconds>(std::clamp(seconds, 0.0, longest_life) * 1000);
  login.expires_at = life > 0 ? wall_clock() + life : 0;
  login.renew_at = login.expires_at - std::min(renewal_margin, life / 2);
  hide(login);
  return true;
}

std::optional<AccessToken> try_access(const std::string& url,
                                      const std::optional<Rejection>& rejection, bool may_refresh) {
  if (std::optional<AccessToken> access = ready_access(read_login(url), rejection)) {
    return access;
  }
  const Descriptor lock = try_lock(url);
  if (!lock) {
    return std::nullopt;
  }
  const Login login = read_login(url);
  if (std::optional<AccessToken> access = ready_access(login, rejection)) {
    return access;
  }
  if (!rejection || (may_refresh && !rejection->lacks_scope && !login.refresh_token.empty())) {
    return refresh(login, rejection.has_value());
  }
  note_challenge(login, *rejection);
  return why_rejected(login, *rejection);
}

}  // namespace perdure
