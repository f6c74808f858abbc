#pragma once

// The names that are stored. Renaming one in an event, or changing a member's default, needs a new
// format version and a migration; in the rest of a Session, only a new snapshot version. Only
// codec.cpp includes this.

#include <boost/describe/class.hpp>
#include <boost/describe/enum.hpp>

#include "checkpoints/codec.hpp"

namespace perdure {

BOOST_DESCRIBE_ENUM(Attachment, images, reasoning, answer_schema)
BOOST_DESCRIBE_ENUM(Break, none, history, notes, knowledge, role)
BOOST_DESCRIBE_ENUM(CallState, proposed, waiting, checking, running, interrupted, investigating,
                    in_doubt)
BOOST_DESCRIBE_ENUM(CheckVerdict, cannot_tell, happened, not_happened)
BOOST_DESCRIBE_ENUM(Effect, none, idempotent, once)
BOOST_DESCRIBE_ENUM(FileKind, file, executable, link, directory)
BOOST_DESCRIBE_ENUM(Finish, complete, cut_off, refused, unclear)
BOOST_DESCRIBE_ENUM(Hold, approval, untrusted, copied, in_doubt, repeat, same_key, other_branch,
                    unverified, namesake, renamed, login, undo, answer, time, event, subagent,
                    subagent_asleep, subagent_at_limit, subagent_failed)
BOOST_DESCRIBE_ENUM(Limit, none, turns, repeats, tokens, cost, time, subagent)
BOOST_DESCRIBE_ENUM(MessageKind, instruction, data, chatter)
BOOST_DESCRIBE_ENUM(Notice, none, pin_added, call_edited)
BOOST_DESCRIBE_ENUM(OnFailure, wait, skip, undo)
BOOST_DESCRIBE_ENUM(Origin, model, step, program)
BOOST_DESCRIBE_ENUM(Outcome, succeeded, failed, unknown, not_run)
BOOST_DESCRIBE_ENUM(Part, role, notes, fresh)
BOOST_DESCRIBE_ENUM(Phase, unanswered, asking, calling, answered, empty, cut_off, refused, unclear)
BOOST_DESCRIBE_ENUM(Pinner, user, model, rule)
BOOST_DESCRIBE_ENUM(Refresh, none, agent_changed, settings_changed, item_excluded, pin_removed)
BOOST_DESCRIBE_ENUM(Rollback, none, failure, cancellation)
BOOST_DESCRIBE_ENUM(Setter, unrecorded, caller, run)
BOOST_DESCRIBE_ENUM(Speaker, user, runtime)
BOOST_DESCRIBE_ENUM(Status, running, interrupted, waiting, done, failed, cancelled, moved, sleeping)
BOOST_DESCRIBE_ENUM(StopCause, none, not_started, approval, answer, subagent, in_doubt, steps_stuck,
                    undone, steps_open, limit, refused, bad_answer, cut_off, empty_replies, program,
                    outage, time, event, queued, released)
BOOST_DESCRIBE_ENUM(Summarizer, model, extract)
BOOST_DESCRIBE_ENUM(ToolKind, command, http, workspace, runtime, mcp, agent, question, function)
BOOST_DESCRIBE_ENUM(Trust, full, unreviewed, local_agent, vouched)
BOOST_DESCRIBE_ENUM(Veto, none, cut_off, refused, denied, cancelled, expired, overdue)
BOOST_DESCRIBE_ENUM(WorkspaceKind, common, apart, chosen, made)

BOOST_DESCRIBE_STRUCT(Account, (),
                      (mode, reason, window, budget, role, knowledge, history, broke, cached,
                       fixed))
BOOST_DESCRIBE_STRUCT(Agent, (),
                      (name, source, model, role, limits, tools, files, context, presets,
                       summary_model, summary_role, fallbacks, servers, subagents, answer,
                       instructions, caller_schema, reviews_answer, sampling, memory,
                       embedding_model, rerank_model, model_is_chosen, is_program, fell_back,
                       share_workspace, secrets, not_secrets, supplier, notify, tool_search, offer,
                       skills, skill_sources, reads_agents_md))
BOOST_DESCRIBE_STRUCT(AgentFile, (), (path, content, executable))
BOOST_DESCRIBE_STRUCT(AgentSet, (), (agent, role, role_values, scope_values))
BOOST_DESCRIBE_STRUCT(AgentsMdRead, (), (text))
BOOST_DESCRIBE_STRUCT(Ancestor, (), (nonce, calls))
BOOST_DESCRIBE_STRUCT(Announcement, (), (pin, ref))
BOOST_DESCRIBE_STRUCT(AnswerRule, (), (schema, repairs))
BOOST_DESCRIBE_STRUCT(Answered, (), (call, text, key, decided_by))
BOOST_DESCRIBE_STRUCT(ApprovalAsked, (), (call, hold, precedents, gated, detail, limit))
BOOST_DESCRIBE_STRUCT(Approved, (), (call, seen, arguments, key, decided_by))
BOOST_DESCRIBE_STRUCT(Began, (), (nonce, task_hash, key, family))
BOOST_DESCRIBE_STRUCT(Billed, (), (usage))
BOOST_DESCRIBE_STRUCT(Calibration, (), (bias, correction, role, notes, task))
BOOST_DESCRIBE_STRUCT(Call, (),
                      (id, tool, arguments, origin, step, state, hold, veto, detail, gated, copied,
                       is_unasked, approved_at, precedents, review, checks, effect, started_at,
                       timeout, losses, lost_output, elicitations, may_have_happened,
                       settled_result, finished_at, item, attempt, undoes, has_failed, delay,
                       due_at, deadline_at, events, is_woken, wait_length, deadline_length))
BOOST_DESCRIBE_STRUCT(CallCleared, (), (call, may_have_happened))
BOOST_DESCRIBE_STRUCT(CallFinished, (),
                      (call, outcome, output, shown, step, images, usage, earlier))
BOOST_DESCRIBE_STRUCT(CallLost, (), (call, output, failed))
BOOST_DESCRIBE_STRUCT(CallPaused, (), (call, failed, reason, at_limit, waits))
BOOST_DESCRIBE_STRUCT(CallStarted, (), (call))
BOOST_DESCRIBE_STRUCT(CallWithdrawn, (), (call))
BOOST_DESCRIBE_STRUCT(Calls, (),
                      (open, in_doubt, settlements, recent_effects, older_effects, decisions,
                       answered))
BOOST_DESCRIBE_STRUCT(Cancelled, (), (key, decided_by, undo))
BOOST_DESCRIBE_STRUCT(CheckBegan, (), (call))
BOOST_DESCRIBE_STRUCT(CheckEnded, (), (call, earlier, verdict, output))
BOOST_DESCRIBE_STRUCT(ClockSetBack, (), ())
BOOST_DESCRIBE_STRUCT(Command, (), (words, script))
BOOST_DESCRIBE_STRUCT(Condition, (), (value, schema))
BOOST_DESCRIBE_STRUCT(CompletedEffect, (), (call, summary, outcome, ref, reply))
BOOST_DESCRIBE_STRUCT(Concluded, (), (scope, refs))
BOOST_DESCRIBE_STRUCT(Configuration, (),
                      (agent, role, role_values, scope_values, listed, instructions, workspace,
                       placed_here, agents_md, loaded_skills, loaded_tools))
BOOST_DESCRIBE_STRUCT(Consulted, (), (notes, shown, in_view, warnings, usage))
BOOST_DESCRIBE_STRUCT(Context, (),
                      (window, synopsis, summarizing, retrieved, accounting, account, memory))
BOOST_DESCRIBE_STRUCT(ContextSettings, (),
                      (preset, mode, max_input_tokens, recent_turns, extract_turns, full_turns,
                       full_tokens, ledger_tokens, retrieve, summarizer, summary_tokens,
                       summary_every, summary_score))
BOOST_DESCRIBE_STRUCT(Conversation, (),
                      (phase, in_turn, queue, announcements, task, answer, review,
                       first_user_message, last_user_message, last_reply, calls_in_reply, override,
                       exchanged_at))
BOOST_DESCRIBE_STRUCT(Counted, (), (part, weight))
BOOST_DESCRIBE_STRUCT(Counters, (),
                      (turns, repeats, reminders, unusable_replies, calls, this_turn, last_turn,
                       answers, outages, tokens, cost, time, waits))
BOOST_DESCRIBE_STRUCT(Definition, (), (agent, workspace, defaults, steps))
BOOST_DESCRIBE_STRUCT(DailyUsage, (), (nonce, since, first, last, agent_name, user, usage))
BOOST_DESCRIBE_STRUCT(Denied, (), (call, reason, key, decided_by))
BOOST_DESCRIBE_STRUCT(Digest, (), (extracts, quotes, ledger, used, turns, tokens, lost))
BOOST_DESCRIBE_STRUCT(Elicitation, (), (server, request, continuation, complaint, answer, declined))
BOOST_DESCRIBE_STRUCT(Elicited, (), (call, question))
BOOST_DESCRIBE_STRUCT(Exchanged, (),
                      (messages, history, request, earlier, given, opening, newest, marks, echo))
BOOST_DESCRIBE_STRUCT(Excluded, (), (ref))
BOOST_DESCRIBE_STRUCT(Extract, (), (ref, turn, importance, text))
BOOST_DESCRIBE_STRUCT(FellBack, (), (reason, is_outage))
BOOST_DESCRIBE_STRUCT(FileEntry, (), (path, kind, size, chunks, target, stamp, tracked))
BOOST_DESCRIBE_STRUCT(FileTotals, (),
                      (recorded_at, count, bytes, left_out, directory, left_out_total))
BOOST_DESCRIBE_STRUCT(FilesRecorded, (),
                      (changed, removed, left_out, count, bytes, left_out_total, directory, deleted,
                       repositories))
BOOST_DESCRIBE_STRUCT(Folded, (), (reason, spans, prunes, stand_in, gathered, unchanged))
BOOST_DESCRIBE_STRUCT(Forked, (), (parent, nonce, trusted))
BOOST_DESCRIBE_STRUCT(Gathered, (), (knowledge, notes, digest))
BOOST_DESCRIBE_STRUCT(GraphCheckpointed, (), (place, parent, body, metadata, values))
BOOST_DESCRIBE_STRUCT(GraphPlace, (), (ns, id))
BOOST_DESCRIBE_STRUCT(GraphPruned, (), (places))
BOOST_DESCRIBE_STRUCT(GraphValue, (), (channel, parts, replaces))
BOOST_DESCRIBE_STRUCT(GraphWritten, (), (place, task, path, writes))
BOOST_DESCRIBE_STRUCT(Header, (), (name, value))
BOOST_DESCRIBE_STRUCT(Hit, (), (ref, turn, score))
BOOST_DESCRIBE_STRUCT(Image, (), (media_type, base64))
BOOST_DESCRIBE_STRUCT(Imported, (), (nonce, copy, vouched))
BOOST_DESCRIBE_STRUCT(Insert, (), (at, source, notes, lasting, retrieved))
BOOST_DESCRIBE_STRUCT(InvestigationBegan, (), (call))
BOOST_DESCRIBE_STRUCT(ItemCounts, (), (items, done, skipped, failed, undone, attempts))
BOOST_DESCRIBE_STRUCT(ItemFailed, (), (step, item, reason))
BOOST_DESCRIBE_STRUCT(ItemSkipped, (), (step, item))
BOOST_DESCRIBE_STRUCT(KeptSignal, (), (name, value, sent_at, call, taker, taken_at))
BOOST_DESCRIBE_STRUCT(KeyCommand, (), (words, directory, script))
BOOST_DESCRIBE_STRUCT(LeftOut, (), (path, reason))
BOOST_DESCRIBE_STRUCT(Lifecycle, (),
                      (if_abandoned, before_message, run_state, moved, wake_at, outage_since,
                       request_keys, is_wanted, move))
BOOST_DESCRIBE_STRUCT(Limits, (),
                      (turns, repeats, output, tokens, cost, time, outage, wait, waits, sessions,
                       sessions_per_user))
BOOST_DESCRIBE_STRUCT(ListedModel, (), (name, window, max_output, prices))
BOOST_DESCRIBE_STRUCT(McpRule, (),
                      (tool, description, effect, approval, timeout, check, key, approval_if,
                       approval_deadline))
BOOST_DESCRIBE_STRUCT(McpServer, (),
                      (name, command, cwd, url, env, headers, secrets, source, only, except,
                       trust_annotations, defaults, rules, switched_on, switched_off,
                       without_instructions))
BOOST_DESCRIBE_STRUCT(MemorySettings, (),
                      (reads, writes, defaults, knowledge, tags, turns, top, tokens, vector_weight,
                       min_overlap, min_similarity, judge, keep, min_score, writes_per_user))
BOOST_DESCRIBE_STRUCT(MemoryState, (), (consulted, unnoted, after))
BOOST_DESCRIBE_STRUCT(MessageAdded, (),
                      (speaker, text, settles, kind, importance, metadata, override, images))
BOOST_DESCRIBE_STRUCT(ModelAsked, (), (request_hash, role_version, role_hash, account, version))
BOOST_DESCRIBE_STRUCT(ModelReplied, (),
                      (text, calls, finish, usage, origin, opaque, weight, calibration, refusal,
                       thoughts))
BOOST_DESCRIBE_STRUCT(ModelSettings, (),
                      (provider, name, base_url, api_key_env, dialect, stream, context_window,
                       max_output_tokens, extra, retries, timeout, file, tokenizer, tokenize_url,
                       headers, env, images, prices, listed, api_key_command, cache_lifetime))
BOOST_DESCRIBE_STRUCT(MoveAsked, (), ())
BOOST_DESCRIBE_STRUCT(Moved, (), (to, ticket))
BOOST_DESCRIBE_STRUCT(Notify, (), (url, on, secret_env))
BOOST_DESCRIBE_STRUCT(Overflowed, (), (message, window, ceiling, guessed))
BOOST_DESCRIBE_STRUCT(Override, (), (preset, mode))
BOOST_DESCRIBE_STRUCT(PastDecision, (), (kind, call, tool, by, at, happened))
BOOST_DESCRIBE_STRUCT(Pinned, (), (text, by))
BOOST_DESCRIBE_STRUCT(Plan, (), (steps, retired))
BOOST_DESCRIBE_STRUCT(Precedent, (), (call, asked_at))
BOOST_DESCRIBE_STRUCT(PriceTier, (), (above, input, cached, cache_write, output))
BOOST_DESCRIBE_STRUCT(Prices, (), (input, cached, cache_write, output, tiers))
BOOST_DESCRIBE_STRUCT(ProgramAsked, (), (call, dropped))
BOOST_DESCRIBE_STRUCT(ProgramCalled, (), (call_key, call, tool, arguments))
BOOST_DESCRIBE_STRUCT(ProgramOpened, (), (message))
BOOST_DESCRIBE_STRUCT(ProgramReturned, (), (output))
BOOST_DESCRIBE_STRUCT(ProgramState, (), (message, output))
BOOST_DESCRIBE_STRUCT(ProposedCall, (), (id, tool, arguments, model_id, opaque, undecoded, relayed))
BOOST_DESCRIBE_STRUCT(Provenance, (), (origin, family, lineage, parent, trust, imported_at))
BOOST_DESCRIBE_STRUCT(Queued, (), (message, key))
BOOST_DESCRIBE_STRUCT(QueuedItem, (), (notice, message, subject, before, after))
BOOST_DESCRIBE_STRUCT(Quoted, (), (json, replaces))
BOOST_DESCRIBE_STRUCT(Reclaimed, (), (nonce))
BOOST_DESCRIBE_STRUCT(Released, (), ())
BOOST_DESCRIBE_STRUCT(Remembered, (), (scope, text, tags, replaces))
BOOST_DESCRIBE_STRUCT(Resumed, (), (key))
BOOST_DESCRIBE_STRUCT(RetiredStep, (), (id, done_at, tally))
BOOST_DESCRIBE_STRUCT(Retrieved, (), (hits, excerpts))
BOOST_DESCRIBE_STRUCT(Retry, (), (attempts, delay))
BOOST_DESCRIBE_STRUCT(Reviewed, (), (call, objection))
BOOST_DESCRIBE_STRUCT(Role, (), (version, text))
BOOST_DESCRIBE_STRUCT(ServerInstructions, (), (server, text))
BOOST_DESCRIBE_STRUCT(Session, (),
                      (seq, turn, updated, snapshot_point, lifecycle, provenance, config, work,
                       conversation, calls, signals, context, usage))
BOOST_DESCRIBE_STRUCT(Setback, (), (item, attempt, is_stuck, call, failure, deadline_at))
BOOST_DESCRIBE_STRUCT(Settled, (), (call, happened, result, key, decided_by))
BOOST_DESCRIBE_STRUCT(Settlement, (), (subject, verdict))
BOOST_DESCRIBE_STRUCT(ShownNote, (), (scope, id, source, score, sum))
BOOST_DESCRIBE_STRUCT(SignalTaken, (), (call, name, taker))
BOOST_DESCRIBE_STRUCT(Signalled, (), (name, value, id, sent_at))
BOOST_DESCRIBE_STRUCT(Signals, (), (kept))
BOOST_DESCRIBE_STRUCT(Skill, (), (name, description, instructions, folder, version))
BOOST_DESCRIBE_STRUCT(SkillLoaded, (), (name))
BOOST_DESCRIBE_STRUCT(Span, (), (first, last))
BOOST_DESCRIBE_STRUCT(Spending, (), (total, counters, daily))
BOOST_DESCRIBE_STRUCT(StandIn, (), (at, text))
BOOST_DESCRIBE_STRUCT(Step, (),
                      (id, goal, needs, tool, arguments, save_as, from_file, done_at, result,
                       planned_at, when, for_each, at_once, retry, undo, on_failure, progress,
                       deadline))
BOOST_DESCRIBE_STRUCT(StepBegan, (), (step, items))
BOOST_DESCRIBE_STRUCT(StepCalled, (), (step, call, arguments, item, attempt, undo, delay, deadline))
BOOST_DESCRIBE_STRUCT(StepCompleted, (), (id, result))
BOOST_DESCRIBE_STRUCT(StepProgress, (),
                      (has_begun, items, values, next, setbacks, results, result_bytes, tally))
BOOST_DESCRIBE_STRUCT(StepsPlanned, (), (steps, dropped, last))
BOOST_DESCRIBE_STRUCT(Stopped, (), (status, cause, reason, limit, decided, sleep))
BOOST_DESCRIBE_STRUCT(Subagent, (), (tool, share, definition))
BOOST_DESCRIBE_STRUCT(SubagentWaits, (), (is_asleep, wake_at, events))
BOOST_DESCRIBE_STRUCT(Summarized, (),
                      (span, failure, topics, recent, version, usage, last_turn, seen, rules))
BOOST_DESCRIBE_STRUCT(Summary, (),
                      (agent, task, status, turn, updated, wake_at, awaits, needs, interruption))
BOOST_DESCRIBE_STRUCT(SummaryBegan, (), (span, reason, last_turn, on_prefix))
BOOST_DESCRIBE_STRUCT(Synopsis, (), (covers, gaps, turn, topics, recent, last_turn, seen, rules))
BOOST_DESCRIBE_STRUCT(TimeUp, (), (call, deadline))
BOOST_DESCRIBE_STRUCT(TokenAccounting, (),
                      (calibration, role, notes, fresh, probed, server_window, stated_window,
                       ceiling, overflows, largest_accepted, suspect))
BOOST_DESCRIBE_STRUCT(Tool, (),
                      (name, description, parameters, kind, command, url, headers, effect, check,
                       key, approval, timeout, env, server, remote_name, output_schema, sandbox,
                       readable, from_caller, checks_itself, reviewed, approval_if, allow,
                       approval_deadline))
BOOST_DESCRIBE_STRUCT(ToolOffer, (), (tools, overview))
BOOST_DESCRIBE_STRUCT(ToolSearchSettings, (), (tokens, always))
BOOST_DESCRIBE_STRUCT(ToolsListed, (), (server, changed, tools, instructions))
BOOST_DESCRIBE_STRUCT(ToolsOffered, (), (offer))
BOOST_DESCRIBE_STRUCT(Topic, (), (name, facts, ended))
BOOST_DESCRIBE_STRUCT(Trusted, (), (calls))
BOOST_DESCRIBE_STRUCT(TurnEnded, (), ())
BOOST_DESCRIBE_STRUCT(Undo, (), (step, item, tool, arguments, attempt, failure, gated))
BOOST_DESCRIBE_STRUCT(UndoRule, (), (tool, arguments))
BOOST_DESCRIBE_STRUCT(Undoing, (), (stack, cause))
BOOST_DESCRIBE_STRUCT(Unfolded, (), ())
BOOST_DESCRIBE_STRUCT(Unpinned, (), (text, key))
BOOST_DESCRIBE_STRUCT(Usage, (), (input, cached, output, written, cost))
BOOST_DESCRIBE_STRUCT(Variable, (), (name, value, set_at, lifted, is_default, given))
BOOST_DESCRIBE_STRUCT(VariablesSet, (), (variables, by))
BOOST_DESCRIBE_STRUCT(Weighing, (), (weight, current))
BOOST_DESCRIBE_STRUCT(Window, (),
                      (gathered_at, folded, pruned, excluded, inserts, broke, broke_at, unfold_due,
                       gather_due, without_images, without_reasoning, without_answer_schema))
BOOST_DESCRIBE_STRUCT(WindowLearned, (), (tokens))
BOOST_DESCRIBE_STRUCT(Withdrawn, (), (message, key))
BOOST_DESCRIBE_STRUCT(Withheld, (), (what, span, reason))
BOOST_DESCRIBE_STRUCT(Woken, (), (call))
BOOST_DESCRIBE_STRUCT(Work, (),
                      (plan, variables, pins, files, prunable, worked_ahead, program, turns_due,
                       user, undoing))
BOOST_DESCRIBE_STRUCT(WorkspaceSeen, (), (identity))
BOOST_DESCRIBE_STRUCT(WorkspaceSet, (), (path, named, kind, source, user))

}  // namespace perdure
