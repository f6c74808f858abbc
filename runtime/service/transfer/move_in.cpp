// The target's side of a move.

#include <algorithm>
#include <array>
#include <utility>

#include "checkpoints/keys.hpp"
#include "runtime/service/transfer/moves.hpp"
#include "support/error_codes.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t ticket_length = 24;

// Each has a row of its own, so that a server which has lost its lease can overwrite none.
enum class Stage { opened, closed, arrived };

IndexChange ticket_row(const std::string& ticket, Stage stage) {
  constexpr std::array endings = {"/opened", "/closed", "/arrived"};
  return {"move/in/" + ticket + endings.at(static_cast<std::size_t>(stage)), ""};
}

bool has_reached(Store& store, const std::string& ticket, Stage stage) {
  return !store.read_index({only(ticket_row(ticket, stage).key)}).empty();
}

// An import and a closing exclude each other by this.
Ownership own_ticket(Store& store, const std::string& ticket) {
  if (!has_issued(store, ticket)) {
    throw bad_input("this server's store has opened no move with that ticket",
                    ErrorCode::no_such_move);
  }
  std::optional<Ownership> owner = try_to_own(store, "move " + ticket);
  if (!owner) {
    throw Error(Error::Kind::owned, "the bundle of that move is being imported");
  }
  return std::move(*owner);
}

void give_served_agent(const Requester& who, Journal& journal, const FamilyPast& past,
                       const std::string& name) {
  const Agent& agent = journal.session().config.agent;
  if (name.empty() && (agent.source.empty() || !is_vouched_for(journal.session()))) {
    return;
  }
  Input input =
      input_of(who, journal.id(),
               {.agent = name.empty() ? agent.name : name, .is_program = agent.is_program});
  if (!agent.supplier.empty()) {
    input.functions.reset();  // A user's functions stay that user's to run.
  }
  record_input(journal, input, past);
}

}  // namespace

bool is_ticket(std::string_view text) {
  return text.size() == ticket_length && std::ranges::all_of(text, is_alphanumeric);
}

bool has_issued(Store& store, const std::string& ticket) {
  // A rescued store has only the outcomes.
  return is_ticket(ticket) &&
         std::ranges::any_of(std::array{Stage::opened, Stage::closed, Stage::arrived},
                             [&](Stage stage) { return has_reached(store, ticket, stage); });
}

MoveTicket open_move(const Requester& who, const OpenMoveRequest& request) {
  if (!who.served->workflow(request.agent)) {
    static_cast<void>(agent_file_of(who, request.agent));
  }
  const std::string ticket = random_name(ticket_length);
  who.storage.store->write_index({ticket_row(ticket, Stage::opened)});
  return {ticket};
}

MoveOutcome receive_move(const Requester& who, const ReceiveRequest& request) {
  Store& store = *who.storage.store;
  const Ownership owner = own_ticket(store, request.ticket);
  if (has_reached(store, request.ticket, Stage::arrived)) {
    return {true};
  }
  if (has_reached(store, request.ticket, Stage::closed)) {
    throw bad_input("that move was closed before its bundle came, so the session has stayed");
  }
  const IndexChange receipt = ticket_row(request.ticket, Stage::arrived);
  const auto complete = [&](Journal& journal, const FamilyPast& past) {
    give_served_agent(who, journal, past, request.agent);
    journal.add_index_rows({receipt});
    // The session is then owned under the ticket's lease, and so cannot be committed once another
    // server has been able to close the ticket.
    store.confirm(owner);
  };
  // Someone has imported a copy of the barred session, which may have run here since.
  if (import_moved(who, request, {request.ticket, complete}).arrival == Arrival::known) {
    store.write_index({receipt});
  }
  return {true};
}

MoveOutcome close_move(const Requester& who, const MoveTicket& request) {
  Store& store = *who.storage.store;
  const Ownership owner = own_ticket(store, request.ticket);
  if (has_reached(store, request.ticket, Stage::arrived)) {
    return {true};
  }
  store.write_index({ticket_row(request.ticket, Stage::closed)});
  store.confirm(owner);  // Otherwise an import may have begun before that was written.
  return {false};
}

}  // namespace perdure
