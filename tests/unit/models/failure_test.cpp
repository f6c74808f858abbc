// What a model's server means by an error.

#include "runtime/models/protocols/failures.hpp"
#include "support/json.hpp"
#include "testing.hpp"

namespace perdure {
namespace {

using Kind = ModelFailure::Kind;

Kind kind_of(int status, const std::string& field, const std::string& value) {
  return classify_failure(status, serialize(Json::Object{{"error", Json::Object{{field, value}}}}))
      .kind;
}

}  // namespace

TEST_CASE("a failure is tried again only if waiting can help") {
  for (const int status : {408, 409, 429, 500, 503}) {
    CHECK(classify_failure(status, "<html>").kind == Kind::transient);
  }
  for (const int status : {301, 400, 401, 404, 422}) {
    CHECK(classify_failure(status, "").kind == Kind::permanent);
  }
  CHECK(kind_of(429, "code", "rate_limit_exceeded") == Kind::transient);
  CHECK(kind_of(429, "type", "insufficient_quota") == Kind::exhausted);
  for (const char* code :
       {"insufficient_quota", "credit_balance_exhausted", "organization_spend_limit_exceeded",
        "project_spend_limit_exceeded", "organization_usage_limit_exceeded"}) {
    CHECK(kind_of(429, "code", code) == Kind::exhausted);
  }
  for (const char* rejection : {"System message must be at the beginning",
                                "No user query found in messages", "roles must alternate"}) {
    CHECK(kind_of(500, "message", rejection) == Kind::permanent);
  }
}

TEST_CASE("a lack of money, and refused reasoning, are told from other refusals") {
  CHECK(classify_failure(402, "").kind == Kind::exhausted);
  CHECK(kind_of(400, "type", "billing_error") == Kind::exhausted);
  CHECK(kind_of(400, "message", "Your credit balance is too low") == Kind::exhausted);
  CHECK(kind_of(400, "message", "Invalid `signature` in `thinking` block") == Kind::reasoning);
  CHECK(kind_of(400, "code", "invalid_encrypted_content") == Kind::reasoning);
  CHECK(kind_of(200, "type", "authentication_error") == Kind::permanent);
}

TEST_CASE("an image is suspected only where nothing else explains a refusal") {
  CHECK(classify_failure(422, "").about_images);
  CHECK(classify_failure(404, "No endpoints found that support image input").about_images);
  CHECK_FALSE(classify_failure(404, "No such model").about_images);
  CHECK_FALSE(classify_failure(401, "This key cannot send images").about_images);
  CHECK_FALSE(classify_failure(400, "roles must alternate").about_images);
  CHECK_FALSE(classify_failure(400, "prompt is too long").about_images);
}

TEST_CASE("each server's way of saying that the window is full is understood") {
  CHECK(kind_of(400, "code", "context_length_exceeded") == Kind::overflow);
  CHECK(kind_of(400, "type", "exceed_context_size_error") == Kind::overflow);
  for (const char* message :
       {"prompt is longer than the context length", "maximum context length is 8192 tokens",
        "Range of input length should be [1, 8192]", "input token count (9000) exceeds the maximum",
        "too large for model with 8192 maximum context length"}) {
    CAPTURE(message);
    CHECK(kind_of(400, "message", message) == Kind::overflow);
  }
  CHECK(classify_failure(400, R"({"error": {"code": "invalid_request_error",
    "message": "This model's maximum context length is 65536 tokens"}})")
            .kind == Kind::overflow);
}

TEST_CASE("size is suspected only of a refusal, or where the message speaks of it") {
  for (const int status : {400, 413, 422}) {
    CHECK(classify_failure(status, "No.").about_size);
  }
  for (const int status : {200, 401, 404, 429, 500}) {
    CHECK_FALSE(classify_failure(status, "context deadline exceeded").about_size);
  }
  CHECK_FALSE(classify_failure(200, "Over the rate limit; reduce the prompt length").about_size);
  CHECK(kind_of(429, "message", "(TPM): Limit 900, Used 800, Requested 200") == Kind::transient);
  CHECK(kind_of(413, "message", "(TPM): Limit 900, Requested 1200") == Kind::overflow);
}

TEST_CASE("a failure's message has the server's words, whatever their wrapping") {
  for (const char* body : {R"({"error": {"message": "Bad key"}})", R"({"error": "Bad key"})",
                           R"([{"error": {"message": "Bad key"}}])", "Bad key",
                           R"({"object": "error", "message": {"detail": "Bad key"}})"}) {
    CHECK_THAT(classify_failure(401, body).message, says("Bad key") && says("api_key_env"));
  }
}

}  // namespace perdure
