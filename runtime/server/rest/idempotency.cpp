#include "runtime/server/rest/idempotency.hpp"

#include "runtime/server/http/errors.hpp"

namespace perdure {
namespace {

constexpr std::size_t most_bytes = std::size_t{16} << 20U;
constexpr std::size_t bytes_an_entry = 512;

}  // namespace

bool KeptResponses::admit(const std::string& key, const std::string& hash, const std::string& user,
                          Reply& reply) {
  const auto [known, is_new] = known_.try_emplace(key, Known{hash, user});
  if (is_new) {
    reply.on_send = [this, key](const Response& response) { remember(key, response); };
    reply.keep(Handle(nullptr, [this, key](void*) {
      if (const auto entry = known_.find(key); entry != known_.end() && !entry->second.response) {
        known_.erase(entry);
      }
    }));
    return true;
  }
  if (known->second.request != hash) {
    throw HttpError(422, "that Idempotency-Key was used for another request");
  }
  if (!known->second.response) {
    throw HttpError(409, "a request with that Idempotency-Key is still under way");
  }
  reply.send(*known->second.response);
  return false;
}

void KeptResponses::forget(const std::string& user) {
  const std::string member = R"("user":)" + serialize(user);
  std::erase_if(order_, [&](const std::string& key) {
    const Known& known = known_.at(key);
    if (known.user != user && known.response->body.find(member) == std::string::npos) {
      return false;
    }
    bytes_ -= bytes_an_entry + known.response->body.size();
    known_.erase(key);
    return true;
  });
}

// A request that was refused has done nothing, and can be made again.
void KeptResponses::remember(const std::string& key, const Response& response) {
  if (response.status >= 400) {
    return;
  }
  known_.at(key).response = response;
  known_.at(key).response->headers.push_back({"Idempotent-Replayed", "true"});
  order_.push_back(key);
  for (bytes_ += bytes_an_entry + response.body.size(); bytes_ > most_bytes; order_.pop_front()) {
    bytes_ -= bytes_an_entry + known_.extract(order_.front()).mapped().response->body.size();
  }
}

}  // namespace perdure
