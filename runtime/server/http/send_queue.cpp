#include "runtime/server/http/send_queue.hpp"

#include <algorithm>
#include <utility>

#include <unistd.h>

namespace perdure {

void SendQueue::end_with(Descriptor file) {
  file_ = std::move(file);
  lseek(file_.get(), 0, SEEK_SET);
}

std::string_view SendQueue::next(std::size_t most) {
  if (sent_ == leaving_.size()) {
    leaving_ = std::exchange(waiting_, {});
    sent_ = 0;
  }
  if (leaving_.empty() && file_) {
    leaving_.resize(most);
    leaving_.resize(std::max<ssize_t>(read(file_.get(), leaving_.data(), most), 0));
  }
  if (leaving_.empty()) {
    file_ = {};
  }
  return std::string_view(leaving_).substr(sent_, most);
}

}  // namespace perdure
