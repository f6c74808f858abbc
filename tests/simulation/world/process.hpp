#pragma once

// One `perdure` process. The product's code runs inside it, and it stands in for the event loop,
// the pools, the model's server and the tools. Only one process runs at a time, for one move of its
// agenda. Dropping it is a SIGKILL.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "world/agenda.hpp"
#include "world/machine.hpp"
#include "world/seams.hpp"
#include "world/world.hpp"

namespace perdure::sim {

class Process : protected Surroundings, protected Watcher {
 public:
  Process(World& world, Machine& machine) : world_(&world), machine_(&machine) {}
  Process(const Process&) = delete;
  Process& operator=(const Process&) = delete;
  ~Process() override = default;

  // Its leases run out without its knowing, and its calls are killed. Whatever it goes on to do
  // with those sessions must achieve nothing.
  void freeze();

  [[nodiscard]] Milliseconds next_due() { return agenda_.next_due(); }

 protected:
  // Runs the product's code as this process. What that throws is thrown on, unless it has crashed.
  void inside(const std::function<void()>& work);
  void make_move();

  // For the last of the product's code: its destructors.
  void take_over_seams();

  [[nodiscard]] World& world() const { return *world_; }
  [[nodiscard]] Machine& machine() const { return *machine_; }
  [[nodiscard]] bool has_crashed() const { return has_crashed_; }
  [[nodiscard]] bool had_failure() const { return had_failure_; }  // Of a write.
  [[nodiscard]] std::shared_ptr<Lease> lease_on(const std::string& session) const;

  // A command may go on writing after a failure, to clean up. No further mishap strikes it then.
  [[nodiscard]] virtual bool is_command() const { return false; }
  virtual void on_crash() {}

  void run_until(const std::function<bool()>& finished) override;
  Handle on_signals(std::function<void(int)> callback) override;
  Handle listen(HttpHandlers handlers) override;
  Handle after(Milliseconds delay, std::function<void()> callback) override;
  Handle job(std::function<void()> work, std::function<void()> done) override;
  void leased(const std::shared_ptr<Lease>& lease) override;
  void confirmed(const std::shared_ptr<Lease>& lease) override { acting_ = lease; }
  void cross(Boundary boundary, const std::vector<Write>& writes) override;
  void committed(const std::vector<Write>& writes) override;
  void posted(const std::string& session, const InboxEntry& entry) override;
  void require_alive() override;
  // These two are in process_actions.cpp.
  std::unique_ptr<ToolRunner> tools() override;
  Handle send(HttpRequest request, std::function<void(HttpResponse)> done,
              HttpClient::OnBytes on_bytes) override;

 private:
  class Tools;

  // In process.cpp.
  Handle plan(std::deque<Agenda::Move> moves);
  [[noreturn]] void crash_at(Boundary boundary);
  [[noreturn]] void fail_at(Boundary boundary, const std::vector<Write>& writes);

  // In process_actions.cpp.
  void judge_request(Lease& lease, const std::string& request, bool is_summary);
  [[nodiscard]] Answer answer_to(const Lease& lease, const std::string& request, bool is_summary);

  World* world_;
  Machine* machine_;
  Agenda agenda_;
  std::vector<std::weak_ptr<Lease>> leases_;
  // An owner confirms its lease before it starts anything, and all that follows from that start
  // inherits this. It is how a request is known to be one session's.
  std::weak_ptr<Lease> acting_;
  bool has_crashed_ = false;
  bool had_failure_ = false;
};

}  // namespace perdure::sim
