#pragma once

// The table `keys` as ordered keys. A transaction holds nothing in the database: it keeps what it
// has read and written, and sends its writes in one call, which fails if a key that it watches has
// changed. It then runs again. A read sees one instant only within each round trip.

#include <functional>
#include <utility>

#include "checkpoints/keys.hpp"
#include "checkpoints/postgres/values.hpp"

namespace perdure {

class RemoteKeys final : public OrderedKeys {
 public:
  // These run the statement `keys`, and the function `write_keys`, with the given parameters.
  using Fetch = std::function<Rows(const Parameters&)>;
  using Send = std::function<bool(const Parameters&)>;

  RemoteKeys(Fetch fetch, Send send) : fetch_(std::move(fetch)), send_(std::move(send)) {}

  void read(const std::function<void(const Transaction&)>& body) override;
  void write(const std::function<void(Transaction&)>& body) override { write(body, send_); }

  // For writes that are part of another function's transaction. False has `body` run again.
  void write(const std::function<void(Transaction&)>& body, const Send& send);

 private:
  Fetch fetch_;
  Send send_;
};

}  // namespace perdure
