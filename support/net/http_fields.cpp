// Reads URLs and response headers. The transfers themselves are in http.cpp.

#include <algorithm>

#include <curl/curl.h>

#include "support/json.hpp"
#include "support/net/http.hpp"

namespace perdure {
namespace {

// Nothing if `url` does not parse or lacks the part.
std::optional<std::string> url_part(const std::string& url, CURLUPart part) {
  const std::unique_ptr<CURLU, decltype(&curl_url_cleanup)> parsed(curl_url(), curl_url_cleanup);
  char* text = nullptr;
  if (url.find('\0') != std::string::npos ||
      curl_url_set(parsed.get(), CURLUPART_URL, url.c_str(), 0) != CURLUE_OK ||
      curl_url_get(parsed.get(), part, &text, 0) != CURLUE_OK) {
    return std::nullopt;
  }
  const std::unique_ptr<char, decltype(&curl_free)> owned(text, curl_free);
  return text;
}

std::optional<Milliseconds> read_delay(const std::string& text, double unit) {
  constexpr double longest = 1e15;  // Keeps the conversion, and sums with the clock, in range.
  const std::optional<double> count = Json(Json::Number{text}).number();
  if (count && *count >= 0) {
    return static_cast<Milliseconds>(std::min(*count * unit, longest));
  }
  return std::nullopt;
}

}  // namespace

std::string header_value(const HttpResponse& response, std::string_view name) {
  const auto found = std::ranges::find(response.headers, name, &Header::name);
  return found == response.headers.end() ? "" : found->value;
}

std::optional<Milliseconds> retry_after(const HttpResponse& response) {
  if (const auto delay = read_delay(header_value(response, "retry-after-ms"), 1)) {
    return delay;
  }
  const std::string value = header_value(response, "retry-after");
  if (const auto delay = read_delay(value, 1000)) {
    return delay;
  }
  const Milliseconds moment = Milliseconds{curl_getdate(value.c_str(), nullptr)} * 1000;
  if (moment < 0) {
    return std::nullopt;
  }
  return std::max<Milliseconds>(moment - wall_clock(), 0);
}

Refusal check_url(const std::string& url) {
  const std::optional<std::string> scheme = url_part(url, CURLUPART_SCHEME);
  if ((scheme != "http" && scheme != "https") || url_host(url).empty()) {
    return "the URL must be well formed, and start with http:// or https:// and a host";
  }
  if (url_part(url, CURLUPART_USER) || url_part(url, CURLUPART_PASSWORD)) {
    return "the URL must not hold a user or a password, as it is stored with the session";
  }
  return std::nullopt;
}

std::string url_host(const std::string& url) { return url_part(url, CURLUPART_HOST).value_or(""); }

std::string percent_decoded(std::string_view text) {
  int size = 0;
  const std::unique_ptr<char, decltype(&curl_free)> bytes(
      curl_easy_unescape(nullptr, std::string(text).c_str(), static_cast<int>(text.size()), &size),
      curl_free);
  PERDURE_CHECK(bytes != nullptr);
  return {bytes.get(), static_cast<std::size_t>(size)};
}

std::string percent_encoded(std::string_view text) {
  const std::unique_ptr<char, decltype(&curl_free)> escaped(
      curl_easy_escape(nullptr, std::string(text).c_str(), static_cast<int>(text.size())),
      curl_free);
  PERDURE_CHECK(escaped != nullptr);
  return escaped.get();
}

}  // namespace perdure
