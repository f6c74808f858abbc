#pragma once

// Images in the formats that every provider takes: PNG, JPEG, GIF and WebP. The functions are pure,
// and decode no image.

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace perdure {

struct Image {
  std::string media_type;  // As it was labelled, which may be wrong.
  std::string base64;
  bool operator==(const Image&) const = default;
};

// Anthropic's limit is 5 MiB of base64, and the lowest.
inline constexpr std::size_t max_image_bytes = std::size_t{15} << 18U;

// Going by the first bytes. Empty for anything else.
[[nodiscard]] std::string_view image_type(std::string_view bytes);

// Nothing unless `bytes` start as an image does, and are within the limit.
[[nodiscard]] std::optional<Image> image_from(std::string_view bytes);

// With its true type. Nothing if it is not an image within the limit, whatever its label says.
[[nodiscard]] std::optional<Image> checked_image(const Image& image);

[[nodiscard]] std::string data_url(const Image& image);

}  // namespace perdure
