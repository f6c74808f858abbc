#include "support/regex.hpp"

#include <future>
#include <string>

#include "testing.hpp"

namespace perdure {

TEST_CASE("a trusted pattern finds what a metered one does") {
  constexpr const char* pattern = R"((?i)(^|, )never(?! ?mind) |(?<!要)不要)";
  const std::string text =
      GENERATE("Never pay", "never mind ", "so, never go", "要不要", "不要", "");
  CAPTURE(text);
  std::int64_t steps = 100'000;

  CHECK(Regex::trusted(pattern).search(text, steps) ==
        Regex::compile(pattern).value().search(text, steps));
}

TEST_CASE("threads that share a pattern each pay for their own searches") {
  const Regex regex = Regex::compile("a+b").value();
  const auto steps_left = [&] {
    std::int64_t steps = 10'000'000;
    for (int round = 0; round < 20'000; ++round) {
      static_cast<void>(regex.search("aab", steps));
    }
    return steps;
  };
  const std::int64_t alone = steps_left();

  auto other = std::async(std::launch::async, steps_left);

  CHECK(steps_left() == alone);
  CHECK(other.get() == alone);
}

}  // namespace perdure
