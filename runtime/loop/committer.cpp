#include "runtime/loop/committer.hpp"

#include <utility>

namespace perdure {

struct Committer::Request {
  enum class Stage { queued, storing, over };

  Journal* journal;
  DraftCommit draft;
  std::exception_ptr failure;
  Stage stage = Stage::queued;
};

// Each request has a job, and the first job to run stores the requests of those behind it too.
Handle Committer::commit(Journal& journal, Done done) {
  const auto request = std::make_shared<Request>(Request{&journal, journal.take_draft()});
  const Handle queued(request.get(), [this, request](Request*) { withdraw(*request); });
  {
    const std::scoped_lock lock(mutex_);
    queued_.push_back(request.get());
  }
  const auto report = [request, last = journal.session().seq,
                       done = std::move(done)](std::future<void>) {
    if (!request->failure) {
      request->journal->note_committed(last);
    }
    done(request->failure);
  };
  return std::make_shared<std::pair<Handle, Handle>>(
      queued, thread_.run([this, request] { store_queued(*request); }, report));
}

// On the commit thread.
void Committer::store_queued(const Request& mine) {
  std::unique_lock lock(mutex_);
  if (mine.stage != Request::Stage::queued) {
    return;
  }
  const Group group = std::exchange(queued_, {});
  for (Request* request : group) {
    request->stage = Request::Stage::storing;
  }
  lock.unlock();
  store(group);
  lock.lock();
  for (Request* request : group) {
    request->stage = Request::Stage::over;
  }
  stored_.notify_all();
}

void Committer::withdraw(Request& request) {
  std::unique_lock lock(mutex_);
  if (request.stage == Request::Stage::queued) {
    std::erase(queued_, &request);
  }
  stored_.wait(lock, [&] { return request.stage != Request::Stage::storing; });
  request.stage = Request::Stage::over;
}

void Committer::store(const Group& group) {
  try {
    std::vector<Write> writes;
    for (Request* request : group) {
      compress_batches(request->draft);
      writes.push_back({&request->journal->owner(), &request->draft});
    }
    group.front()->journal->store().commit_all(writes);
  } catch (const Error&) {
    if (group.size() == 1) {
      group.front()->failure = std::current_exception();
      return;
    }
    // One session's trouble, such as a later owner, must not stop the others.
    for (Request* request : group) {
      store({request});
    }
  } catch (const std::exception&) {
    for (Request* request : group) {
      request->failure = std::current_exception();
    }
  }
}

}  // namespace perdure
