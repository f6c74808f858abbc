#include "stories/story.hpp"

namespace perdure::sim {
namespace {

constexpr bool with_files = true;

std::string payer() { return scripted_model + scripted_tool("pay"); }

void pay_once_more(Story& sim) {
  sim.will_call({call_of("pay")});
  sim.say("Pay.");
  sim.run_until_idle();
}

}  // namespace

TEST_CASE("a move that is cut short never leaves both a bundle and a source that can run") {
  Story sim(payer());
  pay_once_more(sim);
  const Boundary where = GENERATE(Boundary::before_commit, Boundary::after_commit);
  sim.will_suffer(GENERATE(Mishap::crash, Mishap::failure), where);

  sim.export_move();

  CHECK_FALSE(sim.has_bundle());
  CHECK(sim.status() == (where == Boundary::before_commit ? Status::done : Status::moved));
  sim.export_move();
  sim.import_bundle();
  CHECK(sim.status() == Status::done);
}

TEST_CASE("a session that comes back keeps its files, even if the import seems to fail") {
  Story sim(payer(), with_files);
  pay_once_more(sim);
  sim.export_move();
  sim.import_bundle();
  pay_once_more(sim);
  const Files files = files_in(sim.stored().config.workspace.path);
  sim.export_move();
  sim.will_suffer(Mishap::failure, Boundary::after_commit, 2);

  sim.import_bundle();

  REQUIRE(sim.status() == Status::done);
  CHECK(files_in(sim.stored().config.workspace.path).at("pay") == files.at("pay"));
}

TEST_CASE("a fork has its files, even if its commit seems to fail") {
  Story sim(payer(), with_files);
  pay_once_more(sim);
  const Files files = files_in(sim.stored().config.workspace.path);
  sim.will_suffer(Mishap::failure, Boundary::after_commit);

  sim.fork(1);

  sim.choose(sim.lives().at(1));
  CHECK(files_in(sim.stored().config.workspace.path) == Files{{"pay", files.at("pay")}});
}

TEST_CASE("an owner that wakes after a move cannot report its payment, and nobody repeats it") {
  Story sim(payer());
  sim.will_call({call_of("pay")});
  sim.say("Pay.");
  sim.run_until_tool_acts();
  sim.freeze_owner();
  sim.export_move();
  sim.import_bundle();

  sim.thaw_stale_owner();
  sim.resume_until_idle();

  CHECK(sim.times_acted("pay") == 1);
  CHECK(sim.outcomes() == std::vector{Outcome::unknown});
}

}  // namespace perdure::sim
