#pragma once

// The requests that a session has made to its model. Each is rebuilt from the log and proved by its
// hash to be what was sent; one that is not throws a `damaged` Error. Nothing here is stored.

#include <optional>
#include <string>
#include <vector>

#include "runtime/service/views/timeline.hpp"
#include "support/secrets.hpp"

namespace perdure {

struct PastRequest {
  Entry asked;
  Session session;  // As of that entry, with its messages.
  std::string body;
};

// The last request of `turn`, or of the session.
[[nodiscard]] PastRequest find_request(const Log& log, std::optional<int> turn);

struct RequestTokens : ZoneTokens {
  std::size_t total = 0;
  std::optional<std::size_t> reported;  // By the provider.
};
BOOST_DESCRIBE_STRUCT(RequestTokens, (ZoneTokens), (total, reported))

struct CacheUse {
  std::size_t shared_tokens = 0;
  std::optional<std::string> broke_at;
};
BOOST_DESCRIBE_STRUCT(CacheUse, (), (shared_tokens, broke_at))

struct RequestNote {
  std::string id;
  std::string scope;
  std::string source;
  Json::Number score;
  bool is_new = false;
};

template <>
inline constexpr const char* json_name<&RequestNote::is_new> = "new";
BOOST_DESCRIBE_STRUCT(RequestNote, (), (id, scope, source, score, is_new))

struct FoldedRefs {
  Seq first = 0;
  Seq last = 0;
};
BOOST_DESCRIBE_STRUCT(FoldedRefs, (), (first, last))

struct ShownItem {
  Seq ref = 0;
  std::string kind;
  std::string text;
};
BOOST_DESCRIBE_STRUCT(ShownItem, (), (ref, kind, text))

struct ShownTurn {
  int turn = 0;
  std::size_t tokens = 0;
  std::vector<ShownItem> items;
};
BOOST_DESCRIBE_STRUCT(ShownTurn, (), (turn, tokens, items))

struct ContextVersions {
  std::string preset;
  std::string summarizer;
  std::string retrieval;
};
BOOST_DESCRIBE_STRUCT(ContextVersions, (), (preset, summarizer, retrieval))

struct RequestTools {
  std::size_t count = 0;            // All that the agent had.
  std::size_t deferred = 0;         // Those of them that the model had to search for.
  std::vector<std::string> loaded;  // The latest of those that it had called.
};
BOOST_DESCRIBE_STRUCT(RequestTools, (), (count, deferred, loaded))

struct RequestSkill {
  std::string name;
  std::string version;  // A SHA-256 of its files.
  bool loaded = false;  // The model had read it, and not only its description.
};
BOOST_DESCRIBE_STRUCT(RequestSkill, (), (name, version, loaded))

struct RequestAgentsMd {
  std::string version;  // The SHA-256 of the text that the request held.
  std::size_t bytes = 0;
};
BOOST_DESCRIBE_STRUCT(RequestAgentsMd, (), (version, bytes))

// What a request held, and why.
struct RequestAccount {
  int turn = 0;
  Seq seq = 0;
  std::string request_hash;
  std::string role_version;
  std::string role_hash;
  std::string mode;
  std::string reason;
  std::size_t window = 0;
  std::size_t budget = 0;
  RequestTokens tokens;
  CacheUse cache;
  std::vector<std::string> changes;
  std::vector<RequestNote> notes;
  std::vector<FoldedRefs> folded;
  std::vector<ShownTurn> turns;
  ContextVersions versions;
  std::size_t bytes = 0;
  RequestTools tools;
  std::vector<RequestSkill> skills;
  std::optional<RequestAgentsMd> agents_md;
};
BOOST_DESCRIBE_STRUCT(RequestAccount, (),
                      (turn, seq, request_hash, role_version, role_hash, mode, reason, window,
                       budget, tokens, cache, changes, notes, folded, turns, versions, bytes, tools,
                       skills, agents_md))

[[nodiscard]] RequestAccount explain_request(const Requester& who, const ViewRequest& request);

struct AskRequest : ViewRequest {
  std::string without;  // Turns to leave out: "3,7-9".
};
BOOST_DESCRIBE_STRUCT(AskRequest, (ViewRequest), (without))

// The bytes that ask_again() would send.
[[nodiscard]] std::string rebuild_request(const Requester& who, const AskRequest& request);

struct ReplyCall {
  std::string tool;
  Json arguments;
};
BOOST_DESCRIBE_STRUCT(ReplyCall, (), (tool, arguments))

struct ReplyView {
  std::string text;
  std::vector<ReplyCall> calls;
  bool whole = true;  // It was not cut off or refused, and holds no call that cannot be read.
};
BOOST_DESCRIBE_STRUCT(ReplyView, (), (text, calls, whole))

[[nodiscard]] ReplyView reply_view(const ModelReplied& reply, const Secrets& secrets);

struct SecondOpinion {
  int turn = 0;
  std::optional<ReplyView> then;
  ReplyView now;
};
BOOST_DESCRIBE_STRUCT(SecondOpinion, (), (turn, then, now))

// Sends that request to the model again, and runs none of the reply's calls.
[[nodiscard]] SecondOpinion ask_again(const Requester& who, const AskRequest& request);

}  // namespace perdure
