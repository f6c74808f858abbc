#include "support/os/launcher.hpp"

#include <array>
#include <atomic>
#include <cerrno>
#include <csignal>
#include <cstring>
#include <string>
#include <tuple>
#include <vector>

#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "support/os/kernel.hpp"
#include "support/os/shortage.hpp"

namespace perdure {
namespace {

std::atomic<int> launcher_socket = -1;

// One message for each supervisor. The strings can be larger than a message, so they come in a
// file: the program, the directory, the arguments and the environment, each ended by a NUL.
struct Launch {
  Milliseconds deadline = 0;
  std::size_t arguments = 0;
};

// The strings, the three standard streams, the lifeline, and the lock if there is one.
using LaunchDescriptors = std::array<int, 6>;

// The parts of a message point at each other, so it stays where it is.
struct LaunchMessage {
  LaunchMessage() = default;
  LaunchMessage(const LaunchMessage&) = delete;
  LaunchMessage& operator=(const LaunchMessage&) = delete;
  ~LaunchMessage() = default;

  Launch launch;
  iovec data{&launch, sizeof launch};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(LaunchDescriptors))> control{};
  msghdr header{.msg_iov = &data,
                .msg_iovlen = 1,
                .msg_control = control.data(),
                .msg_controllen = control.size()};
};

// Returns how many there were.
std::size_t append_strings(std::string& all, const char* const* strings) {
  std::size_t count = 0;
  for (; strings[count] != nullptr; ++count) {
    all.append(strings[count]).push_back('\0');
  }
  return count;
}

void start_launched(const Launch& launch, const LaunchDescriptors& given) {
  const auto [file, input, output, errors, lifeline, lock] = given;
  std::string all = read_all(file, "a command", SIZE_MAX);
  std::vector<char*> strings;
  for (std::size_t at = 0; at < all.size(); at = all.find('\0', at) + 1) {
    strings.push_back(&all[at]);
  }
  const auto arguments_end = static_cast<std::ptrdiff_t>(2 + launch.arguments);
  strings.insert(strings.begin() + arguments_end, nullptr);
  strings.push_back(nullptr);
  if (start_supervisor({.program = strings[0],
                        .arguments = &strings[2],
                        .environment = &strings[arguments_end + 1],
                        .directory = strings[1],
                        .input = input,
                        .output = output,
                        .errors = errors,
                        .lifeline = lifeline,
                        .lock = lock,
                        .deadline = launch.deadline}) < 0) {
    const SupervisorReport report{.ending = SupervisorReport::Ending::no_setup, .code = errno};
    std::ignore = send(lifeline, &report, sizeof report, MSG_NOSIGNAL);
  }
}

// Like a supervisor, it is out of reach of what is aimed at the runtime, and holds none of its
// descriptors. It ends with the runtime's end of the socket. The kernel reaps its children.
[[noreturn]] void serve_launches(int socket) noexcept {
  sigset_t all;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, nullptr);
  std::signal(SIGCHLD, SIG_IGN);
  setsid();
  prctl(PR_SET_NAME, "tool-launcher");
  raise_descriptor_limit();  // As the server is about to.
  continue_on_news(socket);
  bool is_open = (socket == 0 || close_descriptors(0, socket - 1)) && close_descriptors(socket + 1);
  while (is_open) {
    LaunchMessage message;
    is_open = TEMP_FAILURE_RETRY(recvmsg(socket, &message.header, MSG_CMSG_CLOEXEC)) > 0;
    if (const cmsghdr* rights = is_open ? CMSG_FIRSTHDR(&message.header) : nullptr) {
      LaunchDescriptors given{};
      given.fill(-1);
      std::memcpy(given.data(), CMSG_DATA(rights), rights->cmsg_len - CMSG_LEN(0));
      if ((message.header.msg_flags & MSG_CTRUNC) == 0) {
        start_launched(message.launch, given);
      }
      for (const int descriptor : given) {
        close(descriptor);
      }
    }
  }
  _exit(0);
}

}  // namespace

Launcher::Launcher() {
  std::array<int, 2> ends{};
  if (socketpair(AF_UNIX, SOCK_SEQPACKET | SOCK_CLOEXEC, 0, ends.data()) != 0) {
    return;
  }
  socket_ = Descriptor(ends[0]);
  const Descriptor theirs(ends[1]);
  id_ = fork();
  if (id_ == 0) {
    serve_launches(theirs.get());
  }
  if (id_ > 0) {
    launcher_socket = socket_.get();
  }
}

Launcher::~Launcher() {
  if (id_ > 0) {
    launcher_socket = -1;
    kill(id_, SIGKILL);
    TEMP_FAILURE_RETRY(waitpid(id_, nullptr, 0));
  }
}

bool launch_supervisor(const SupervisorOrders& orders) {
  const int socket = launcher_socket;
  if (socket < 0) {
    return false;
  }
  std::string all;
  append_strings(all, std::array<const char*, 3>{orders.program, orders.directory}.data());
  LaunchMessage message;
  message.launch = {orders.deadline, append_strings(all, orders.arguments)};
  append_strings(all, orders.environment);
  const Descriptor file(memfd_create("command", MFD_CLOEXEC));
  if (!file || pwrite(file.get(), all.data(), all.size(), 0) != std::ssize(all)) {
    return false;
  }
  const LaunchDescriptors given{file.get(),    orders.input,    orders.output,
                                orders.errors, orders.lifeline, orders.lock};
  const std::size_t size = sizeof given - (orders.lock < 0 ? sizeof(int) : 0);
  cmsghdr* rights = CMSG_FIRSTHDR(&message.header);
  rights->cmsg_level = SOL_SOCKET;
  rights->cmsg_type = SCM_RIGHTS;
  rights->cmsg_len = CMSG_LEN(size);
  std::memcpy(CMSG_DATA(rights), given.data(), size);
  message.header.msg_controllen = CMSG_SPACE(size);
  return sendmsg(socket, &message.header, MSG_DONTWAIT | MSG_NOSIGNAL) > 0;
}

}  // namespace perdure
