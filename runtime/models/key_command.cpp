#include "runtime/models/key_command.hpp"

#include <algorithm>
#include <filesystem>
#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <utility>
#include <vector>

#include <fmt/format.h>

#include "runtime/models/protocols/protocol.hpp"
#include "support/os/environment.hpp"
#include "support/os/process.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr Milliseconds command_timeout = 60'000;
constexpr std::size_t max_key_bytes = 16'384;

struct Key {
  std::string value;
  std::string problem;  // Why there is none.
};

using OnKey = std::function<void(const Key&)>;
using CommandId = std::pair<std::vector<std::string>, std::string>;

// One run of a command. Those who wait for it own it, so it ends when the last of them does.
struct Renewal {
  Handle process;
  std::vector<std::weak_ptr<OnKey>> waiters;
};

struct Keys {
  std::mutex mutex;
  std::map<CommandId, std::string> latest;
  // A run belongs to one loop, and only that loop's thread looks inside it.
  std::map<std::pair<const EventLoop*, CommandId>, std::weak_ptr<Renewal>> renewals;
};

Keys& keys() {
  static Keys all;
  return all;
}

// What it printed is never shown, since a part of it may be a key.
Key key_from(const ProcessResult& result, const std::string& program) {
  const std::string value(trim(without_byte_order_mark(result.output.bytes)));
  std::string problem = result.problem;
  if (result.ending == ProcessResult::Ending::exited && result.status != 0) {
    problem = fmt::format("exit status {}", result.status);
  } else if (result.ending == ProcessResult::Ending::exited) {
    const bool is_one_word = std::ranges::all_of(value, [](char c) { return c > ' ' && c <= '~'; });
    if (!value.empty() && value.size() <= max_key_bytes && is_one_word) {
      add_secret("API_KEY", value);
      return {value};
    }
    problem = "it has to print the key and nothing else";
  }
  const std::string said = redact({{"KEY", value}}, to_utf8(result.errors.bytes));
  return {.problem = fmt::format("api_key_command ({}) gave no key: {}. {}", program, problem,
                                 brief(trim(said), 500))};
}

// Not in the workspace, where the model can write. On another machine the folder may be missing.
ProcessRequest process_for(const KeyCommand& command) {
  std::error_code absent;
  return {.words = command.words,
          .environment = whole_environment(),
          .directory =
              std::filesystem::is_directory(command.directory, absent) ? command.directory : "/",
          .timeout = command_timeout};
}

void finish_renewal(const EventLoop* loop, const CommandId& id, const Key& key) {
  std::unique_lock lock(keys().mutex);
  keys().latest[id] = key.value;
  const std::shared_ptr<Renewal> renewal = keys().renewals.extract({loop, id}).mapped().lock();
  lock.unlock();
  for (const std::weak_ptr<OnKey>& waiter : renewal->waiters) {
    if (const std::shared_ptr<OnKey> tell = waiter.lock()) {
      (*tell)(key);
    }
  }
}

// Gives the latest key, unless that is the one that was `refused`.
Handle fetch_key(EventLoop& loop, const KeyCommand& command, const std::string& refused,
                 OnKey done) {
  const CommandId id{command.words, command.directory};
  const std::scoped_lock lock(keys().mutex);
  std::string& latest = keys().latest[id];
  if (!latest.empty() && latest != refused) {
    return loop.after(0, [done = std::move(done), key = Key{latest}] { done(key); });
  }
  latest.clear();
  std::weak_ptr<Renewal>& running = keys().renewals[{&loop, id}];
  std::shared_ptr<Renewal> renewal = running.lock();
  if (!renewal) {
    running = renewal = std::make_shared<Renewal>();
    renewal->process =
        run_process(loop, process_for(command), [at = &loop, id](const ProcessResult& result) {
          finish_renewal(at, CommandId(id), key_from(result, id.first.front()));
        });
  }
  const auto waiter = std::make_shared<OnKey>(std::move(done));
  renewal->waiters.push_back(waiter);
  return std::make_shared<std::pair<Handle, Handle>>(renewal, waiter);
}

// Google and AWS can say with a 400 that a key has expired.
bool refuses_key(const HttpResponse& response) {
  return response.status == 401 || response.status == 403 ||
         (response.status == 400 &&
          fold_case(head(response.body, 2000)).find("expired") != std::string::npos);
}

class KeyedRequest {
 public:
  KeyedRequest(EventLoop& loop, HttpClient& http, ModelSettings model, HttpRequest request,
               std::function<void(HttpResponse)> done, HttpClient::OnBytes on_bytes)
      : loop_(&loop),
        http_(&http),
        model_(std::move(model)),
        request_(std::move(request)),
        done_(std::move(done)),
        on_bytes_(std::move(on_bytes)) {
    get_key();
  }

 private:
  void get_key() {
    pending_ = fetch_key(*loop_, model_.api_key_command, key_, [this](const Key& key) {
      if (key.value.empty()) {
        finish({.ending = HttpResponse::Ending::unsent, .problem = key.problem});
      } else if (key.value == key_) {
        finish(std::move(refusal_));
      } else {
        key_ = key.value;
        send();
      }
    });
  }

  void send() {
    HttpRequest request = request_;
    request.headers.push_back(key_header(model_, key_));
    const auto conclude = [this](HttpResponse response) {
      if (refusal_.status == 0 && refuses_key(response)) {
        refusal_ = std::move(response);
        get_key();
      } else {
        finish(std::move(response));
      }
    };
    pending_ = http_->send(std::move(request), conclude, on_bytes_);
  }

  // The callback may drop this object.
  void finish(HttpResponse response) { std::exchange(done_, {})(std::move(response)); }

  EventLoop* loop_;
  HttpClient* http_;
  ModelSettings model_;
  HttpRequest request_;
  std::function<void(HttpResponse)> done_;
  HttpClient::OnBytes on_bytes_;
  std::string key_;       // The one that was last sent.
  HttpResponse refusal_;  // Of the first key, if it was refused.
  Handle pending_;
};

}  // namespace

Handle send_with_key(EventLoop& loop, HttpClient& http, const ModelSettings& model,
                     HttpRequest request, std::function<void(HttpResponse)> done,
                     HttpClient::OnBytes on_bytes) {
  if (model.api_key_command.words.empty()) {
    return http.send(std::move(request), std::move(done), std::move(on_bytes));
  }
  return std::make_shared<KeyedRequest>(loop, http, model, std::move(request), std::move(done),
                                        std::move(on_bytes));
}

}  // namespace perdure
