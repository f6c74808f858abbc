#pragma once

// What an operator can see and do about the webhooks that no receiver has taken yet.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/types/requester.hpp"

namespace perdure {

struct WebhooksRequest {
  std::size_t limit = 100;
};
BOOST_DESCRIBE_STRUCT(WebhooksRequest, (), (limit))

struct WebhookView {
  std::string id;
  std::string event;
  std::string session;
  std::string url;
  std::string created_at;
  int attempts = 0;
  std::optional<std::string> retry_at;  // These two, once an attempt has failed.
  std::optional<std::string> problem;
};
BOOST_DESCRIBE_STRUCT(WebhookView, (),
                      (id, event, session, url, created_at, attempts, retry_at, problem))

struct Webhooks {
  std::vector<WebhookView> data;
  bool has_more = false;
};
BOOST_DESCRIBE_STRUCT(Webhooks, (), (data, has_more))

// By receiver, and then in the order in which they will be tried.
[[nodiscard]] Webhooks list_webhooks(const Requester& who, const WebhooksRequest& request);

struct DropWebhooksRequest {
  std::string url;
  static constexpr std::array required = {"url"};
};
BOOST_DESCRIBE_STRUCT(DropWebhooksRequest, (), (url))

struct DroppedWebhooks {
  std::size_t dropped = 0;
};
BOOST_DESCRIBE_STRUCT(DroppedWebhooks, (), (dropped))

// Gives up all that wait for this URL. It waits for the attempts that are under way.
DroppedWebhooks drop_webhooks(const Requester& who, const DropWebhooksRequest& request);

}  // namespace perdure
