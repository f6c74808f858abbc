#include "runtime/service/views/turn_player.hpp"

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/host/local_tools.hpp"
#include "runtime/loop/listings.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/sessions/input_events.hpp"

namespace perdure {
namespace {

// The event takes no seq, so that those of the log keep their meaning.
void apply_aside(Session& session, Event event) {
  if (const auto* stopped = std::get_if<Stopped>(&event)) {
    throw Error(Error::Kind::failed, stopped->reason);
  }
  advance(session, std::move(event), session.updated);
  --session.seq;
}

void withhold_what_is_due(Session& session) {
  while (std::optional<Withheld> withheld = due_to_withhold(session)) {
    apply_aside(session, std::move(*withheld));
  }
}

void renew_offer(Session& session) {
  ToolOffer offer = offer_for(session);
  throw_if_refused(check_offer(session.config.agent, offer));
  if (offer != session.config.agent.offer) {
    session.config.agent.offer = std::move(offer);
    session.context.window.broke = Break::role;
  }
}

bool has_to_be_packed(const Session& session) {
  const Window& window = session.context.window;
  return window.unfold_due != Refresh::none || window.gather_due != Refresh::none ||
         session.context.accounting.overflows > 0 ||
         total(tally_of(session)) > budget_of(session, context_settings(session)).limit;
}

// Whether the folds that were made for `earlier` are still right for `later`.
bool folds_carry_over(const Session& earlier, const Session& later) {
  return earlier.context.window.pruned == later.context.window.pruned &&
         earlier.context.window.excluded == later.context.window.excluded &&
         earlier.work.pins == later.work.pins &&
         context_settings(earlier) == context_settings(later);
}

}  // namespace

TurnPlayer::TurnPlayer(const Requester& who, Log log, Input change)
    : who_(&who), log_(std::move(log)), latest_(current_state(log_)), change_(std::move(change)) {
  if (!change_.role_file.empty()) {
    role_ = read_role(change_.role_file);
  }
  if (!names_agent(change_) && (!is_trusted(latest_) || latest_.config.agent.source.empty())) {
    throw bad_input(fmt::format(
        "session {} was imported and has no trusted agent here, so name one to compare it with",
        log_.id));
  }
}

TurnPlayer::Recorded TurnPlayer::recorded(int turn) const {
  const Entry entry = find_in_turn(log_, turn, ModelAsked::type).value();
  const auto& asked = std::get<ModelAsked>(entry.event);
  Session session = load_state(log_, entry.seq - 1, turn - 1);
  const bool was_sent = !asked.request_hash.empty();
  // A transcript has no agent, and what a bundle names for its earlier turns was never reviewed.
  if (!names_agent(change_) && (!was_sent || entry.seq < latest_.provenance.imported_at)) {
    Agent& agent = session.config.agent;
    const Agent& trusted = latest_.config.agent;
    if (!was_sent) {
      session.config = latest_.config;
    }
    agent.model = trusted.model;
    agent.source = trusted.source;
    agent.files = trusted.files;
  }
  for (const Seq ref : latest_.context.window.excluded) {
    if (ref < entry.seq && !validate_event(session, Excluded{ref})) {
      apply_aside(session, Excluded{ref});
    }
  }
  return {std::move(session), asked.account, was_sent};
}

Session TurnPlayer::with_change(Session session) const {
  session.provenance.trust = Trust::full;  // It keeps the tools that servers listed, as none runs.
  AgentSet set = agent_after(session, change_, role_);
  if (!set.agent.model) {
    throw bad_input(fmt::format("the agent {} has no [model] to ask", set.agent.name));
  }
  if (set.agent.model->provider == Provider::replay && !names_agent(change_)) {
    throw bad_input(fmt::format(
        "session {} was replayed from a recording, which no role changes; name a model too",
        log_.id));
  }
  set.agent.fallbacks.clear();  // Their replies would pass for the model's.
  std::erase_if(session.config.instructions, [&](const ServerInstructions& given) {
    return find_server(set.agent, given.server) == nullptr;
  });
  session.config.agent = std::move(set.agent);
  session.config.role = std::move(set.role);
  return session;
}

void TurnPlayer::check(int turn) {
  const Agent agent = with_change(recorded(turn).session).config.agent;
  static_cast<void>(connect_model(agent, agent.model.value(), secrets_of(agent), loop_, http_));
}

// Only a server that the session did not have in this form is started, to list its tools.
void TurnPlayer::configure(const Session& session) {
  Session changed = with_change(session);
  const Agent& agent = changed.config.agent;
  secrets_ = secrets_of(agent);
  for (const McpServer& server : agent.servers) {
    if (std::ranges::count(session.config.agent.servers, server) > 0) {
      continue;
    }
    if (!listings_.contains(server.name)) {
      listings_[server.name] =
          list_tools(loop_, pool_, http_,
                     {.workspace = std::filesystem::current_path(),
                      .scripts = std::filesystem::path(agent.source).parent_path(),
                      .secrets = secrets_,
                      .servers = {server}});
    }
    apply_aside(changed, event_after(changed, server.name, listings_.at(server.name)));
  }
  if (agent.model != changed_.agent.model) {
    model_ = connect_model(agent, agent.model.value(), secrets_, loop_, http_);
    played_.context.accounting = {};
  }
  changed_ = std::move(changed.config);
  original_ = session.config;
}

void TurnPlayer::adopt_change(Session& session) {
  if (original_ != session.config) {
    configure(session);
  }
  const Configuration before = std::exchange(session.config, changed_);
  Context& context = session.context;
  if (changed_.agent.model != before.agent.model) {
    context.accounting = played_.context.accounting;
  }
  if (changed_.role != before.role || changed_.agent.tools != before.agent.tools) {
    context.window.broke = Break::role;
  }
  if (changed_.agent.context != before.agent.context ||
      changed_.agent.presets != before.agent.presets) {
    context.window.unfold_due = Refresh::agent_changed;
  }
  context.accounting.overflows = 0;
  context.summarizing = false;
  context.memory.consulted = true;  // The notes are those that it was shown then.
}

// Folds of the player's own carry over, so that requests share a prefix as a real run's would.
void TurnPlayer::show_history(Session& session) {
  Window& window = session.context.window;
  const Window& own = played_.context.window;
  packs_ = packs_ && folds_carry_over(played_, session);
  if (packs_ || window.unfold_due != Refresh::none) {
    unfold(window);
  }
  if (packs_) {
    window.folded = own.folded;
  }
  load_messages(log_, session);
  if (packs_) {
    window.gathered = own.gathered;
    window.gather_due = Refresh::none;
    for (const Insert& shown : own.inserts) {
      if (!shown.lasting) {
        insert(window, shown);
      }
    }
    window.broke = Break::role;  // No recorded reasoning was signed with this prefix.
    withhold_what_is_due(session);
    window.broke = Break::none;
    session.context.account = played_.context.account;
    session.context.retrieved =
        played_.context.retrieved &&
        played_.conversation.last_user_message == session.conversation.last_user_message;
  }
}

void TurnPlayer::record(Event event) { apply_aside(played_, std::move(event)); }

Event TurnPlayer::outcome_of(const Retrieve& wanted) {
  scan(log_, {entries_.size() + 1, played_.seq}, [&](const Entry& entry, std::size_t) {
    entries_.push_back(entry);
    return true;
  });
  return retrieve(played_, history_.history(), history_.look_up(played_, wanted.query), wanted);
}

Account TurnPlayer::pack() {
  for (;;) {
    Preparation next = prepare_request(played_);
    if (auto* account = std::get_if<Account>(&next)) {
      return std::move(*account);
    }
    if (const auto* count = std::get_if<CountTokens>(&next)) {
      record(counted(*count, std::nullopt));
    } else if (const auto* wanted = std::get_if<Retrieve>(&next)) {
      record(outcome_of(*wanted));
    } else {
      const Event& event = std::get<Event>(next);
      record(event);
      if (const auto* began = std::get_if<SummaryBegan>(&event)) {
        record(Summarized{began->span, began->last_turn, "a comparison writes no summary"});
      }
    }
  }
}

// An imported transcript was stored before anyone knew which secrets to keep out of it.
std::vector<Event> TurnPlayer::ask(const Account& account, bool was_sent) {
  withhold_what_is_due(played_);
  Body body = request_body(build_prompt(played_));
  if (!was_sent) {
    body = std::make_shared<std::string>(redact(secrets_, *body));
  }
  record(ModelAsked{.account = account});
  const auto on_billed = [this](const Usage& usage) {
    spent_ = spent_ + usage;
    return true;
  };
  const Handle reporting = keep_reporting(*who_, loop_);
  auto outcome = await<ModelOutcome>(loop_, [&](const auto& done) {
    return model_->ask({played_.turn + 1, body, size_of(account)},
                       {.on_text = [](std::string_view) {}, .done = done, .on_billed = on_billed});
  });
  return events_after(played_, std::move(outcome), secrets_);
}

ModelReplied TurnPlayer::play(int turn) {
  auto [session, account, was_sent] = recorded(turn);
  adopt_change(session);
  if (!was_sent) {
    session.context.window.unfold_due = Refresh::agent_changed;
  }
  show_history(session);
  played_ = std::move(session);
  if (!played_.context.accounting.probed) {
    const auto window =
        await<WindowOutcome>(loop_, [&](const auto& done) { return model_->find_window(done); });
    if (const auto* failure = std::get_if<ModelFailure>(&window)) {
      throw Error(Error::Kind::failed, failure->message);
    }
    record(WindowLearned{std::get<std::size_t>(window)});
  }
  // Each event but a reply takes something out of the request, so the tries are bounded.
  while (played_.context.accounting.overflows < 2) {
    if (names_agent(change_) || change_.model != ModelOverride()) {
      renew_offer(played_);
    }
    packs_ = packs_ || has_to_be_packed(played_);
    for (Event& event : ask(packs_ ? pack() : account, was_sent)) {
      if (auto* reply = std::get_if<ModelReplied>(&event)) {
        spent_ = spent_ + reply->usage;
        played_.context.accounting.calibration = reply->calibration;
        return std::move(*reply);
      }
      if (auto* set = std::get_if<AgentSet>(&event)) {
        changed_.agent = played_.config.agent = std::move(set->agent);  // Less a refused setting.
      } else {
        record(std::move(event));
      }
    }
  }
  throw Error(Error::Kind::failed,
              "the provider refused the request as too large, and again after a fold");
}

}  // namespace perdure
