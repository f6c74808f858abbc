#include "support/secrets.hpp"

#include "dice.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {

TEST_CASE("only variables with a value are secrets") {
  setenv("PERDURE_TEST_SET", "value", 1);
  setenv("PERDURE_TEST_EMPTY", "", 1);
  const Secrets secrets =
      read_secrets({"PERDURE_TEST_SET", "PERDURE_TEST_EMPTY", "PERDURE_TEST_UNSET"});
  CHECK(secrets.size() == 1);
  CHECK(secret_value(secrets, "PERDURE_TEST_SET") == "value");
  CHECK(secret_value(secrets, "PERDURE_TEST_UNSET").empty());
}

TEST_CASE("a secret is hidden as it is, trimmed, and escaped for JSON") {
  const Secrets secrets{{.name = "KEY", .value = "a\"b/c12\n"}};
  CHECK(redact(secrets, R"(a"b/c12 a\"b/c12 a\"b\/c12)") ==
        "[secret KEY] [secret KEY] [secret KEY]");
}

TEST_CASE("a secret that holds another is hidden whole") {
  const Secrets secrets{{.name = "USER", .value = "alice7"},
                        {.name = "LOGIN", .value = "alice7:pw"}};
  CHECK(redact(secrets, "alice7:pw alice7") == "[secret LOGIN] [secret USER]");
}

TEST_CASE("a flag is not hidden") {
  CHECK(redact({{.name = "DEBUG", .value = "1"}}, "invoice 1") == "invoice 1");
}

TEST_CASE("the start of a secret is hidden where text was cut") {
  const Secrets secrets{{.name = "KEY", .value = "sk-123456"}};
  CHECK(redact_cut(secrets, "sk-123456 sk-1234") == "[secret KEY] [secret KEY]");
  CHECK(redact_cut(secrets, "no keys") == "no keys");
}

TEST_CASE("text in pieces is redacted as the whole is, wherever it is cut") {
  const Secrets secrets{
      {"KEY", "abab-1"}, {"TOKEN", "-1-2-abab"}, {"PASSWORD", "2-ab", Secrecy::declared}};
  const Seeds seeds = chosen_seeds(300);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    Redactor redactor(secrets);
    std::string whole;
    std::string shown;
    for (int pieces = 0; pieces < 30; ++pieces) {
      const std::string piece =
          dice.word({"a", "b", "ab", "abab", "-1", "-2-", " ", "", "%", "%2D", "\n", "\\"});
      whole += piece;
      shown += redactor.add(piece);
    }
    REQUIRE(shown + redactor.finish() == redact(secrets, whole));
  }
}

TEST_CASE("only what may start a secret is held back") {
  Redactor redactor(Secrets{{.name = "KEY", .value = "sk-123456"}});
  CHECK(redactor.add("It is sk-12") == "It is ");
  CHECK(redactor.add("3456, or sk") == "[secret KEY], or ");
  CHECK(redactor.add("y.") == "sky.");
}

namespace {

std::string redacted(const std::string& name, const std::string& value, const std::string& text) {
  return redact({{name, value, secrecy_of(name)}}, text);
}

}  // namespace

TEST_CASE("a setting is not hidden, nor a password that could be ordinary text") {
  for (const Secret& setting : Secrets{{"NODE_ENV", "production"},
                                       {"MYSQL_USER", "root"},
                                       {"MYSQL_DATABASE", "shop_orders_2027"},
                                       {"BASIC_AUTH_USER", "service_account"},
                                       {"GIT_AUTHOR_NAME", "Ann Smith"},
                                       {"KEYSPACE", "orders_v2"},
                                       {"MYSQL_DATABASE", "warehouse2027_staging"},
                                       {"JIRA_USER", "annsmith1985@example.com"},
                                       {"COOKIE_DOMAIN", "example.com"},
                                       {"TOKEN_URL", "https://example.com/token"},
                                       {"SECRET_NAME", "shop/db-2"},
                                       {"MAX_TOKENS", "4096"},
                                       {"SORT_KEY", "created_at"},
                                       {"SSH_KEY_PATH", "/home/ann/.ssh/id_ed25519"},
                                       {"MODEL", "claude-sonnet-4-5-20250929"},
                                       {"SLACK_TEAM_ID", "T01AB2CD3EF"},
                                       {"API", "https://example.com:8443/users/@ann?page=2"},
                                       {"API", "https://example.com:8443?to=ann@example.com"},
                                       {"REMOTE", "ssh://git@example.com/shop"},
                                       {"DB_PASSWORD", "postgres"},
                                       {"API_KEY", "EMPTY"}}) {
    CHECK(redacted(setting.name, setting.value, setting.value) == setting.value);
  }
}

TEST_CASE("a value is hidden if its name says so, or it looks random, or it holds a password") {
  for (const Secret& secret : Secrets{{"PGPASSWORD", "hunter2"},
                                      {"API_KEY_2", "correct-horse-battery"},
                                      {"POSTMARK", "00000000-dddd-4ddd-8ddd-0d0d0d0d0d0d"},
                                      {"GH_PAT", "dummy-17"},
                                      {"SIGNING_KEY", "/Kx9fQ2/abcdEFGH"},
                                      {"STRIPE", "sk_test_dummy0123456789dummy0123"},
                                      {"SLACK_WEBHOOK", "https://example.com/T01/B02/c3d4e5"},
                                      {"DB", "host=db password=dummy4w0rd"}}) {
    CHECK(redacted(secret.name, secret.value, secret.value) == "[secret " + secret.name + "]");
  }
}

TEST_CASE("the agent file has the last word") {
  CHECK(redact({{"PIN", "8080", Secrecy::declared}}, "is 8080") == "is [secret PIN]");
  CHECK(redact({{"KEY", "dummy-123", Secrecy::never}}, "dummy-123") == "dummy-123");
}

TEST_CASE("the password of a URL is hidden alone, and its user is not") {
  CHECK(redacted("DB", "postgresql://app:dummy%40w0rd@db/app", "app dummy@w0rd dummy%40w0rd") ==
        "app [secret DB] [secret DB]");
  CHECK(redacted("DB", "redis://:dummy@w0rd@db/0", "dummy@w0rd") == "[secret DB]");
  CHECK(redacted("DB", "redis://:dummy/w0rd@db/0", "dummy/w0rd") == "[secret DB]");
  CHECK(redacted("DB", "jdbc:mysql://db/app?user=app&password=dummy4w0rd&ssl=1", "dummy4w0rd") ==
        "[secret DB]");
  CHECK(redacted("DB", "Server=db;Pwd='dummy w0rd';", "dummy w0rd") == "[secret DB]");
}

TEST_CASE("a URL's password that is a word is hidden only in the URL") {
  CHECK(redacted("DB", "mysql://app:root@db/shop", "root beer at mysql://app:root@db/shop") ==
        "root beer at mysql://app:[secret DB]@db/shop");
}

TEST_CASE("a password that could be ordinary text is hidden where it is marked as one") {
  for (const std::string form : {"DB_PASS=@", "PGPASSWORD='@'", "Password: @", R"(password = "@")",
                                 R"({"password":"@"})", R"({"text":"password=\"@\""})", "Pwd=@;"}) {
    CHECK(redacted("DB_PASS", "swordfish", replace_all(form, "@", "swordfish")) ==
          replace_all(form, "@", "[secret DB_PASS]"));
  }
  CHECK(redacted("DB_PASS", "swordfish", "grilled swordfish") == "grilled swordfish");
  CHECK(redacted("DB", "host=db password=swordfish", "host=db password=swordfish") ==
        "host=db password=[secret DB]");
  CHECK(redacted("DB", "app:swordfish@tcp(db)/shop", "app:swordfish@tcp(db)") ==
        "app:[secret DB]@tcp(db)");
  CHECK(redacted("DB_PASS", "password", "f(password=password)") == "f(password=password)");
  CHECK(redact({{"DB", "db://app:swordfish@db", Secrecy::declared}}, "swordfish") == "[secret DB]");
}

TEST_CASE("a secret is hidden however much of it is percent-encoded") {
  for (const char* text : {"a%2Fb%2Bc%20d%3D1", "a/b%2bc+d%3d1", "%61/b+c d=1"}) {
    CHECK(redacted("KEY", "a/b+c d=1", text) == "[secret KEY]");
  }
  CHECK(redacted("KEY", "50%25off", "50%25off 50%2525off") == "[secret KEY] [secret KEY]");
}

TEST_CASE("a secret is hidden in Base64 at any alignment, in either alphabet, and across lines") {
  const std::string key = "dummy?>?>~~~0123456789abcdefghijklmnopqrstuvwxyz";
  for (const std::string before : {"", "a:", "me:", "user:"}) {
    for (const std::string after : {"", "\n", ":x"}) {
      const std::string encoded = to_base64(std::string(before).append(key).append(after));
      const std::string in_lines = std::string(encoded).insert(30, "\r\n");
      for (const std::string& text : {encoded, in_lines, replace_all(encoded, "/", "%2F"),
                                      replace_all(replace_all(encoded, "+", "-"), "/", "_")}) {
        const std::string clean = redacted("KEY", key, text);
        INFO(clean);
        CHECK(find_stand_in(clean) == "[secret KEY]");
        CHECK(clean.size() <=
              std::string("[secret KEY]").size() + 14);  // Each neighbour keeps up to 7.
      }
    }
  }
}

TEST_CASE("a secret that is added later is hidden from then on, also in text that is under way") {
  Redactor redactor({});
  add_secret("mcp-shop-token", "dummy-issued-1");
  add_secret("RENEWED", "dummy-issued-2");
  add_secret("RENEWED", "dummy-issued-3");

  CHECK(redact({}, "dummy-issued-1 dummy-issued-2") == "[secret MCP_SHOP_TOKEN] [secret RENEWED]");
  CHECK(redactor.add("dummy-issu").empty());
  CHECK(redactor.add("ed-3.") == "[secret RENEWED].");
}

TEST_CASE("a stand-in is told from prose") {
  CHECK(find_stand_in("a [secret sauce] [secret KEY of its parent].") ==
        "[secret KEY of its parent]");
  CHECK(find_stand_in("[secret Santa] [secret ] [secret KEY").empty());
}

TEST_CASE("one line of a key is hidden without the others") {
  const Secrets secrets{{"KEY", "{\n  0123456789abcdefghijklmn\n}"}};
  CHECK(redact(secrets, "{ 0123456789abcdefghijklmn }") == "{ [secret KEY] }");
  CHECK_FALSE(
      holds_secret({{"KEY", "-----BEGIN DUMMY KEY-----\nabcd"}}, "-----BEGIN DUMMY KEY-----"));
}

}  // namespace perdure
