#include "referees/referee.hpp"

#include <algorithm>
#include <ranges>
#include <span>

#include <fmt/format.h>

#include "checkpoints/workspace/manifest.hpp"
#include "referees/chronicle.hpp"
#include "runtime/context/history.hpp"
#include "runtime/service/views/past_requests.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "world/script.hpp"
#include "world/workspace_files.hpp"

namespace perdure::sim {
namespace {

// The runtime itself makes pins, queues messages, and excludes the announcement of a removed pin.
bool comes_only_by_post(const Event& event) {
  return is_decision(event) && !std::holds_alternative<Pinned>(event) &&
         !std::holds_alternative<Queued>(event) && !std::holds_alternative<Excluded>(event);
}

// Empty for an event that is no message.
std::string words_in(const Event& event) {
  if (const auto* result = std::get_if<CallFinished>(&event)) {
    return to_utf8(result->output);
  }
  if (const auto* added = std::get_if<MessageAdded>(&event)) {
    return added->text;
  }
  const auto* reply = std::get_if<ModelReplied>(&event);
  return reply != nullptr ? reply->text : "";
}

}  // namespace

void Referee::committed(const Log& log, const OnEntry& on_entry) {
  require(log.head.seq >= stored_.seq, "2. a log does not shrink");
  require(log.head.inbox.size() <= inbox_.size(), "2. an inbox holds only what was posted");
  const std::size_t drained = inbox_.size() - log.head.inbox.size();
  const Seq snapshot_before = stored_.snapshot_point;
  bool ended_turn = false;
  scan(log, {stored_.seq + 1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    match_letter(entry.event, drained);
    check_new(log, entry);
    follow(entry);
    on_entry(entry);
    ended_turn = ended_turn || std::holds_alternative<TurnEnded>(entry.event);
    return true;
  });
  for (const Posted& letter : std::span(inbox_).first(drained)) {
    if (!letter.recorded) {
      require(letter.refusable || validate_event(stored_, letter.decision),
              "2. no decision is lost while it still applies", type_of(letter.decision));
      trace("a decision came too late", type_of(letter.decision));
    }
  }
  inbox_.erase(inbox_.begin(), inbox_.begin() + static_cast<std::ptrdiff_t>(drained));

  if (stored_.snapshot_point != snapshot_before) {
    happened("snapshot");
  }
  if (thorough_ || stored_.snapshot_point != snapshot_before) {
    require(load(log) == stored_, "2. the session that loads is what its log makes it");
  }
  if (thorough_ && stored_.conversation.phase == Phase::asking) {
    check_explanation(log, stored_.turn + 1);
  }
  if (ended_turn || stored_.lifecycle.moved) {
    check_files();
  }
  if (stored_.lifecycle.run_state.status == Status::done) {
    require(!requests.has_unheard(), "2. a session is not done before every message is heard");
    require(open_step_ids(stored_.work.plan).empty() && stored_.calls.open.empty(),
            "a session is not done with work open");
    require(stored_.calls.in_doubt.empty(), "1. a session with a call in doubt is not done");
  }
}

void Referee::reported(const Session& live, const Entry& entry) const {
  require(entry.seq <= stored_.seq, "1. an observer hears only of what is durable");
  require(live == stored_, "2. the live session is what its log makes it");
}

void Referee::match_letter(const Event& event, std::size_t drained) {
  bool matched = false;
  for (Posted& letter : std::span(inbox_).first(drained)) {
    if (!letter.recorded) {
      letter.recorded = !matched && letter.decision == event;
      matched = matched || letter.recorded;
      letter.refusable = letter.refusable || validate_event(stored_, letter.decision);
    }
  }
  // A chat client settles a call of its own by sending the result late.
  if (const auto* settled = std::get_if<Settled>(&event); settled != nullptr && !matched) {
    const Call* doubt = find_in_doubt(stored_, settled->call);
    matched = doubt != nullptr && doubt->tool == client_tool && settled->happened;
    calls.posted(event);
  }
  // A session that undoes its steps tells its subagents itself.
  if (const auto* cancelled = std::get_if<Cancelled>(&event)) {
    matched = matched || (cancelled->undo && waits.root != nullptr);
  }
  require(matched || !comes_only_by_post(event), "a decision is recorded once", type_of(event));
}

void Referee::check_new(const Log& log, const Entry& entry) {
  count_if_listed(type_of(entry.event));
  if (chronicle.traces) {
    trace(fmt::format("    {} {}", log.id, entry.seq), serialize(encode(entry.event)));
  }
  calls.check_new(stored_, entry.event);
  steps.check_new(stored_, entry);
  waits.check_new(stored_, entry);
  if (const auto* reply = std::get_if<ModelReplied>(&entry.event)) {
    requests.check_reply(*reply);
  } else if (const auto* fold = std::get_if<Folded>(&entry.event)) {
    check_recall(log, *fold);
  } else if (std::holds_alternative<AgentSet>(entry.event)) {
    require(agent_may_change, "the agent and its role change only when a person asks");
  }
}

void Referee::follow(const Entry& entry) {
  entries_.push_back(entry);
  calls.follow(stored_, entry.event);
  steps.follow(stored_, entry);
  waits.follow(stored_, entry);
  apply(stored_, entry);
  requests.recorded(entries_);
  if (const auto* changes = std::get_if<FilesRecorded>(&entry.event)) {
    apply_changes(files_, *changes);
  } else if (std::holds_alternative<Unfolded>(entry.event)) {
    Window& window = stored_.context.window;
    window.messages.clear();
    for (const Entry& past : entries_) {
      if (auto message =
              contains(window.folded, past.seq) ? std::nullopt : message_of(window, past)) {
        window.messages.push_back(std::move(*message));
      }
    }
  }
}

// As the `recall` tool does it, from the store.
void Referee::check_recall(const Log& log, const Folded& fold) const {
  const History history = [&](Span span, const auto& visit) {
    scan(log, span, [&](const Entry& entry, std::size_t) { return visit(entry); });
  };
  for (const Message& message : stored_.context.window.messages) {
    const std::string words =
        contains(fold.spans, message.seq) ? words_in(entries_[message.seq - 1].event) : "";
    if (!words.empty() && std::ranges::count(stored_.context.window.excluded, message.seq) == 0) {
      const ToolResult page =
          read_page(stored_, history, static_cast<std::int64_t>(message.seq), 0);
      require(page.output.starts_with(head(words, 40)), "2. what is folded can be recalled", words);
      count_one("folded message recalled");
    }
  }
}

void Referee::posted(const Event& decision) {
  inbox_.push_back({decision});
  posts_.push_back(decision);
  calls.posted(decision);
  waits.posted(decision);
}

void Referee::inherit(const Log& log, const Referee& parent) {
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    const auto* forked = std::get_if<Forked>(&entry.event);
    if (entry.seq > parent.entries_.size() || entry != parent.entries_[entry.seq - 1]) {
      require(forked != nullptr, "2. up to the fork, a fork's history is its parent's");
      return false;
    }
    follow(entry);
    return true;
  });
  requests.forked();
  committed(log);
  check_files();
}

void Referee::audit(const Log& log, int turn) const {
  require(log.head.seq == stored_.seq, "2. the store has all that was committed");
  scan(log, {1, log.head.seq}, [&](const Entry& entry, std::size_t) {
    require(entry == entries_[entry.seq - 1], "2. an event stays as it was committed");
    return true;
  });
  require(load(log) == stored_, "2. the session that loads is what its log makes it");
  for (int past = 1; past <= stored_.turn; ++past) {
    if (stored_.config.agent.model && (thorough_ || past == turn)) {
      check_explanation(log, past);
    }
  }
}

void Referee::check_explanation(const Log& log, int turn) const {
  const auto asked =
      std::ranges::find_if(entries_.rbegin(), entries_.rend(), [&](const Entry& entry) {
        return entry.turn == turn && std::holds_alternative<ModelAsked>(entry.event);
      });
  require(digest(find_request(log, turn).body) == std::get<ModelAsked>(asked->event).request_hash,
          "3. `explain` gives a request byte for byte");
  count_one("request explained");
}

void Referee::check_files() const {
  require(
      !stored_.config.workspace.named || is_recorded(stored_.config.workspace.path, files_.files),
      "5. the log has the files of the workspace, and not the one with the secret");
}

}  // namespace perdure::sim
