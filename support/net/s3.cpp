#include "support/net/s3.hpp"

#include <algorithm>
#include <cstdlib>

#include <fmt/core.h>
#include <unistd.h>

#include "support/hash.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view scheme = "s3://";
constexpr std::size_t part_bytes = std::size_t{8} << 20U;
constexpr Milliseconds patience = 120'000;
constexpr int max_attempts = 4;

std::string first_set(std::initializer_list<const char*> names, const char* otherwise = "") {
  for (const char* name : names) {
    if (const char* value = std::getenv(name); value != nullptr && *value != '\0') {
      return value;
    }
  }
  return otherwise;
}

// S3's answers are flat, and the values that we read hold no markup.
std::string element(const std::string& xml, const std::string& name) {
  const std::size_t open = xml.find("<" + name + ">");
  const std::size_t start = open == std::string::npos ? xml.size() : open + name.size() + 2;
  return xml.substr(start, xml.find('<', start) - start);
}

class Object {
 public:
  explicit Object(const std::string& url)
      : name_(url),
        signer_{first_set({"AWS_REGION", "AWS_DEFAULT_REGION"}, "us-east-1"),
                first_set({"AWS_ACCESS_KEY_ID"}), first_set({"AWS_SECRET_ACCESS_KEY"})} {
    const std::string rest = url.substr(scheme.size());
    const std::string bucket = rest.substr(0, rest.find('/'));
    const std::string key = rest.substr(bucket.size());
    if (bucket.empty() || percent_encoded(bucket) != bucket || key.size() < 2 ||
        key.ends_with('/') || (key + '/').find("/../") != std::string::npos ||
        (key + '/').find("/./") != std::string::npos) {
      throw bad_input(fmt::format("{} does not name an object: write s3://BUCKET/KEY", url));
    }
    if (signer_.key_id.empty() || signer_.secret.empty()) {
      throw bad_input("set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY to use " + url);
    }
    std::string endpoint = first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"});
    if (endpoint.empty() && bucket.find('.') == std::string::npos) {
      endpoint = fmt::format("https://{}.s3.{}.amazonaws.com", bucket, signer_.region);
    } else {
      // A dot in a bucket's name would not match the certificate of its own host.
      endpoint =
          endpoint.empty() ? fmt::format("https://s3.{}.amazonaws.com", signer_.region) : endpoint;
      endpoint = endpoint.substr(0, endpoint.find_last_not_of('/') + 1) + '/' + bucket;
    }
    // Older versions of curl sign a URL as it is written, so it is written as it must be signed.
    url_ = endpoint + replace_all(percent_encoded(key), "%2F", "/");
    throw_if_refused(check_url(url_), "AWS_ENDPOINT_URL: ");
  }

  // `query` has its parameters in order. Throws unless the answer is a success.
  HttpResponse send(const std::string& method, const std::string& query,
                    std::optional<std::string> body = {}, std::vector<Header> headers = {}) {
    headers.push_back({"x-amz-content-sha256", digest(body.value_or(""))});
    if (body) {
      headers.push_back({"Content-Type", "application/octet-stream"});
    }
    if (const std::string token = first_set({"AWS_SESSION_TOKEN"}); !token.empty()) {
      headers.push_back({"x-amz-security-token", token});
    }
    const HttpRequest request{.url = url_ + query,
                              .headers = std::move(headers),
                              .body = body ? body_of(std::move(*body)) : nullptr,
                              .idle_timeout = patience,
                              .method = method,
                              .signer = signer_};
    for (int attempt = 1;; ++attempt) {
      HttpResponse response = exchange(request, Milliseconds{250} * (attempt - 1));
      const bool answered = response.ending == HttpResponse::Ending::complete;
      // The end of an upload can fail under a 200.
      const bool failed_late = method == "POST" && !element(response.body, "Code").empty();
      if (answered && response.status / 100 == 2 && !failed_late) {
        return response;
      }
      if (attempt == max_attempts ||
          (answered && response.status < 500 && response.status / 100 != 2)) {
        throw failure(response, answered);
      }
    }
  }

 private:
  HttpResponse exchange(const HttpRequest& request, Milliseconds delay) {
    Handle sending;
    return await<HttpResponse>(loop_, [&](const auto& done) {
      return loop_.after(delay, [&, done] { sending = http_.send(request, done); });
    });
  }

  [[nodiscard]] Error failure(const HttpResponse& response, bool answered) const {
    if (!answered) {
      return {Error::Kind::failed, fmt::format("cannot reach {}: {}", name_, response.problem)};
    }
    const std::string code = brief(element(response.body, "Code"), 80);
    const std::string message = brief(element(response.body, "Message"), 300);
    return {response.status < 500 ? Error::Kind::bad_input : Error::Kind::failed,
            fmt::format("{}: the server answered {}{}", name_, response.status,
                        code.empty() ? "" : " " + code + ": " + message)};
  }

  std::string name_;
  AwsSigner signer_;
  std::string url_;
  EventLoop loop_;
  HttpClient http_{loop_};
};

std::string read_part(int file, std::uint64_t offset, std::uint64_t size) {
  std::string part(std::min<std::uint64_t>(part_bytes, size - offset), '\0');
  if (pread(file, part.data(), part.size(), static_cast<off_t>(offset)) != std::ssize(part)) {
    throw system_failure("cannot read the bundle back");
  }
  return part;
}

}  // namespace

bool is_s3_url(std::string_view text) { return text.starts_with(scheme); }

void check_s3_access(const std::string& url) { const Object object(url); }

void upload_to_s3(const std::string& url, int file, const OnProgress& progress) {
  Object object(url);
  const auto size = static_cast<std::uint64_t>(lseek(file, 0, SEEK_END));
  if (size <= part_bytes) {
    object.send("PUT", "", read_part(file, 0, size));
    return;
  }
  const std::string upload =
      "uploadId=" + percent_encoded(element(object.send("POST", "?uploads=", "").body, "UploadId"));
  try {
    std::string parts;
    for (std::uint64_t offset = 0, number = 1; offset < size; offset += part_bytes, ++number) {
      const HttpResponse stored = object.send(
          "PUT", fmt::format("?partNumber={}&{}", number, upload), read_part(file, offset, size));
      parts += fmt::format("<Part><PartNumber>{}</PartNumber><ETag>{}</ETag></Part>", number,
                           header_value(stored, "etag"));
      progress(std::min(offset + part_bytes, size), size);
    }
    object.send("POST", "?" + upload,
                "<CompleteMultipartUpload>" + parts + "</CompleteMultipartUpload>");
  } catch (const Error& error) {
    try {
      object.send("DELETE", "?" + upload);
    } catch (const Error&) {
      throw Error(error.kind(), fmt::format("{}; the parts that were sent are still on the server",
                                            error.what()));
    }
    throw;
  }
}

void download_from_s3(const std::string& url, int file, std::uint64_t limit,
                      const OnProgress& progress) {
  Object object(url);
  std::string version;
  for (std::uint64_t done = 0, size = 1; done < size;) {
    std::vector<Header> headers = {
        {"Range", fmt::format("bytes={}-{}", done, done + part_bytes - 1)}};
    if (!version.empty()) {
      headers.push_back({"If-Match", version});  // The object must not be replaced half way.
    }
    const HttpResponse part = object.send("GET", "", {}, std::move(headers));
    const std::string range = header_value(part, "content-range");
    version = header_value(part, "etag");
    size = part.status == 206 ? std::strtoull(&range[range.find('/') + 1], nullptr, 10)
                              : part.body.size();
    if (size > limit || part.body.empty()) {
      throw bad_input(fmt::format("{} is empty, or larger than the limit of {} bytes", url, limit));
    }
    write_all(file, "a temporary file", part.body);
    progress(done += part.body.size(), size);
  }
}

}  // namespace perdure
