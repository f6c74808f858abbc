#pragma once

#include <exception>
#include <future>

#include "support/os/pool.hpp"

namespace perdure {

// A search is a chain of steps and jobs, of which one is under way at a time. A step runs on the
// loop, and asks a server. A job runs on the pool, uses the store, and names the next step.
template <class Search>
using SearchStep = void (Search::*)();
template <class Search>
using SearchJob = SearchStep<Search> (Search::*)();

// Runs the job, and then the step that it names. If the job throws, the search goes to its
// fail(), with the exception. The search outlives the handle.
template <class Search>
[[nodiscard]] Handle run_off_loop(Pool& pool, Search& search, SearchJob<Search> job) {
  const auto go_on = [&search](std::future<SearchStep<Search>> next) {
    SearchStep<Search> step = nullptr;
    try {
      step = next.get();
    } catch (const std::exception&) {
      search.fail(std::current_exception());
      return;
    }
    (search.*step)();
  };
  return pool.run_borrowing([&search, job] { return (search.*job)(); }, go_on);
}

}  // namespace perdure
