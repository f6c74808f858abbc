// An input is a secret's value on its first line, and then a text.

#include "support/secrets.hpp"

#include <random>
#include <string>

#include "support/hash.hpp"
#include "target.hpp"

namespace perdure {

void fuzz(std::string_view input) {
  const std::string value(input.substr(0, input.find('\n')));
  std::string_view text = input.substr(value.size());
  const Secrets secrets = {{"KEY", value, Secrecy::declared}};
  const std::string whole = redact(secrets, text);

  PERDURE_CHECK(holds_secret(secrets, text) || whole == text);
  PERDURE_CHECK(mask(secrets, text).size() == text.size());
  PERDURE_CHECK(!holds_secret(secrets, value) || text.find(value) == std::string_view::npos ||
                !find_stand_in(whole).empty());

  Redactor redactor(secrets);
  std::string streamed;
  std::minstd_rand random(checksum(input));
  while (!text.empty()) {
    const std::string_view piece = text.substr(0, random() % 2 == 0 ? 1 : random() % 16);
    text.remove_prefix(piece.size());
    streamed += redactor.add(piece);
  }
  PERDURE_CHECK(streamed + redactor.finish() == whole);
}

}  // namespace perdure
