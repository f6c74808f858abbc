#include "tools/mcp/listing.hpp"

#include <utility>

#include <fmt/core.h>

#include "support/os/shortage.hpp"
#include "support/text.hpp"
#include "tools/mcp/catalog.hpp"

namespace perdure {
namespace {

constexpr int max_pages = 1000;
constexpr std::size_t max_listed_tools = 10'000;
constexpr std::size_t max_listing_bytes = std::size_t{16} << 20U;
constexpr std::size_t max_failure_bytes = 4000;

// `done` may destroy this object.
class Lister {
 public:
  Lister(std::shared_ptr<McpConnection> connection, std::function<void(Listing)> done)
      : connection_(std::move(connection)), done_(std::move(done)) {
    ask(Json::Object());
  }

 private:
  void ask(const Json& params) {
    const auto on_reply = [this, params](const McpReply& reply) {
      if (reply.shortage) {
        pending_ = connection_->loop().after(shortage_pause, [this, params] { ask(params); });
      } else {
        take(reply);
      }
    };
    pending_ = connection_->send({.method = "tools/list", .params = params}, "",
                                 connection_->patience(), on_reply);
  }

  void take(const McpReply& reply) {
    // A server that has only prompts or resources does not know the method.
    const bool has_none = pages_ == 0 && reply.value["code"].integer() == method_not_found;
    const Json& tools = reply.value["tools"];
    if (!has_none && !tools.is_array()) {
      finish(
          {.failure = reply.problem.empty() ? "its list of tools is not a list" : reply.problem});
      return;
    }
    listed_.insert(listed_.end(), tools.items().begin(), tools.items().end());
    bytes_ += serialize(tools).size();
    // An empty string is a cursor too.
    const Json& cursor = reply.value["nextCursor"];
    if (++pages_ > max_pages || listed_.size() > max_listed_tools || bytes_ > max_listing_bytes) {
      finish(
          {.failure = fmt::format("its list of tools goes on past {} pages, {} tools or {} bytes",
                                  max_pages, max_listed_tools, max_listing_bytes)});
    } else if (cursor.is_string()) {
      ask(Json::Object{{"cursor", cursor}});
    } else {
      finish(catalog_of(connection_->server(), listed_, connection_->mirrors_parameters(),
                        connection_->secrets()));
    }
  }

  void finish(Listing listing) {
    listing.failure = head(redact(connection_->secrets(), listing.failure), max_failure_bytes);
    std::exchange(done_, {})(std::move(listing));
  }

  std::shared_ptr<McpConnection> connection_;
  std::function<void(Listing)> done_;
  std::vector<Json> listed_;
  int pages_ = 0;
  std::size_t bytes_ = 0;
  Handle pending_;
};

}  // namespace

Handle list_mcp_tools(std::shared_ptr<McpConnection> connection,
                      std::function<void(Listing)> done) {
  return std::make_shared<Lister>(std::move(connection), std::move(done));
}

}  // namespace perdure
