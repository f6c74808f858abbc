#include "support/secrets.hpp"

#include "dice.hpp"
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
  const Secrets secrets{{.name = "KEY", .value = "a\"b/c\n"}};
  CHECK(redact(secrets, R"(a"b/c a\"b/c a\"b\/c)") == "[secret KEY] [secret KEY] [secret KEY]");
}

TEST_CASE("a secret that holds another is hidden whole") {
  const Secrets secrets{{.name = "USER", .value = "alice"}, {.name = "LOGIN", .value = "alice:pw"}};
  CHECK(redact(secrets, "alice:pw alice") == "[secret LOGIN] [secret USER]");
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
  const Secrets secrets{{"KEY", "abab-1"}, {"TOKEN", "-1-2-abab"}, {"PASSWORD", "2-ab"}};
  const Seeds seeds = chosen_seeds(300);
  for (int seed = seeds.first; seed < seeds.first + seeds.count; ++seed) {
    INFO(how_to_repeat(seed));
    Dice dice(seed);
    Redactor redactor(secrets);
    std::string whole;
    std::string shown;
    for (int pieces = 0; pieces < 30; ++pieces) {
      const std::string piece = dice.word({"a", "b", "ab", "abab", "-1", "-2-", " ", ""});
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

TEST_CASE("a plain setting is not hidden") {
  for (const Secret& setting : Secrets{{"NODE_ENV", "production"},
                                       {"ROOT", "/srv/data"},
                                       {"PORT", "8080"},
                                       {"AWS_REGION", "eu-west-1"},
                                       {"VERBOSE", "True"},
                                       {"API", "https://example.com/v1"}}) {
    CHECK(redact({setting}, setting.value) == setting.value);
  }
}

TEST_CASE("a value that may be a secret is hidden, however plain it looks") {
  for (const Secret& secret : Secrets{{"DB_PASSWORD", "production"},
                                      {"CARD_PIN", "8080"},
                                      {"SIGNER", "/Kx9fQ2/abcdEFGH"},
                                      {"WORD", "swordfish"},
                                      {"HOOK", "https://example.com/T01/B02/c3d4e5"},
                                      {"API", "https://me:pw@example.com"}}) {
    CHECK(redact({secret}, secret.value) == "[secret " + secret.name + "]");
  }
}

TEST_CASE("one line of a key is hidden without the others") {
  const Secrets secrets{{"KEY", "{\n  0123456789abcdefghijklmn\n}"}};
  CHECK(redact(secrets, "{ 0123456789abcdefghijklmn }") == "{ [secret KEY] }");
}

}  // namespace perdure
