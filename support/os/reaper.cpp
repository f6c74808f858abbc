#include <array>
#include <cerrno>
#include <memory>
#include <utility>

#include <boost/asio/io_context.hpp>
#include <boost/asio/posix/stream_descriptor.hpp>
#include <poll.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/log.hpp"
#include "support/os/supervisor.hpp"

namespace perdure {
namespace {

using Stream = boost::asio::posix::stream_descriptor;

// Only a process that cannot be killed, such as one that became another user, takes this long.
constexpr int longest_stop = 5000;

// Its pending read owns it. The lifeline reaches its end as the supervisor exits.
class Reaper : public std::enable_shared_from_this<Reaper> {
 public:
  Reaper(EventLoop& loop, EndingSupervisor supervisor)
      : supervisor_(std::move(supervisor)), stream_(loop.io(), supervisor_.lifeline.get()) {}
  Reaper(const Reaper&) = delete;
  Reaper& operator=(const Reaper&) = delete;

  ~Reaper() {
    pollfd end{.fd = stream_.release(), .events = POLLRDHUP};
    if (TEMP_FAILURE_RETRY(poll(&end, 1, longest_stop)) <= 0) {
      log_warning("a process of " + supervisor_.program + " could not be killed, and lives on");
    } else if (supervisor_.id > 0) {
      TEMP_FAILURE_RETRY(waitpid(supervisor_.id, nullptr, 0));
    }
  }

  void read_to_end() {
    stream_.async_read_some(
        boost::asio::buffer(ignored_),
        [self = shared_from_this()](boost::system::error_code end, std::size_t) {
          if (!end) {
            self->read_to_end();
          }
        });
  }

 private:
  EndingSupervisor supervisor_;
  Stream stream_;
  std::array<char, 16> ignored_{};
};

}  // namespace

void reap_later(EventLoop& loop, EndingSupervisor supervisor) {
  std::make_shared<Reaper>(loop, std::move(supervisor))->read_to_end();
}

}  // namespace perdure
