#pragma once

#include <string>
#include <vector>

#include "state/session.hpp"

namespace perdure::sim {

// Promise 3, and the part of promise 2 that is about the prompt. `stored` is what the log has.
class RequestReferee {
 public:
  void recorded(const std::vector<Entry>& log);  // For its last entry.
  void forked();

  // A request may be sent while its commit is under way, and is judged once that is stored.
  [[nodiscard]] bool is_recorded(const Session& stored, const std::string& request) const;
  void asked(const Session& stored, const std::vector<Entry>& log, const std::string& request);
  static void asked_for_summary(const Session& stored, const std::string& request);
  void served(ModelReplied whole_reply) { served_.push_back(std::move(whole_reply)); }
  void check_reply(const ModelReplied& reply);

  [[nodiscard]] bool has_unheard() const { return !unheard_.empty(); }
  [[nodiscard]] const std::string& last_request() const { return last_request_; }

 private:
  std::vector<std::string> unheard_;  // Messages that no request has carried.
  std::string recorded_hash_;
  std::string last_request_;
  std::vector<ModelReplied> served_;  // And not stored yet.
  Seq summarized_ = 0;
  bool prompt_may_change_ = false;
};

}  // namespace perdure::sim
