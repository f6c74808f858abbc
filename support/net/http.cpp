#include "support/net/http.hpp"

#include <algorithm>
#include <array>
#include <cerrno>
#include <deque>
#include <map>

#include <arpa/inet.h>
#include <curl/curl.h>
#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <unistd.h>

#include "support/os/certificates.hpp"
#include "support/os/environment.hpp"
#include "support/os/shortage.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using Ending = HttpResponse::Ending;

constexpr long connect_timeout = 10'000;
constexpr long upload_buffer = 262'144;  // curl sends one of these in each round of the loop.

Refusal check_request(const HttpRequest& request) {
  constexpr std::string_view line_ends("\r\n\0", 3);
  for (const auto& [name, value] : request.headers) {
    if ((name + value).find_first_of(line_ends) != std::string::npos) {
      return fmt::format("the header {} holds a line break", brief(name, 100));
    }
  }
  return check_url(request.url);
}

std::string_view advice_for(CURLcode code) {
  if (code != CURLE_PEER_FAILED_VERIFICATION && code != CURLE_SSL_CACERT_BADFILE) {
    return "";
  }
  return system_certificate_file().empty()
             ? " (this machine has no certificates; install its package ca-certificates, or name a "
               "file of them in SSL_CERT_FILE)"
             : " (for a private CA, name its certificate's file in SSL_CERT_FILE)";
}

// One request and its response. curl's callbacks only record; the caller's run from a timer.
class Transfer : public std::enable_shared_from_this<Transfer> {
 public:
  Transfer(EventLoop& loop, HttpRequest request, std::function<void(HttpResponse)> done,
           HttpClient::OnBytes on_bytes)
      : loop_(loop),
        request_(std::move(request)),
        done_(std::move(done)),
        on_bytes_(std::move(on_bytes)) {}
  Transfer(const Transfer&) = delete;
  Transfer& operator=(const Transfer&) = delete;
  ~Transfer() { leave_group(); }

  // It counts itself in `group_size` until it ends.
  void start(CURLM* multi, std::size_t& group_size) {
    group_size_ = &++group_size;
    if (const Refusal refusal = check_request(request_)) {
      fail(*refusal);
      return;
    }
    easy_.reset(curl_easy_init());
    PERDURE_CHECK(easy_ != nullptr);
    set_request();
    set_connection();
    set_callbacks();
    enter_curl(multi);
  }

  void enter_curl(CURLM* multi) {
    response_.shortage = false;
    PERDURE_CHECK(curl_multi_add_handle(multi, easy_.get()) == CURLM_OK);
    multi_ = multi;
    expect_bytes();
  }

  void finish(CURLcode code) {
    if (code == CURLE_OK || response_.ending == Ending::too_large) {
      end();
      return;
    }
    // curl does not say why it could not resolve a name, which takes descriptors too.
    response_.shortage =
        !may_have_sent_ &&
        (response_.shortage || (code == CURLE_COULDNT_RESOLVE_HOST && !has_spare_descriptors()));
    if (response_.shortage && request_.may_wait) {
      idle_ = loop_.after(shortage_pause, [this, multi = multi_] { enter_curl(multi); });
      leave_curl();
    } else {
      fail(fmt::format("{}{}", error_.front() != '\0' ? error_.data() : curl_easy_strerror(code),
                       advice_for(code)));
    }
  }

 private:
  // An option that did not take could be the one that stops a second payment.
  template <class Value>
  void set(CURLoption option, Value value) {
    PERDURE_CHECK(curl_easy_setopt(easy_.get(), option, value) == CURLE_OK);
  }

  void add_header(const std::string& line) {
    headers_.reset(curl_slist_append(headers_.release(), line.c_str()));
    PERDURE_CHECK(headers_ != nullptr);
  }

  void set_request() {
    set(CURLOPT_URL, request_.url.c_str());
    set(CURLOPT_USERAGENT, "perdure");
    bool typed = false;
    for (const auto& [name, value] : request_.headers) {
      // To curl, "Name:" removes a header and "Name;" sends an empty one.
      add_header(value.empty() ? name + ";" : fmt::format("{}: {}", name, value));
      typed = typed || fold_case(name) == "content-type";
    }
    if (request_.body) {
      set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(request_.body->size()));
      set(CURLOPT_POSTFIELDS, request_.body->data());
      set(CURLOPT_UPLOAD_BUFFERSIZE,
          std::min(upload_buffer, static_cast<long>(request_.body->size())));
      if (!request_.signer) {
        add_header("Expect:");  // curl before 8.3 would sign this as if it were a header.
      }
      if (!typed) {
        add_header("Content-Type: application/json");
      }
    }
    if (request_.file >= 0) {
      set_file();
    }
    if (!request_.method.empty()) {
      set(CURLOPT_CUSTOMREQUEST, request_.method.c_str());
    }
    if (request_.signer) {
      set(CURLOPT_AWS_SIGV4, ("aws:amz:" + request_.signer->region + ":s3").c_str());
      set(CURLOPT_USERNAME, request_.signer->key_id.c_str());
      set(CURLOPT_PASSWORD, request_.signer->secret.c_str());
    }
    set(CURLOPT_HTTPHEADER, headers_.get());
  }

  void set_file() {
    struct stat status{};
    PERDURE_CHECK(fstat(request_.file, &status) == 0);
    set(CURLOPT_POST, 1L);
    set(CURLOPT_POSTFIELDSIZE_LARGE, static_cast<curl_off_t>(status.st_size));
    set(CURLOPT_READFUNCTION, on_room);
    set(CURLOPT_READDATA, this);
    set(CURLOPT_UPLOAD_BUFFERSIZE, upload_buffer);
    add_header("Content-Type: application/octet-stream");
    add_header("Expect: 100-continue");
  }

  // CURLOPT_NOSIGNAL stays off, so that curl shields its own writes from SIGPIPE.
  void set_connection() {
    set(CURLOPT_PROTOCOLS_STR, "http,https");
    set(CURLOPT_CONNECTTIMEOUT_MS, connect_timeout);
    set(CURLOPT_TIMEOUT_MS, static_cast<long>(request_.timeout));
    if (request_.send_at_most_once) {
      set(CURLOPT_FRESH_CONNECT, 1L);
      set(CURLOPT_FORBID_REUSE, 1L);
    }
    if (is_loopback(url_host(request_.url))) {
      set(CURLOPT_PROXY, "");
    }
    set_certificates();
  }

  // The curl program reads these variables, but libcurl does not.
  void set_certificates() {
    static const std::string system_file = system_certificate_file();
    const std::string file =
        first_set({request_.ca_variable, "CURL_CA_BUNDLE", "SSL_CERT_FILE"}, system_file);
    if (!file.empty()) {
      set(CURLOPT_CAINFO, file.c_str());
      set(CURLOPT_PROXY_CAINFO, file.c_str());
    }
    // As in OpenSSL, naming a file leaves the system's folder trusted.
    const std::string folder =
        first_set({"SSL_CERT_DIR"}, file == system_file ? "" : system_certificate_folder);
    if (!folder.empty()) {
      set(CURLOPT_CAPATH, folder.c_str());
      set(CURLOPT_PROXY_CAPATH, folder.c_str());
    }
  }

  void set_callbacks() {
    set(CURLOPT_PRIVATE, this);
    set(CURLOPT_ERRORBUFFER, error_.data());
    set(CURLOPT_OPENSOCKETFUNCTION, open_socket);
    set(CURLOPT_OPENSOCKETDATA, this);
    set(CURLOPT_PREREQFUNCTION, on_connected);
    set(CURLOPT_PREREQDATA, this);
    set(CURLOPT_HEADERFUNCTION, on_header);
    set(CURLOPT_HEADERDATA, this);
    set(CURLOPT_WRITEFUNCTION, on_body);
    set(CURLOPT_WRITEDATA, this);
  }

  static curl_socket_t open_socket(void* self, curlsocktype, curl_sockaddr* address) noexcept {
    const int opened = socket(address->family, address->socktype | SOCK_CLOEXEC, address->protocol);
    if (opened < 0 && is_shortage(errno)) {
      static_cast<Transfer*>(self)->response_.shortage = true;
    }
    return opened;
  }

  // Comes after the TLS handshake and before the first byte of the request.
  static int on_connected(void* self, char*, char*, int, int) noexcept {
    static_cast<Transfer*>(self)->may_have_sent_ = true;
    return CURL_PREREQFUNC_OK;
  }

  static std::size_t on_room(char* room, std::size_t, std::size_t size, void* self) noexcept {
    auto* transfer = static_cast<Transfer*>(self);
    transfer->expect_bytes();
    const ssize_t count = read(transfer->request_.file, room, size);
    return count < 0 ? CURL_READFUNC_ABORT : static_cast<std::size_t>(count);
  }

  static std::size_t on_header(char*, std::size_t, std::size_t size, void* self) noexcept {
    static_cast<Transfer*>(self)->expect_bytes();
    return size;
  }

  static std::size_t on_body(char* data, std::size_t, std::size_t size, void* self) noexcept {
    return static_cast<Transfer*>(self)->append({data, size});
  }

  // Keeping fewer bytes than were given makes curl stop.
  std::size_t append(std::string_view bytes) {
    read_head();
    const std::string_view kept = bytes.substr(0, max_response_bytes - response_.body.size());
    response_.body += kept;
    if (kept.size() < bytes.size()) {
      response_.ending = Ending::too_large;
      response_.problem = fmt::format("the response is over {} bytes", max_response_bytes);
    }
    expect_bytes();
    if (on_bytes_) {
      deliver_soon();
    }
    return kept.size();
  }

  void read_head() {
    if (!easy_ || response_.status != 0) {
      return;
    }
    long status = 0;
    curl_easy_getinfo(easy_.get(), CURLINFO_RESPONSE_CODE, &status);
    response_.status = static_cast<int>(status);
    curl_header* header = nullptr;
    while ((header = curl_easy_nextheader(easy_.get(), CURLH_HEADER, -1, header)) != nullptr) {
      response_.headers.push_back({fold_case(header->name), std::string(trim(header->value))});
    }
  }

  void expect_bytes() {
    if (request_.idle_timeout > 0) {
      idle_ = loop_.after(request_.idle_timeout, [this] {
        fail(fmt::format("the server sent nothing for {}", format_duration(request_.idle_timeout)));
      });
    }
  }

  void fail(const std::string& problem) {
    response_.ending = may_have_sent_ ? Ending::lost : Ending::unsent;
    response_.problem = problem;
    end();
  }

  void end() {
    read_head();
    leave_group();
    idle_.reset();
    ended_ = true;
    deliver_soon();
  }

  void leave_curl() {
    if (multi_ != nullptr) {
      curl_multi_remove_handle(std::exchange(multi_, nullptr), easy_.get());
    }
  }

  void leave_group() {
    leave_curl();
    if (group_size_ != nullptr) {
      --*std::exchange(group_size_, nullptr);
    }
  }

  // The response outlives a callback that drops the handle while it looks at it.
  void deliver_soon() {
    if (!delivery_) {
      delivery_ = loop_.after(0, [this] { shared_from_this()->deliver(); });
    }
  }

  // One callback at a time, so that dropping the handle in one cancels the next.
  void deliver() {
    delivery_.reset();
    if (on_bytes_ && delivered_ < response_.body.size()) {
      if (ended_) {
        deliver_soon();
      }
      const std::size_t from = std::exchange(delivered_, response_.body.size());
      on_bytes_(response_, std::string_view(response_.body).substr(from));
    } else if (ended_) {
      done_(std::move(response_));
    }
  }

  EventLoop& loop_;
  HttpRequest request_;
  std::function<void(HttpResponse)> done_;
  HttpClient::OnBytes on_bytes_;
  HttpResponse response_;
  std::size_t delivered_ = 0;
  bool may_have_sent_ = false;
  bool ended_ = false;
  Handle idle_;
  Handle delivery_;
  std::array<char, CURL_ERROR_SIZE> error_{};
  std::unique_ptr<curl_slist, void (*)(curl_slist*)> headers_{nullptr, curl_slist_free_all};
  std::unique_ptr<CURL, void (*)(CURL*)> easy_{nullptr, curl_easy_cleanup};
  CURLM* multi_ = nullptr;  // Set while the transfer is part of it.
  std::size_t* group_size_ = nullptr;
};

// Transfers that share connections. It tells curl when their sockets are ready and its timer is
// due.
class TransferGroup {
 public:
  explicit TransferGroup(EventLoop& loop) : loop_(loop) {
    static const CURLcode started = curl_global_init(CURL_GLOBAL_DEFAULT);
    multi_.reset(started == CURLE_OK ? curl_multi_init() : nullptr);
    if (!multi_) {
      throw Error(Error::Kind::failed, "cannot start libcurl");
    }
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETFUNCTION, on_socket);
    curl_multi_setopt(multi_.get(), CURLMOPT_SOCKETDATA, this);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERFUNCTION, on_timer);
    curl_multi_setopt(multi_.get(), CURLMOPT_TIMERDATA, this);
  }
  TransferGroup(const TransferGroup&) = delete;
  TransferGroup& operator=(const TransferGroup&) = delete;

  Handle send(HttpRequest request, std::function<void(HttpResponse)> done,
              HttpClient::OnBytes on_bytes) {
    auto transfer =
        std::make_shared<Transfer>(loop_, std::move(request), std::move(done), std::move(on_bytes));
    transfer->start(multi_.get(), size_);
    return transfer;
  }

  // The transfers that have not ended.
  [[nodiscard]] std::size_t size() const { return size_; }

 private:
  static int on_socket(CURL*, curl_socket_t socket, int wanted, void* self, void*) noexcept {
    static_cast<TransferGroup*>(self)->watch(socket, wanted);
    return 0;
  }

  static int on_timer(CURLM*, long delay, void* self) noexcept {
    static_cast<TransferGroup*>(self)->wake_after(delay);
    return 0;
  }

  void watch(curl_socket_t socket, int wanted) {
    watches_.erase(socket);
    if (wanted == CURL_POLL_REMOVE) {
      return;
    }
    watches_[socket] = loop_.watch(
        socket, {.read = (wanted & CURL_POLL_IN) != 0, .write = (wanted & CURL_POLL_OUT) != 0},
        [this, socket](EventLoop::Readiness ready) {
          advance(socket,
                  (ready.read ? CURL_CSELECT_IN : 0) | (ready.write ? CURL_CSELECT_OUT : 0));
        });
  }

  void wake_after(long delay) {
    timer_ = delay < 0 ? nullptr : loop_.after(delay, [this] { advance(CURL_SOCKET_TIMEOUT, 0); });
  }

  void advance(curl_socket_t socket, int events) {
    int count = 0;
    const CURLMcode code = curl_multi_socket_action(multi_.get(), socket, events, &count);
    if (code != CURLM_OK) {
      throw Error(Error::Kind::failed, fmt::format("libcurl: {}", curl_multi_strerror(code)));
    }
    while (const CURLMsg* message = curl_multi_info_read(multi_.get(), &count)) {
      void* transfer = nullptr;
      curl_easy_getinfo(message->easy_handle, CURLINFO_PRIVATE, &transfer);
      static_cast<Transfer*>(transfer)->finish(message->data.result);
    }
    // Some versions of curl do not ask again for a timer that came a moment too early.
    long delay = -1;
    curl_multi_timeout(multi_.get(), &delay);
    wake_after(delay);
  }

  EventLoop& loop_;
  std::size_t size_ = 0;
  std::map<curl_socket_t, Handle> watches_;
  Handle timer_;
  // Last, because closing its connections calls back.
  std::unique_ptr<CURLM, CURLMcode (*)(CURLM*)> multi_{nullptr, curl_multi_cleanup};
};

}  // namespace

bool is_loopback(const std::string& host) {
  const std::string name = fold_case(host);
  in_addr address{};
  if (inet_pton(AF_INET, name.c_str(), &address) == 1) {
    return ntohl(address.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
  }
  return name == "localhost" || name.ends_with(".localhost") || name == "[::1]";
}

// curl looks through all of a group's connections for each request, so groups are small. The first
// is made on first use: starting the TLS library would slow down commands that send nothing.
class HttpClient::Transfers {
 public:
  explicit Transfers(EventLoop& loop) : loop_(loop) {}

  TransferGroup& group_with_room() {
    constexpr std::size_t most_transfers = 100;  // As many as HTTP/2 usually has on a connection.
    // After a rush, this closes the connections that are left over, but for one spare group.
    while (groups_.size() > 2 && groups_.back().size() + groups_[groups_.size() - 2].size() == 0) {
      groups_.pop_back();
    }
    const auto found = std::ranges::find_if(
        groups_, [](const TransferGroup& group) { return group.size() < most_transfers; });
    return found != groups_.end() ? *found : groups_.emplace_back(loop_);
  }

 private:
  EventLoop& loop_;
  std::deque<TransferGroup> groups_;
};

HttpClient::HttpClient(EventLoop& loop) : transfers_(std::make_unique<Transfers>(loop)) {}

HttpClient::~HttpClient() = default;

Handle HttpClient::send(HttpRequest request, std::function<void(HttpResponse)> done,
                        OnBytes on_bytes) {
  return transfers_->group_with_room().send(std::move(request), std::move(done),
                                            std::move(on_bytes));
}

}  // namespace perdure
