#include "simulation.hpp"

#include <fstream>
#include <utility>

#include "runtime/operations/inbox.hpp"

namespace perdure {
namespace {

constexpr const char* session_id = "story";

// Not an Error, so that the runtime can no more handle it than a SIGKILL.
struct Crash : std::exception {};

template <class T>
T take_first(std::deque<T>& queue) {
  T first = std::move(queue.front());
  queue.pop_front();
  return first;
}

}  // namespace

std::string scripted_tool(const std::string& name, const std::string& keys) {
  return "\n[tools." + name + "]\ncommand = ['true']\n" + keys + "\n";
}

ProposedCall call_of(const std::string& tool, const std::string& arguments) {
  return {.tool = tool, .arguments = arguments};
}

// The real store, with a boundary on each side of a commit.
class Simulation::WatchedStore final : public Store {
 public:
  explicit WatchedStore(Simulation& sim)
      : sim_(&sim), real_(open_lmdb_store(sim.place_.directory, Access::write)) {}

  void commit_all(const std::vector<Write>& writes) override {
    sim_->cross(Boundary::before_commit);
    real_->commit_all(writes);
    ++sim_->commits_;
    sim_->referee_.committed(sim_->log(), sim_->journal_->session());
    sim_->cross(Boundary::after_commit);
  }

  Ownership own(const std::string& id) override { return real_->own(id); }
  bool is_owned(const std::string& id) override { return real_->is_owned(id); }
  std::vector<Ownership> claim(const std::vector<std::string>& agents,
                               const std::set<std::string>& except, std::size_t count) override {
    return real_->claim(agents, except, count);
  }
  [[nodiscard]] bool is_shared() const override { return false; }
  void confirm(const Ownership&) override {}
  std::vector<Letter> inbox(const Ownership& owner) override { return real_->inbox(owner); }
  int bell() override { return -1; }
  std::vector<std::string> leftovers() override { return real_->leftovers(); }
  NoteStore& notes() override { return real_->notes(); }
  void remove(const Ownership& owner) override { real_->remove(owner); }
  bool post(const std::string& id, const Letter& letter) override {
    return real_->post(id, letter);
  }
  std::vector<std::string> sessions(const std::string& prefix) override {
    return real_->sessions(prefix);
  }
  std::vector<Listed> recent(const Listed& after, std::size_t count) override {
    return real_->recent(after, count);
  }
  std::optional<Head> head(const std::string& id) override { return real_->head(id); }
  Batch batch_holding(const std::string& id, Seq seq) override {
    return real_->batch_holding(id, seq);
  }
  std::string blob(const std::string& hash) override { return real_->blob(hash); }
  std::optional<Snapshot> snapshot(const std::string& id, int turn) override {
    return real_->snapshot(id, turn);
  }

 private:
  Simulation* sim_;
  std::unique_ptr<Store> real_;
};

Simulation::Simulation(const std::string& agent_toml)
    : improvise([](const ModelRequest&) { return ModelReplied{.text = "Done."}; }),
      improvise_attempt([] { return Attempt(); }),
      check_can_tell([] { return true; }),
      mishap_at([](Boundary) { return Mishap::none; }),
      agent_file_(write_agent_file(agent_toml)),
      place_{.directory = scratch_.path() / "store"} {
  place_.store = std::make_unique<WatchedStore>(*this);
}

Simulation::~Simulation() = default;

std::string Simulation::write_agent_file(const std::string& toml) const {
  const std::string path = scratch_.path() / "agent.toml";
  std::ofstream(path) << toml;
  return path;
}

void Simulation::will_call(std::vector<ProposedCall> calls) {
  replies.emplace_back(ModelReplied{.calls = std::move(calls)});
}

// People.

void Simulation::say(const std::string& message) { resume({.message = message}); }

void Simulation::resume(Input input) {
  end_process();
  input.id = session_id;
  if (!first_input_) {
    first_input_ = input;
    first_input_->agent_file = agent_file_;
  }
  referee_.expect_agent_change(!exists() || !input.agent_file.empty() || !input.variables.empty());
  in_process([&] {
    journal_.emplace(exists() ? resume_session(place_, input)
                              : begin_session(place_, *first_input_));
    driver_.emplace(*journal_,
                    World{.model = [this](const ModelSettings&) -> Model& { return *this; },
                          .tools = this,
                          .now = [this] { return ++now_; }},
                    Observer{.on_entry = [this](const Session&, const Entry& entry) {
                      referee_.require(entry.seq <= referee_.stored().seq,
                                       "an observer hears only of what is durable");
                    }});
    driver_->advance();
  });
}

void Simulation::decide(const Event& decision) {
  post_decision(place_, session_id, decision);
  referee_.posted(decision);
}

void Simulation::settle_truthfully(const std::string& call) {
  const bool happened = referee_.times_acted(call) > 0;
  decide(Settled{.call = call, .happened = happened, .result = happened ? "settled" : ""});
}

// The world.

std::size_t Simulation::pending() {
  std::erase_if(pending_, [](const std::weak_ptr<Moves>& moves) { return moves.expired(); });
  return pending_.size();
}

void Simulation::move(std::size_t index) {
  referee_.require(index < pending(), "something is under way");
  const std::function<void()> next = take_first(*pending_[index].lock());
  in_process(next);
}

void Simulation::poll_inbox() {
  if (driver_) {
    in_process([&] { driver_->advance(); });
  }
}

void Simulation::wind_down() {
  if (driver_) {
    winding_down_ = true;
    in_process([&] { driver_->wind_down(); });
  }
}

void Simulation::run_until_tool_acts() {
  for (const int before = acts_; acts_ == before;) {
    move();
  }
}

void Simulation::run_until_idle() {
  for (int moves = 0; pending() > 0; ++moves) {
    referee_.require(moves < 10'000, "a run ends");
    move();
  }
}

void Simulation::crash() {
  end_process();
  place_.store.reset();
  place_.store = std::make_unique<WatchedStore>(*this);
}

void Simulation::end_process() {
  driver_.reset();
  journal_.reset();
  doomed_ = winding_down_ = probing_ = false;
  referee_.require(pending() == 0, "nothing outlives the driver");
}

void Simulation::cross(Boundary boundary) {
  referee_.require(!doomed_, "nothing follows a failed commit");
  const Mishap mishap = mishap_at(boundary);
  if (mishap == Mishap::none) {
    return;
  }
  doomed_ = true;
  ++mishaps_;
  if (mishap == Mishap::crash) {
    throw Crash();
  }
  throw Error(Error::Kind::failed, "no space left on device");
}

// As the command line does, the process ends at an error, or when nothing is left to wait for.
void Simulation::in_process(const std::function<void()>& work) {
  try {
    work();
  } catch (const std::exception&) {
    const bool scripted = doomed_;
    crash();
    if (!scripted) {
      throw;
    }
    return;
  }
  referee_.require(!doomed_, "a failed commit is reported");
  if (!driver_->busy()) {
    referee_.require(winding_down_ || referee_.stored().standing.status != Status::running,
                     "a session with nothing to wait for has stopped, and says why");
    end_process();
  } else if (std::exchange(probing_, false) && pending() == 1) {
    move();  // No story is about the wait for the window's size.
  }
}

Handle Simulation::schedule(Moves moves) {
  referee_.require(!doomed_, "nothing starts after a failed commit");
  const auto shared = std::make_shared<Moves>(std::move(moves));
  pending_.push_back(shared);
  return shared;
}

Handle Simulation::schedule_call(Moves moves) {
  const Handle calls = calls_.expired() ? std::make_shared<int>() : calls_.lock();
  calls_ = calls;
  return std::make_shared<std::pair<Handle, Handle>>(calls, schedule(std::move(moves)));
}

Handle Simulation::ask(ModelRequest request, ModelCallbacks callbacks) {
  referee_.model_asked(log(), request);
  return schedule({[=, this] {
    cross(Boundary::before_effect);
    callbacks.done(replies.empty() ? improvise(request) : take_first(replies));
  }});
}

Handle Simulation::find_window(std::function<void(WindowOutcome)> done) {
  probing_ = true;
  return schedule({[=] { done(std::size_t{0}); }});
}

Handle Simulation::count_tokens(const std::string& text,
                                std::function<void(std::optional<std::size_t>)> done) {
  return schedule({[=] { done(text.size() / 3); }});
}

Handle Simulation::run(const Tool& tool, const Invocation& invocation,
                       std::function<void(ToolResult)> done) {
  referee_.tool_started(tool, invocation, !calls_.expired());
  const auto attempt = std::make_shared<Attempt>();
  const auto act = [=, this] {
    cross(Boundary::before_effect);
    *attempt = attempts.empty() ? improvise_attempt() : take_first(attempts);
    if (attempt->acts) {
      ++acts_;
      ++acted_[tool.name];
      referee_.tool_acted(tool, invocation.call);
    }
    cross(Boundary::after_effect);
  };
  return schedule_call({act, [=] { done(attempt->result); }});
}

Handle Simulation::investigate(const Tool& tool, const Invocation& invocation,
                               std::function<void(Finding)> done) {
  return schedule_call({[=, this] {
    using enum Finding::Verdict;
    cross(Boundary::before_effect);
    if (tool.check.words.empty() || !check_can_tell()) {
      done({.verdict = cannot_tell});
    } else if (referee_.times_acted(invocation.call) > 0) {
      done({.verdict = happened, .output = "ok"});
    } else {
      done({.verdict = not_happened});
    }
  }});
}

// What came of it.

Log Simulation::log() const { return find_session(place_, session_id); }

Session Simulation::state() const { return current_state(log()); }

std::vector<std::string> Simulation::waiting_calls() const {
  std::vector<std::string> ids;
  for (const Call& call : state().calls) {
    if (call.stage == Stage::waiting) {
      ids.push_back(call.id);
    }
  }
  return ids;
}

std::vector<Outcome> Simulation::outcomes() const {
  std::vector<Outcome> all;
  for (const Entry& entry : referee_.entries()) {
    if (const auto* finished = std::get_if<CallFinished>(&entry.event)) {
      all.push_back(finished->outcome);
    }
  }
  return all;
}

int Simulation::times_acted(const std::string& tool) const {
  return acted_.contains(tool) ? acted_.at(tool) : 0;
}

}  // namespace perdure
