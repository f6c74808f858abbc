#pragma once

// Hands a session from one store to the server of another, so that never both can run it.
//
//   1. The target opens a move, and gives its ticket.
//   2. The source bars the session, with that ticket in the bar, and sends the bundle once.
//   3. The target commits the session together with the ticket's outcome.
//   4. Unless it has heard of that, the source closes the ticket. The target then either says that
//      the session has arrived, or refuses that ticket for good. Only then is the bar lifted.
//
// So the target alone decides, and a source that was cut off or killed goes on at step 4. A ticket
// is kept for ever, and holds nothing of the session.

#include <optional>
#include <string>

#include "runtime/service/transfer/transfers.hpp"

namespace perdure {

// The source's side, for a local user only.

struct MoveRequest {
  std::string session;
  std::string url;
  std::string token;  // The target's own.
  std::string agent;  // The name under which the target serves it, if that is another.
  std::string id;     // Its id there, if that is another.
};

struct MoveResult {
  std::string id;
  std::string url;
  int turn = 0;
  bool repeated = false;  // An earlier request had brought it there.
  std::optional<FilesView> files;
};
BOOST_DESCRIBE_STRUCT(MoveResult, (), (id, url, turn, repeated, files))

// Whoever runs the session is asked to let it go. After an Error the session can run here as
// before, unless the code is `move_unfinished`, `session_sent` or `session_moved`.
MoveResult move_session(const Requester& who, const MoveRequest& request);

// The target's side, for the operator of a server.

struct OpenMoveRequest {
  std::string agent;  // It is refused now if that is not served.
};
BOOST_DESCRIBE_STRUCT(OpenMoveRequest, (), (agent))

struct MoveTicket {
  std::string ticket;
};
BOOST_DESCRIBE_STRUCT(MoveTicket, (), (ticket))

[[nodiscard]] MoveTicket open_move(const Requester& who, const OpenMoveRequest& request);

struct ReceiveRequest : ImportRequest {
  std::string ticket;
  std::string agent;  // Empty for the one with the name of the session's own.
};
BOOST_DESCRIBE_STRUCT(ReceiveRequest, (ImportRequest), (ticket, agent))

struct MoveOutcome {
  bool arrived = false;
};
BOOST_DESCRIBE_STRUCT(MoveOutcome, (), (arrived))

// Imports the session and gives it a served agent, in one commit. It stands as it stood, with its
// approvals and notes, and nothing that the bundle defines is run. One that could not run at the
// source for want of trust or of an agent cannot here, unless the request names one.
MoveOutcome receive_move(const Requester& who, const ReceiveRequest& request);

// The outcome is final. Throws an `owned` Error while the bundle is being imported.
[[nodiscard]] MoveOutcome close_move(const Requester& who, const MoveTicket& request);

// What the two sides share.

[[nodiscard]] bool is_ticket(std::string_view text);
[[nodiscard]] bool has_issued(Store& store, const std::string& ticket);

}  // namespace perdure
