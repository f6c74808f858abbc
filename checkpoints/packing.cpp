#include "checkpoints/packing.hpp"

#include <memory>

#include <zstd.h>

#include "support/error.hpp"
#include "support/hash.hpp"

namespace perdure {
namespace {

// A small record is mostly a commit's own batch, which is soon sealed, and a large one a chunk of a
// file, of which there can be gigabytes. What lies between is most of what stays in a store.
int level_for(std::size_t bytes) {
  if (bytes < 4096) {
    return 1;
  }
  return bytes < 262'144 ? 5 : 3;
}

template <class Transform>
Json map_children(const Json& value, const Transform& transform) {
  if (value.is_array()) {
    Json::Array items;
    for (const Json& item : value.items()) {
      items.push_back(transform(item));
    }
    return items;
  }
  if (value.is_object()) {
    Json::Object members;
    for (const auto& [key, member] : value.members()) {
      members.push_back({key, transform(member)});
    }
    return members;
  }
  return value;
}

std::size_t rough_size(const Json& value) {
  std::size_t size = 2 + value.text().size() + value.digits().size();
  for (const Json& item : value.items()) {
    size += rough_size(item);
  }
  for (const auto& [key, member] : value.members()) {
    size += key.size() + rough_size(member);
  }
  return size;
}

Json attached(const Json& value, Store& store) {
  if (const Json* hash = value.find("blob")) {
    return attach_blobs(decompress(store.blob(hash->text())), store);
  }
  return map_children(value, [&](const Json& child) { return attached(child, store); });
}

}  // namespace

std::string compress(std::string_view text) {
  thread_local const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                                  ZSTD_freeCCtx);
  std::string bytes(ZSTD_compressBound(text.size()), '\0');
  const std::size_t size = ZSTD_compressCCtx(context.get(), bytes.data(), bytes.size(), text.data(),
                                             text.size(), level_for(text.size()));
  PERDURE_CHECK(ZSTD_isError(size) == 0);
  bytes.resize(size);
  bytes.shrink_to_fit();
  return bytes;
}

std::string decompress(std::string_view bytes) {
  thread_local const std::unique_ptr<ZSTD_DCtx, decltype(&ZSTD_freeDCtx)> context(ZSTD_createDCtx(),
                                                                                  ZSTD_freeDCtx);
  const auto size = ZSTD_getFrameContentSize(bytes.data(), bytes.size());
  std::string text(size < ZSTD_CONTENTSIZE_ERROR ? size : 0, '\0');
  if (ZSTD_decompressDCtx(context.get(), text.data(), text.size(), bytes.data(), bytes.size()) !=
      size) {
    throw Error(Error::Kind::damaged, "a record does not decompress");
  }
  return text;
}

Json detach_blobs(const Json& value, std::size_t threshold, std::vector<Blob>& blobs) {
  if (rough_size(value) < threshold) {
    return value;
  }
  return map_children(value, [&](const Json& child) -> Json {
    Json part = detach_blobs(child, threshold, blobs);
    return rough_size(part) < threshold ? std::move(part) : detach_whole(part, blobs);
  });
}

Json detach_whole(const Json& value, std::vector<Blob>& blobs) {
  const std::string text = serialize(value);
  blobs.push_back({digest(text), compress(text)});
  return Json::Object{{"blob", blobs.back().hash}};
}

Json attach_blobs(std::string_view text, Store& store) {
  Json value = parse_stored_json(text);
  // Inside a JSON string the quotes would be escaped, so this finds only keys.
  if (text.find(R"({"blob":)") == std::string_view::npos) {
    return value;
  }
  return attached(value, store);
}

}  // namespace perdure
