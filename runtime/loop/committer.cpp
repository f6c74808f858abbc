#include "runtime/loop/committer.hpp"

#include <algorithm>
#include <iterator>
#include <utility>

#include <sys/eventfd.h>

#include "support/os/threads.hpp"

namespace perdure {

struct Committer::Request {
  Journal* journal;
  Done done;
  DraftCommit draft;
  Seq last = 0;                  // Of the draft's events.
  SideThread* writer = nullptr;  // While that has it.
  std::exception_ptr failure;
  bool dropped = false;
};

Committer::Committer(EventLoop& loop) : loop_(&loop), bell_(new_eventfd()) {}

Handle Committer::commit(Journal& journal, Done done) {
  const auto request = std::make_shared<Request>(Request{&journal, std::move(done)});
  Handle handle(request.get(), [request](Request*) {
    request->dropped = true;
    if (request->writer != nullptr) {
      request->writer->wait();
    }
  });
  waiting_.push_back(request);
  SideThread* writer = journal.store().writer();
  if (writer != nullptr && should_hand_over()) {
    hand_over(*writer);
  } else if (!due_) {
    due_ = loop_->after(0, [this] { commit_here(); });
  }
  return handle;
}

// A session that is alone would only wait for the thread to wake. One that stops must be let go
// before a client can read that and act on it, so the loop must not go on during its commit.
bool Committer::should_hand_over() const {
  return waiting_.size() + handed_over_ > 1 &&
         std::ranges::all_of(waiting_, [](const auto& request) {
           return request->dropped ||
                  request->journal->session().lifecycle.run_state.status == Status::running;
         });
}

Committer::Group Committer::take_waiting() {
  std::erase_if(waiting_, [](const auto& request) { return request->dropped; });
  for (const auto& request : waiting_) {
    request->draft = request->journal->take_draft();
    request->last = request->journal->session().seq;
  }
  return std::exchange(waiting_, {});
}

void Committer::commit_here() {
  due_.reset();
  const Group group = take_waiting();
  store(group);
  report(group);
}

void Committer::hand_over(SideThread& writer) {
  const std::scoped_lock lock(mutex_);
  if (queued_.empty()) {
    writer.post([this] { commit_queued(); });
  }
  for (auto& request : take_waiting()) {
    request->writer = &writer;
    queued_.push_back(std::move(request));
    ++handed_over_;
  }
  if (!listening_) {
    listening_ =
        loop_->watch(bell_.get(), {.read = true}, [this](EventLoop::Readiness) { collect(); });
  }
}

// On the writer thread.
void Committer::commit_queued() {
  std::unique_lock lock(mutex_);
  Group group = std::exchange(queued_, {});
  lock.unlock();
  try {
    store(group);
  } catch (const std::exception&) {
    for (const auto& request : group) {
      request->failure = std::current_exception();
    }
  }
  lock.lock();
  std::ranges::move(group, std::back_inserter(finished_));
  eventfd_write(bell_.get(), 1);
}

void Committer::collect() {
  std::unique_lock lock(mutex_);
  const Group group = std::exchange(finished_, {});
  eventfd_t rings = 0;
  eventfd_read(bell_.get(), &rings);
  lock.unlock();
  handed_over_ -= group.size();
  for (const auto& request : group) {
    request->writer = nullptr;
  }
  if (handed_over_ == 0) {
    listening_.reset();
  }
  report(group);
}

void Committer::store(const Group& group) {
  if (group.empty()) {
    return;
  }
  std::vector<Write> writes;
  for (const auto& request : group) {
    compress_batches(request->draft);
    writes.push_back({&request->journal->owner(), &request->draft});
  }
  try {
    group.front()->journal->store().commit_all(writes);
  } catch (const Error&) {
    if (group.size() == 1) {
      group.front()->failure = std::current_exception();
      return;
    }
    // One session's trouble, such as a later owner, must not stop the others.
    for (const auto& request : group) {
      store({request});
    }
  }
}

// A callback may drop any of the requests after its own.
void Committer::report(const Group& group) {
  for (const auto& request : group) {
    if (!request->dropped) {
      if (!request->failure) {
        request->journal->note_committed(request->last);
      }
      request->done(request->failure);
    }
  }
}

}  // namespace perdure
