#include "runtime/service/outside/opening.hpp"

#include <fmt/format.h>

#include "checkpoints/ledger_rows.hpp"
#include "runtime/sessions/input_events.hpp"
#include "runtime/sessions/starting.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_name_bytes = 64;

Accepted take_up(const Requester& who, const Log& log, const OpenRequest& request) {
  const Session session = current_state(log);
  const Agent& agent = session.config.agent;
  if (!agent.is_program || agent.name != request.name) {
    throw bad_input(fmt::format("session {} exists, and belongs to the {} {}", log.id,
                                agent.is_program ? "program" : "agent", agent.name),
                    ErrorCode::another_task, {{"session", log.id}});
  }
  if (!request.resume) {
    require_same_task(session, request.name, {.id = log.id, .variables = request.variables});
  }
  ResumeRequest resumption;
  resumption.session = log.id;
  resumption.agent = request.name;
  resumption.is_program = true;
  resumption.has_sequel = request.reopen && status_of(session) == Status::done;
  return resume_session(who, resumption);
}

Accepted start(const Requester& who, const std::string& id, const OpenRequest& request) {
  StartRequest start;
  start.id = id;
  start.agent = request.name;
  start.variables = request.variables;
  start.is_program = true;
  return start_session(who, start);
}

}  // namespace

Accepted open_program(const Requester& who, const OpenRequest& request) {
  const std::string id = new_session_id(who, request.id);
  if (trim(request.name).empty() || request.name.size() > max_name_bytes ||
      request.name.find_first_of("\t\r\n") != std::string::npos) {
    throw bad_input(fmt::format("a program's name is one line of 1 to {} bytes", max_name_bytes));
  }
  const std::string message = checked_text(request.message, "a message");
  if (request.resume) {
    require_session(who.storage, id);
  }
  ensure_ledger(*who.storage.store);  // Its keys are among those rows.
  try {
    const std::optional<Log> log = open_log(*who.storage.store, id);
    Accepted accepted = log ? take_up(who, *log, request) : start(who, id, request);
    if (accepted.journal && !message.empty() &&
        status_of(accepted.journal->session()) == Status::running &&
        accepted.journal->session().work.program.message != checksum(message)) {
      record_checked(*accepted.journal, ProgramOpened{message});
    }
    return accepted;
  } catch (const Error& error) {
    if (error.code() != ErrorCode::session_busy) {
      throw;
    }
    return {id};
  }
}

}  // namespace perdure
