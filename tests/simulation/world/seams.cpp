#include "world/seams.hpp"

#include <filesystem>

#include <fmt/format.h>
#include <zstd.h>

#include "checkpoints/packing.hpp"
#include "checkpoints/workspace/manifest.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/server/http/server.hpp"
#include "support/hash.hpp"
#include "support/os/pool.hpp"

namespace perdure {

using sim::seams;

Milliseconds wall_clock() { return seams.now; }

std::string random_name(std::size_t length) {
  return fmt::format("{:n>{}}", ++seams.names, length);
}

// A real one differs from run to run, and with each directory that undoing a cleanup makes anew.
std::uint64_t identity_of(const std::string& directory) {
  return std::filesystem::is_directory(directory) ? checksum(directory) : 0;
}

// The same format at its fastest setting, which saves a tenth of a schedule's time.
std::string compress(std::string_view text) {
  static const std::unique_ptr<ZSTD_CCtx, decltype(&ZSTD_freeCCtx)> context(ZSTD_createCCtx(),
                                                                            ZSTD_freeCCtx);
  std::string bytes(ZSTD_compressBound(text.size()), '\0');
  bytes.resize(ZSTD_compressCCtx(context.get(), bytes.data(), bytes.size(), text.data(),
                                 text.size(), ZSTD_minCLevel()));
  return bytes;
}

struct EventLoop::Context {};
EventLoop::EventLoop() = default;
EventLoop::~EventLoop() = default;

// These keep the signatures of members that have state.
// NOLINTBEGIN(readability-convert-member-functions-to-static)

Handle EventLoop::after(Milliseconds delay, std::function<void()> callback) {
  return seams.process->after(delay, std::move(callback));
}

Handle EventLoop::on_signals(const std::vector<int>&, std::function<void(int)> callback) {
  return seams.process->on_signals(std::move(callback));
}

void EventLoop::run_until(const std::function<bool()>& finished) {
  seams.process->run_until(finished);
}

struct Pool::Threads {};
Pool::Pool(EventLoop&, std::size_t, const char*) {}
Pool::~Pool() = default;

Handle Pool::submit(Work work, std::function<void()> done, OnDrop) {
  return seams.process->job([work = std::move(work)] { work({}); }, std::move(done));
}

class HttpClient::Transfers {};
HttpClient::HttpClient(EventLoop&) {}
HttpClient::~HttpClient() = default;

Handle HttpClient::send(HttpRequest request, std::function<void(HttpResponse)> done,
                        OnBytes on_bytes) {
  return seams.process->send(std::move(request), std::move(done), std::move(on_bytes));
}

// NOLINTEND(readability-convert-member-functions-to-static)

Listener listen(EventLoop&, const std::string&, int port, HttpHandlers handlers) {
  return {port, seams.process->listen(std::move(handlers))};
}

// NOLINTNEXTLINE(performance-unnecessary-value-param)
std::unique_ptr<ToolRunner> local_tools(EventLoop&, Pool&, HttpClient&, ToolSite) {
  return seams.process->tools();
}

}  // namespace perdure
