#pragma once

// The operations that copy a session: out of the store, into it, and from one of its past turns.
// Each is all or nothing, and none runs the session.

#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/session_view.hpp"
#include "runtime/sessions/input_events.hpp"

namespace perdure {

BOOST_DEFINE_ENUM_CLASS(ExportFormat, bundle, messages, atif, replay)

struct ExportRequest {
  std::string session;
  Endpoint target;
  ExportFormat format = ExportFormat::bundle;
  bool move = false;
};
BOOST_DESCRIBE_STRUCT(ExportRequest, (), (session, format, move))

struct ExportResult {
  std::string id;
  std::string file;
  SessionStatus status = SessionStatus::running;
  int turn = 0;
  std::optional<FilesView> files;
};
BOOST_DESCRIBE_STRUCT(ExportResult, (), (id, file, status, turn, files))

// A file is written whole or not at all, and only its owner can read it. For a bundle, the
// workspace is first recorded as it is, unless the session is running. A move bars the session
// first, and lifts the bar if the bundle surely was not written.
ExportResult export_session(const Requester& who, const ExportRequest& request);

// The same for a move by the session's owner, with `move` as its bar.
void export_moved(const Requester& who, Journal& journal, const Moved& move,
                  const Endpoint& target);

// For a session whose bundle surely runs nowhere. It commits.
void lift_bar(Journal& journal);

struct ImportRequest {
  Endpoint source;
  std::string id;  // Empty keeps the bundle's.

  // For a local user only.
  std::string workspace;  // Where its files go; chosen if empty.
  bool trust = false;
};
BOOST_DESCRIBE_STRUCT(ImportRequest, (), (id))

enum class Arrival {
  moved,
  copied,
  continued,  // A session here was brought forward.
  known,      // The store had all of it, and nothing changed.
  transcript,
};

struct ImportResult {
  std::string id;
  Arrival arrival = Arrival::known;
};

// Takes a bundle or a chat transcript.
ImportResult import_session(const Requester& who, const ImportRequest& request);

// What a server adds to the import of a session that another store has barred for it.
struct Reception {
  std::string ticket;  // The bar has to name it.
  // Records in the root's journal, before any file is written. If it throws, nothing is imported.
  std::function<void(Journal&, const FamilyPast&)> complete;
};

// The source is a file. What was trusted at the source is vouched for here.
ImportResult import_moved(const Requester& who, const ImportRequest& request,
                          const Reception& reception);

// Lets an imported session run as its bundle defines it. For a local user only.
void trust_session(const Requester& who, const std::string& id);

struct ForkRequest : Settings {
  std::string session;
  int turn = 0;
  std::string id;
  std::string nonce;  // Starts the ids of its calls. Random if empty.
  static constexpr std::array required = {"turn"};
};
BOOST_DESCRIBE_STRUCT(ForkRequest, (Settings), (session, turn, id))

struct LaterEffect {
  int turn = 0;
  std::string call;
  std::string tool;
  Json arguments;
  std::string outcome;
};
BOOST_DESCRIBE_STRUCT(LaterEffect, (), (turn, call, tool, arguments, outcome))

struct ForkResult : SessionView {
  std::vector<LaterEffect> later_effects;  // The parent's since that turn, which no fork undoes.
  bool created = true;                     // False if an earlier request with the key made it.
};
BOOST_DESCRIBE_STRUCT(ForkResult, (SessionView), (later_effects))

// Makes a new session from the end of a turn, with that turn's files in a new workspace. A user's
// folder is not rewound: the fork works in it as it is.
ForkResult fork_session(const Requester& who, const ForkRequest& request);

}  // namespace perdure
