#include "runtime/host/meter.hpp"

#include <fmt/format.h>

#include "checkpoints/kept_usage.hpp"
#include "support/hash.hpp"
#include "support/log.hpp"

namespace perdure {

Meter::~Meter() {
  writing_.reset();
  write();
}

void Meter::add(const std::string& agent, const std::string& user, const Usage& usage) {
  if (store_ == nullptr || usage == Usage()) {
    return;
  }
  const Milliseconds now = wall_clock();
  {
    const std::scoped_lock lock(mutex_);
    unwritten_.push_back({random_name(16), 1, now, now, agent, user, usage});
  }
  has_news_ = true;
  begin_writing();
}

void Meter::begin_writing() {
  if (writing_ || !has_news_) {
    return;
  }
  has_news_ = false;
  writing_ = pool_->run_borrowing([this] { write(); },
                                  [this](const std::future<void>&) {
                                    writing_.reset();
                                    begin_writing();
                                  });
}

void Meter::write() noexcept {
  try {
    std::unique_lock lock(mutex_);
    const std::vector<DailyUsage> days = unwritten_;
    lock.unlock();
    if (!days.empty()) {
      keep_usage(*store_, days);
    }
    lock.lock();
    unwritten_.erase(unwritten_.begin(), unwritten_.begin() + std::ssize(days));
  } catch (const std::exception& error) {
    log_warning(fmt::format("some usage could not be stored: {}", error.what()));
  }
}

}  // namespace perdure
