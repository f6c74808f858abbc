#include "support/tokens.hpp"

#include <fstream>

#include "runtime/models/tiktoken.hpp"
#include "support/text.hpp"
#include "testing.hpp"

namespace perdure {

TEST_CASE("the estimate is near the true count for prose, code, hashes and Chinese") {
  // Counted with cl100k_base. Characters / 4 gives a quarter of the Chinese.
  const auto [text, truth] = GENERATE(table<std::string, std::size_t>({
      {"The invoice was paid on Tuesday, and the customer has asked for a receipt by mail.", 18},
      {"for (int i = 0; i < n; ++i) {\n  sum += a[i] * b[n - i - 1];\n}\n"
       "return std::sqrt(sum / n);\n",
       40},
      {R"({"id": 48213, "items": [{"sku": "XK-99", "qty": 2}], "paid": false})", 30},
      {"9f86d081884c7d659a2feaa0c55ad015a3bf4f1b2b0b822cd15d6c15b0f00a08", 43},
      {"n4bQgYhMfWWaL+qgxVrQFaO/TxsrC4Is0V1sFbDwCgg=", 37},
      {"请把这张发票的金额核对一遍，然后在周五之前通知财务部门安排付款。", 34},
      {"Ελέγξτε το ποσό του τιμολογίου μέχρι την Παρασκευή.", 45},
  }));
  INFO(text);
  CHECK(estimate_tokens(text) >= truth * 9 / 10);
  CHECK(estimate_tokens(text) <= truth * 13 / 10);
}

TEST_CASE("a text is cut to a number of tokens in whole characters") {
  const std::string text = "订单 AB123 已经发货 😀 and it is on its way";
  for (std::size_t tokens = 0; tokens < estimate_tokens(text); ++tokens) {
    CHECK(estimate_tokens(head_tokens(text, tokens)) <= tokens);
    CHECK(is_utf8(head_tokens(text, tokens)));
  }
  CHECK(head_tokens(text, estimate_tokens(text)) == text);
}

TEST_CASE("a vocabulary merges the pair of lowest rank first, within each word") {
  const Scratch scratch;
  const std::string path = scratch.path() / "tiny.tiktoken";
  // bc, ab, cd, " a" and "b a".
  std::ofstream(path) << "YmM= 0\nYWI= 1\nY2Q= 2\nIGE= 3\nYiBh 4\n";
  const Tiktoken tiktoken(path);

  CHECK(tiktoken.count("") == 0);
  CHECK(tiktoken.count("abab") == 2);
  CHECK(tiktoken.count("abcd") == 3);  // a, bc and d, although ab and cd would be fewer.
  CHECK(tiktoken.count("b a") == 2);
  CHECK(tiktoken.count("好") == 3);
  CHECK(tiktoken.count("\xFF") == 3);  // As U+FFFD, which is what gets sent.

  for (const char* line : {"not a token", "==== 1"}) {
    std::ofstream(path) << "YmM= 0\n" << line << '\n';
    CHECK_THROWS_WITH(Tiktoken(path), says("tiny.tiktoken:2: expected a token"));
  }
}

}  // namespace perdure
