#pragma once

// Objects named s3://BUCKET/KEY, with the credentials, region and endpoint that
// read_aws_settings() finds. An object passes through memory a few megabytes at a time.

#include <cstdint>
#include <functional>
#include <string>
#include <string_view>

#include "support/os/files.hpp"

namespace perdure {

[[nodiscard]] bool is_s3_url(std::string_view text);

// Throws bad input unless the URL and the credentials can be used.
void check_s3_access(const std::string& url);

// The object appears whole or not at all. `file` is read from its start.
void upload_to_s3(const std::string& url, int file, const OnProgress& progress);
void download_from_s3(const std::string& url, int file, std::uint64_t limit,
                      const OnProgress& progress);

}  // namespace perdure
