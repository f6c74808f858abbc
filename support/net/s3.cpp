#include "support/net/s3.hpp"

#include <algorithm>
#include <array>
#include <cstdlib>

#include <fmt/format.h>
#include <unistd.h>

#include "support/hash.hpp"
#include "support/net/aws_settings.hpp"
#include "support/net/http.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::string_view scheme = "s3://";
constexpr std::size_t part_bytes = std::size_t{8} << 20U;
constexpr Milliseconds patience = 120'000;
constexpr int max_attempts = 5;
constexpr Milliseconds first_delay = 250;
constexpr Milliseconds longest_delay = 20'000;

// S3's answers are flat, and the values that we read hold no markup.
std::string element(const std::string& xml, const std::string& name) {
  const std::size_t open = xml.find("<" + name + ">");
  const std::size_t start = open == std::string::npos ? xml.size() : open + name.size() + 2;
  return xml.substr(start, xml.find('<', start) - start);
}

// The codes are those that AWS's SDKs try again, some of which come with a 400.
bool is_transient(const HttpResponse& response) {
  constexpr auto codes = std::to_array<std::string_view>(
      {"RequestTimeout", "RequestTimeoutException", "PriorRequestNotComplete", "SlowDown",
       "Throttling", "ThrottlingException", "RequestThrottled", "RequestLimitExceeded",
       "TooManyRequestsException"});
  return response.ending != HttpResponse::Ending::complete || response.status / 100 == 2 ||
         response.status == 408 || response.status == 429 || response.status >= 500 ||
         is_among(element(response.body, "Code"), codes);
}

// It becomes part of a host's name.
bool is_region(const std::string& name) {
  return !name.empty() && name.size() < 64 &&
         std::ranges::all_of(
             name, [](char c) { return is_alphanumeric(c) || c == '-' || c == '_'; });
}

// Where a refusal says that the bucket is, or empty.
std::string region_named_in(const HttpResponse& response) {
  const std::string header = header_value(response, "x-amz-bucket-region");
  const std::string region = header.empty() ? element(response.body, "Region") : header;
  return is_region(region) ? region : "";
}

class Object {
 public:
  explicit Object(const std::string& url) : name_(url) {
    const std::string rest = url.substr(scheme.size());
    bucket_ = rest.substr(0, rest.find('/'));
    const std::string key = rest.substr(bucket_.size());
    if (bucket_.empty() || percent_encoded(bucket_) != bucket_ || key.size() < 2 ||
        key.ends_with('/') || (key + '/').find("/../") != std::string::npos ||
        (key + '/').find("/./") != std::string::npos) {
      throw bad_input(fmt::format("{} does not name an object: write s3://BUCKET/KEY", url));
    }
    // Older versions of curl sign a URL as it is written, so it is written as it must be signed.
    path_ = replace_all(percent_encoded(key), "%2F", "/");
    aws_ = read_aws_settings();
    if (!is_region(aws_.signer.region)) {
      throw bad_input(fmt::format("'{}' is no name of a region", brief(aws_.signer.region, 80)));
    }
    throw_if_refused(check_url(address()), "AWS_ENDPOINT_URL: ");
  }

  // `query` has its parameters in order. Throws unless the answer is a success.
  HttpResponse send(const std::string& method, const std::string& query,
                    std::optional<std::string> body = {}, std::vector<Header> headers = {}) {
    headers.push_back({"x-amz-content-sha256", digest(body.value_or(""))});
    if (body) {
      headers.push_back({"Content-Type", "application/octet-stream"});
    }
    if (!aws_.session_token.empty()) {
      headers.push_back({"x-amz-security-token", aws_.session_token});
    }
    HttpRequest request{.headers = std::move(headers),
                        .body = body ? body_of(std::move(*body)) : nullptr,
                        .idle_timeout = patience,
                        .method = method,
                        .ca_variable = "AWS_CA_BUNDLE"};
    Milliseconds delay = 0;
    for (int attempt = 1;; ++attempt) {
      request.url = address() + query;
      request.signer = aws_.signer;
      HttpResponse response = exchange(request, delay);
      const bool answered = response.ending == HttpResponse::Ending::complete;
      // The end of an upload can fail under a 200.
      const bool failed_late = method == "POST" && !element(response.body, "Code").empty();
      if (answered && response.status / 100 == 2 && !failed_late) {
        return response;
      }
      const std::string region = region_named_in(response);
      const bool is_elsewhere = !region.empty() && region != aws_.signer.region;
      if (attempt == max_attempts || !(is_elsewhere || is_transient(response))) {
        throw failure(response, answered);
      }
      if (is_elsewhere) {
        aws_.signer.region = region;
      } else {
        delay =
            std::min(retry_after(response).value_or(first_delay << (attempt - 1)), longest_delay);
      }
    }
  }

 private:
  [[nodiscard]] std::string address() const {
    const std::string& region = aws_.signer.region;
    const std::string host =
        fmt::format("s3.{}.amazonaws.com{}", region, region.starts_with("cn-") ? ".cn" : "");
    // A dot in a bucket's name would not match the certificate of its own host.
    if (aws_.endpoint.empty() && bucket_.find('.') == std::string::npos) {
      return fmt::format("https://{}.{}{}", bucket_, host, path_);
    }
    const std::string endpoint = aws_.endpoint.empty() ? "https://" + host : aws_.endpoint;
    return fmt::format("{}/{}{}", endpoint.substr(0, endpoint.find_last_not_of('/') + 1), bucket_,
                       path_);
  }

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
    return {is_transient(response) ? Error::Kind::failed : Error::Kind::bad_input,
            fmt::format("{}: the server answered {}{}", name_, response.status,
                        code.empty() ? "" : " " + code + ": " + message)};
  }

  std::string name_;
  std::string bucket_;
  std::string path_;
  AwsSettings aws_;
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
