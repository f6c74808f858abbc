#include "support/image.hpp"

#include "support/text.hpp"

namespace perdure {

std::string_view image_type(std::string_view bytes) {
  if (bytes.starts_with("\x89PNG\r\n\x1A\n")) {
    return "image/png";
  }
  if (bytes.starts_with("\xFF\xD8\xFF")) {
    return "image/jpeg";
  }
  // These two start with letters, as a text might.
  if (bytes.size() < 12 || bytes.find('\0') == std::string_view::npos) {
    return {};
  }
  if (bytes.starts_with("GIF87a") || bytes.starts_with("GIF89a")) {
    return "image/gif";
  }
  return bytes.starts_with("RIFF") && bytes.substr(8, 4) == "WEBP" ? "image/webp" : "";
}

std::optional<Image> image_from(std::string_view bytes) {
  if (bytes.size() > max_image_bytes || image_type(bytes).empty()) {
    return std::nullopt;
  }
  return Image{std::string(image_type(bytes)), to_base64(bytes)};
}

std::optional<Image> checked_image(const Image& image) {
  return image_from(from_base64(image.base64).value_or(""));
}

std::string data_url(const Image& image) {
  return "data:" + image.media_type + ";base64," + image.base64;
}

}  // namespace perdure
