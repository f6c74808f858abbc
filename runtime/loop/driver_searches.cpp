// The Driver's actions that search: a session's own history, long-term memory, and the agent's
// tools and skills. A job on the pool has a copy of what it reads, since the loop goes on changing
// the original.

#include <utility>

#include "runtime/context/skills.hpp"
#include "runtime/context/tool_offer.hpp"
#include "runtime/loop/calls.hpp"
#include "runtime/loop/consulting.hpp"
#include "runtime/loop/driver.hpp"
#include "runtime/memory/tool_searching.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "support/json.hpp"
#include "support/log.hpp"
#include "support/text.hpp"

namespace perdure {

// Each job indexes a short stretch, so that dropping one is quick and other jobs get their turn.
// The one that finds the index up to date calls `use`.
void Driver::search_history(const Slot& slot, std::shared_ptr<const Session> session,
                            const std::string& query, const UseLookup& use) {
  const auto step = [=, this]() -> Outcome {
    const Log log = open_log(journal_->store(), journal_->id()).value();
    std::unique_lock lock(history_index_);
    const std::optional<Lookup> lookup = look_up_history(log, *session, query);
    lock.unlock();
    return lookup ? use(*session, stored_history(log), *lookup) : nullptr;
  };
  running_[slot] = world_.pool->run_borrowing(step, [=, this](std::future<Outcome> stepped) {
    guarded([&] {
      if (Outcome outcome = stepped.get()) {
        conclude(slot, std::move(outcome));
      } else {
        search_history(slot, session, query, use);
      }
    });
  });
}

void Driver::start(const Retrieve& action) {
  search_history({Slot::Kind::request}, std::make_shared<Session>(*session_), action.query,
                 [action](const Session& session, const History& history, const Lookup& lookup) {
                   return [found = retrieve(session, history, lookup, action)] {
                     return std::vector<Event>{found};
                   };
                 });
}

void Driver::start(const Consult& action) {
  running_[{Slot::Kind::request}] = search(action.query, [this, action](SearchResult result) {
    conclude({Slot::Kind::request}, [this, action, result = std::move(result)] {
      return std::vector<Event>{consulted(*session_, action, result, world_.secrets)};
    });
  });
}

// Each owner looks at the agent's documents once.
Handle Driver::search(std::string text, std::function<void(SearchResult)> done) {
  const Memory& memory = world_.memory.value();
  return search_notes(memory, note_query(*session_, journal_->id(), std::move(text)),
                      std::exchange(knowledge_may_differ_, false) ? memory.settings.knowledge
                                                                  : std::vector<std::string>(),
                      std::move(done));
}

Driver::Outcome Driver::recalled(const std::string& id, ToolResult result) const {
  return [this, id, result = std::move(result)] {
    return events_after(*session_, *find_call(*session_, id), result);
  };
}

void Driver::start_lookup(const Call& call) {
  if (call.tool == search_tool) {
    start_tool_search(call);
  } else if (call.tool == skill_tool) {
    give_skill(call);
  } else if (call.tool == relay_tool) {
    record(recalled(call.id, {ToolResult::Ending::failed, "Error: name the tool itself"})());
  } else {
    start_recall(call);
  }
}

void Driver::start_tool_search(const Call& call) {
  if (!tool_index_) {
    tool_index_ = std::make_shared<ToolIndex>(agent().tools);
  }
  const Slot slot{Slot::Kind::call, call.id};
  running_[slot] = search_tools(
      world_.memory.value_or(Memory{.pool = world_.pool}), tool_index_,
      {parse_stored_json(call.arguments)["query"].text(), agent().name, journal_->id()},
      [this, slot](FoundTools found) {
        guarded([&] {
          if (found.failure) {
            std::rethrow_exception(found.failure);
          }
          for (const std::string& warning : found.warnings) {
            log_warning(warning);
          }
          conclude(slot, [this, id = slot.name, found = std::move(found)] {
            return recalled(
                id, {.output = describe_found_tools(*session_, found.names, found.warnings.empty()),
                     .usage = found.usage})();
          });
        });
      });
}

void Driver::give_skill(const Call& call) {
  const Json arguments = parse_stored_json(call.arguments);
  const std::string& name = arguments["name"].text();
  const std::string file =
      fold_case(arguments["file"].text()) == "skill.md" ? "" : arguments["file"].text();
  ToolResult result = read_skill(agent(), name, file);
  result.output = redact(world_.secrets, result.output);
  const bool loads = file.empty() && result.ending == ToolResult::Ending::succeeded;
  std::vector<Event> events = recalled(call.id, std::move(result))();
  if (loads) {
    // Instructions are of no use in part, so only the budget shortens them.
    auto& finished = std::get<CallFinished>(events.front());
    finished.shown = shown_bytes(*session_, finished.output, session_->conversation.calls_in_reply,
                                 finished.output.size() * max_calls);
    events.emplace_back(SkillLoaded{name});
  }
  record(std::move(events));
}

void Driver::start_recall(const Call& call) {
  const Json arguments = parse_stored_json(call.arguments);
  const std::string& query = arguments["query"].text();
  const Slot slot{Slot::Kind::call, call.id};
  if (const std::int64_t ref = arguments["ref"].integer().value_or(0)) {
    running_[slot] = world_.pool->run_borrowing(
        [journal = journal_, session = *session_, ref,
         offset = arguments["offset"].integer().value_or(0)] {
          const Log log = open_log(journal->store(), journal->id()).value();
          return read_page(session, stored_history(log), ref, offset);
        },
        [this, slot](std::future<ToolResult> page) {
          guarded([&] { conclude(slot, recalled(slot.name, page.get())); });
        });
  } else if (trim(query).empty()) {
    record(recalled(call.id, {ToolResult::Ending::failed, "Error: give a `query` or a `ref`"})());
  } else if (!world_.memory || !has_notes_to_read(agent().memory)) {
    recall_from_history(call.id, query, {});
  } else {
    running_[slot] = search(query, [this, id = call.id, query](SearchResult result) {
      guarded([&] {
        const Usage usage = result.usage;
        recall_from_history(id, query,
                            {.output = recalled_notes(*session_, std::move(result), world_.secrets),
                             .usage = usage});
      });
    });
  }
}

// `notes` is what long-term memory has given.
void Driver::recall_from_history(const std::string& id, const std::string& query,
                                 ToolResult notes) {
  search_history({Slot::Kind::call, id}, std::make_shared<Session>(*session_), query,
                 [this, id, notes = std::move(notes)](
                     const Session& session, const History& history, const Lookup& lookup) {
                   ToolResult result = find_matches(session, history, lookup, notes.output);
                   result.usage = notes.usage;
                   return recalled(id, std::move(result));
                 });
}

}  // namespace perdure
