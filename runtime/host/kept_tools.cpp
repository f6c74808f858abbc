#include "runtime/host/kept_tools.hpp"

#include <optional>
#include <utility>

#include "checkpoints/reader.hpp"
#include "tools/mcp/call.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_kept = 64;
constexpr Milliseconds sweep_interval = 1000;

// It removes itself from the host.
class KeptTools {
 public:
  KeptTools(Host& host, const Journal& journal, std::shared_ptr<Toolbox> toolbox)
      : host_(&host),
        id_(journal.id()),
        seq_(journal.session().seq),
        toolbox_(std::move(toolbox)),
        expiry_(host.loop.after(longest_hold, [this] { leave(); })) {
    look_soon();
  }

  [[nodiscard]] const std::shared_ptr<Toolbox>& toolbox() const { return toolbox_; }

 private:
  void leave() { host_->kept_tools.erase(std::string(id_)); }

  void look_soon() {
    pending_ = host_->loop.after(sweep_interval, [this] {
      pending_ = host_->store_pool.run(
          [store = host_->storage->store.get(), id = id_, seq = seq_] {
            try {
              const std::optional<Log> log = open_log(*store, id);
              return !log || log->head.seq != seq;
            } catch (const std::exception&) {
              return true;
            }
          },
          [this](std::future<bool> has_gone_on) { weigh(has_gone_on.get()); });
    });
  }

  // Another owner waits for the server to end. This host may itself be about to run the session,
  // though, so it takes two looks.
  void weigh(bool has_gone_on) {
    if (has_gone_on && had_gone_on_) {
      leave();
      return;
    }
    had_gone_on_ = has_gone_on;
    look_soon();
  }

  Host* host_;
  std::string id_;
  Seq seq_;
  std::shared_ptr<Toolbox> toolbox_;
  bool had_gone_on_ = false;
  Handle expiry_;
  Handle pending_;
};

}  // namespace

void keep_tools(Host& host, const Journal& journal, std::shared_ptr<Toolbox> toolbox) {
  if (host.kept_tools.size() < max_kept) {
    host.kept_tools[journal.id()] = std::make_shared<KeptTools>(host, journal, std::move(toolbox));
  }
}

RunOptions with_kept_tools(Host& host, const std::string& session, RunOptions options) {
  if (const auto kept = host.kept_tools.extract(session)) {
    options.toolbox = std::static_pointer_cast<KeptTools>(kept.mapped())->toolbox();
  }
  return options;
}

}  // namespace perdure
