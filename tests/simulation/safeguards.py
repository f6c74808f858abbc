"""The safeguards that break_safeguards.py breaks, and what the simulation then has to say."""

from typing import NamedTuple


class Sabotage(NamedTuple):
    source: str
    intact: str  # An expression, or with its semicolon a statement, that the source has once.
    broken: str  # What takes its place.
    kind: str  # Of the schedules to play.
    complaint: str  # A pattern.
    follows: str = ""  # The text just before `intact`, if that alone occurs more than once.


WAITS = "1. a call waits while a like one"
OTHER_BRANCH = "1. only a person repeats what another branch did"
ANY_REPEAT = "1. only a person repeats"
TAKEN_ONCE = "1. a request that is retried is taken once"

SABOTAGES = {
    # Promise 1, in one session.
    "effect-before-its-commit": Sabotage(
        "runtime/loop/driver.cpp",
        "!is_durable && needs_commit(action)",
        "!is_durable && !std::holds_alternative<RunCall>(action) && needs_commit(action)",
        "session",
        "1. each attempt at an effect is durable before it starts",
    ),
    "failed-commit-ignored": Sabotage(
        "runtime/loop/committer.cpp",
        "done(request->failure);",
        "done(nullptr);",
        "session",
        "1. (no effect starts|an owner commits nothing) after a failed commit",
    ),
    "report-before-its-commit": Sabotage(
        "runtime/loop/driver.cpp",
        "begin_commit();",
        "begin_commit(), report({});",
        "session",
        "1. an observer hears only of what is durable",
    ),
    "text-before-its-commit": Sabotage(
        "runtime/loop/driver_actions.cpp",
        "held_text_.try_emplace(asked);",
        "",
        "session",
        "1. a reply is shown only once its request is durable",
    ),
    "rerun-unchecked": Sabotage(
        "runtime/loop/calls.cpp",
        "in_doubt && (effect == Effect::once || exhausted)",
        "in_doubt && exhausted",
        "family",
        "1. a `once` call acts at most once",
    ),
    "retry-despite-doubt": Sabotage(
        "state/ledger.cpp",
        "held.precedents.push_back(earlier.id);",
        "",
        "family",
        "1. only a person who knows of the doubt",
    ),
    "done-despite-doubt": Sabotage(
        "runtime/loop/decide.cpp",
        "is_sure ? stop(Status::done) : stop(Status::waiting, StopCause::in_doubt)",
        "stop(Status::done)",
        "family",
        "1. a session with a call in doubt is not done",
    ),
    # Promise 1, in the ledger.
    "ledger-keeps-no-success": Sabotage(
        "checkpoints/ledger_rows.cpp",
        "changes.push_back({key(state), row_value(entry)});",
        "if (state == EntryState::failed) changes.push_back({key(state), row_value(entry)});",
        "family",
        ANY_REPEAT,
    ),
    "ledger-keeps-no-open-call": Sabotage(
        "checkpoints/ledger_rows.cpp",
        "opens ? open_row(id, session, call) : IndexChange{open_key(id, call)}",
        "IndexChange{open_key(id, call)}",
        "family",
        WAITS,
    ),
    "ledger-forgets-uncommitted-rows": Sabotage(
        "checkpoints/ledger_index.cpp",
        "rows[change.key] = change.value;",
        "",
        "family",
        "1. no start is stored that",
    ),
    "key-with-other-arguments-runs": Sabotage(
        "state/ledger.cpp",
        "return hold_for(Hold::same_key, made);",
        "return {};",
        "family",
        "1. only a person repeats a key that has taken effect",
    ),
    "failure-not-checked": Sabotage(
        "state/ledger.cpp",
        "ruling = rule_on_failure(next, entry, ledger);",
        "",
        "family",
        "1. a call that failed is checked before it is repeated",
    ),
    "no-withdrawal-after-the-commit": Sabotage(
        "runtime/loop/calls.cpp",
        "is_clear ? std::nullopt : std::optional(CallWithdrawn{call.id})",
        "std::optional<CallWithdrawn>()",
        "family",
        WAITS,
    ),
    "fork-ignores-other-branches": Sabotage(
        "checkpoints/ledger_index.cpp",
        "!is_inherited || entry.call == call.id",
        "false",
        "family",
        OTHER_BRANCH,
    ),
    "bundle-leaves-the-ledger-behind": Sabotage(
        "checkpoints/ledger_rows.cpp",
        "rows.push_back({key.substr(prefix.size()), row_value(entry)});",
        "",
        "family",
        OTHER_BRANCH,
    ),
    "ledger-goes-with-any-member": Sabotage(
        "checkpoints/ledger_rows.cpp",
        "living.insert(key.substr(0, prefix_bytes));",
        "",
        "family",
        ANY_REPEAT,
    ),
    "subagent-outside-its-family": Sabotage(
        "checkpoints/ledger_index.cpp",
        "root_ ? &*root_ : session",
        "session",
        "family",
        f"{ANY_REPEAT}|{WAITS}",
    ),
    "subagent-hides-its-doubt": Sabotage(
        "runtime/host/subagents.cpp",
        "!is_ended && child.calls.in_doubt.empty()",
        "!is_ended",
        "family",
        "1. a subagent's doubt is its parent's",
    ),
    # Promise 1, for clients.
    "retried-start-taken-twice": Sabotage(
        "runtime/service/types/requester.cpp",
        "who.key.substr(0, 20)",
        "random_name(12)",
        "service",
        TAKEN_ONCE,
    ),
    "request-keys-forgotten": Sabotage(
        "state/apply.cpp",
        "s.lifecycle.request_keys.push_back(key);",
        "",
        "service",
        TAKEN_ONCE,
    ),
    "client-call-handed-out-again": Sabotage(
        "runtime/service/chat/exchange.cpp",
        "hand_out(who.storage, id, outcome.calls);",
        "",
        "chat",
        "1. a call is handed out once",
    ),
    "chat-retry-is-a-stranger": Sabotage(
        "runtime/service/chat/identity.cpp",
        "(user.empty() ? target.resembles : target.id) = earlier;",
        "",
        "chat",
        f"{ANY_REPEAT}|{WAITS}",
    ),
    "chat-error-invites-a-retry": Sabotage(
        "runtime/service/chat/exchange.cpp",
        "session.usage.counters.calls == 0",
        "true",
        "chat",
        "1. after an effect, no response to a chat request invites a retry",
    ),
    # Promise 2.
    "cut-stream-accepted": Sabotage(
        "runtime/models/remote_model.cpp",
        "!whole || (std::holds_alternative<ModelReplied>(outcome) && reception_.garbled)",
        "false",
        "session",
        "2. a reply is stored whole",
    ),
    "fold-drops-pins": Sabotage(
        "runtime/context/folds.cpp",
        "describe_pins(session.work.pins)",
        "std::string()",
        "session",
        "2. every request carries each pin",
        follows="gathered{",
    ),
    "acknowledged-before-its-commit": Sabotage(
        "runtime/host/run.cpp",
        "!journal_->has_changes() || (is_running() && !options_.on_stored && !place_.is_needed())",
        "!journal_->has_changes() || is_running()",
        "service",
        "2. a request is durable before it is acknowledged|a proper start is not refused",
    ),
    # Promise 3.
    "fold-parts-call-from-result": Sabotage(
        "state/apply.cpp",
        "end - 1",
        "end",
        "session",
        r"bug: \S*prompt.cpp",
    ),
    "empty-reply-sent-back": Sabotage(
        "runtime/context/prompt.cpp",
        "reply.calls.empty() && trim(reply.text).empty()",
        "false",
        "session",
        "3. a request is valid",
    ),
    # Promise 4.
    "move-does-not-bar": Sabotage(
        "state/apply.cpp",
        "s.lifecycle.moved = true;",
        "",
        "family",
        "4. once the bundle of a move exists, the source is barred",
    ),
    "stale-owner-not-fenced": Sabotage(
        "checkpoints/keyed/store.cpp",
        "head.epoch > owner.epoch || head.seq != commit.expected",
        "false",
        "session",
        "4. a stale owner commits nothing",
    ),
    "orphan-never-claimed": Sabotage(
        "checkpoints/journal.cpp",
        "pending_.runnable = is_runnable(session_);",
        "",
        "service",
        "4. a session that can go on is taken by a worker",
    ),
    # Promise 5.
    "files-stay-behind": Sabotage(
        "runtime/service/transfer/import.cpp",
        "files->restore(*storage.store);",
        "create_workspace(workspace);",
        "family",
        "5. the log has the files of the workspace",
    ),
    "secret-in-reply-kept": Sabotage(
        "runtime/loop/replies.cpp",
        "reply.text = redact(secrets, reply.text);",
        "",
        "session",
        "5. no secret is stored",
    ),
    # Workflows, and promise 6.
    "success-leaves-no-undo": Sabotage(
        "state/apply_steps.cpp",
        "has_acted && has_undo(step)",
        "has_acted && has_undo(step) && call.item != 1",
        "workflow",
        "1. a rollback undoes all that has acted|the latest is undone first",
    ),
    "timer-fires-early": Sabotage(
        "runtime/loop/waits.cpp",
        "!due || *due > now",
        "!due || *due > now + 100",
        "workflow",
        "6. no timer fires early",
    ),
    "signal-key-ignored": Sabotage(
        "runtime/sessions/inbox.cpp",
        "has_had(to.log, *signal)",
        "false",
        "workflow",
        "6. a signal that is sent twice with a key counts once",
    ),
    "timer-never-queued": Sabotage(
        "checkpoints/journal.cpp",
        "pending_.wake_at = wake_time(session_);",
        "",
        "served-workflow",
        "6. a session is woken for its timer or signal",
    ),
}
