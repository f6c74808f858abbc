#include "runtime/server/openai/decision_calls.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "support/text.hpp"

namespace perdure {
namespace {

struct DecisionForm {
  DecisionKind kind;
  std::string_view function;
  std::string_view id_kind;
  std::string_view yes;  // What a result starts with that says so.
};

constexpr auto decision_forms = std::to_array<DecisionForm>({
    {DecisionKind::approval, "perdure_approve", "mcpr", "approved"},
    {DecisionKind::doubt, "perdure_settle", "mcpd", "happened"},
    {DecisionKind::question, "perdure_answer", "mcpq", "answer"},
});

constexpr std::string_view denial = "denied";

const DecisionForm& form_for(DecisionKind kind) {
  return *std::ranges::find(decision_forms, kind, &DecisionForm::kind);
}

// One that leaves its call open. Nothing unless decision_call() made that id.
std::optional<ChatVerdict> verdict_on(std::string_view call_id) {
  std::optional<BookmarkedId> id = call_id.starts_with("mcp") ? read_id(call_id) : std::nullopt;
  for (const DecisionForm& form : decision_forms) {
    if (id && id->kind == form.id_kind) {
      return ChatVerdict{std::move(id->bookmark), form.kind, std::move(id->detail)};
    }
  }
  return std::nullopt;
}

// What follows "WORD:", or empty for the word alone. Nothing if the text is neither.
std::optional<std::string> after_word(std::string_view text, std::string_view word) {
  if (!text.starts_with(word) || (text != word && text[word.size()] != ':')) {
    return std::nullopt;
  }
  return std::string(trim(text.substr(std::min(word.size() + 1, text.size()))));
}

// A framework has its own words for a call that a person refused or that failed. So all but a plain
// yes is a denial. But that a call did not happen lets it be made again, and has to be said too.
void read_verdict(ChatVerdict& verdict, const std::string& output) {
  const std::string text(trim(as_text(parse_json(output).value_or(output))));
  const std::string_view yes = form_for(verdict.kind).yes;
  // An approval is the word alone, as "approved: false" must not let a call run.
  if (std::optional<std::string> rest = after_word(text, yes);
      rest && (verdict.kind != DecisionKind::approval || text == yes)) {
    verdict.yes = true;
    verdict.text = std::move(*rest);
    return;
  }
  verdict.text = after_word(text, denial).value_or(text);
  if (verdict.kind != DecisionKind::doubt || verdict.text == "not happened") {
    verdict.yes = false;
  }
  if (verdict.kind == DecisionKind::doubt) {
    verdict.text.clear();
  }
}

}  // namespace

bool is_decision_function(std::string_view name) {
  return std::ranges::count(decision_forms, name, &DecisionForm::function) > 0;
}

// Why a call waits for approval is left out, as that can name a call of another user's session.
Call decision_call(const Round& round, const update::DecisionNeeded& pending) {
  const DecisionForm& form = form_for(pending.kind);
  Json arguments = Json::Object{{"tool", pending.tool}, {"arguments", pending.arguments}};
  if (pending.kind == DecisionKind::question) {
    arguments = Json::Object{
        {"question", pending.tool == "ask_user" ? pending.arguments["question"] : pending.reason}};
  }
  return {write_id({std::string(form.id_kind), round.start, pending.id}),
          std::string(form.function), serialize(arguments)};
}

std::string decision_result(const std::string& id, bool approves, const std::string& reason) {
  const std::optional<ChatVerdict> verdict = verdict_on(id);
  if (!verdict) {
    throw bad_input("this server made no approval request with the id '" + brief(id, 80) + "'");
  }
  const std::string word(approves ? form_for(verdict->kind).yes : denial);
  return approves && verdict->kind == DecisionKind::approval ? word : word + ": " + reason;
}

// What comes with a request for approval was said beside a call, and what comes with a doubt is the
// answer. The model's words on how the doubt was settled are not part of the dialogue.
TakenDecisions take_decisions(std::vector<Line>& lines) {
  TakenDecisions taken;
  bool follows_doubt = false;
  const auto is_decision = [](const ProposedCall& call) {
    return verdict_on(call.model_id).has_value();
  };
  const auto take = [&](Line& line) {
    if (auto* reply = std::get_if<ModelReplied>(&line)) {
      taken = {.is_all = true};
      const auto first = std::ranges::find_if(reply->calls, is_decision);
      const bool asks = first != reply->calls.end();
      const bool is_doubt = asks && verdict_on(first->model_id)->kind == DecisionKind::doubt;
      const bool is_aside = follows_doubt || (asks && !is_doubt);
      std::erase_if(reply->calls, is_decision);
      follows_doubt = is_doubt || (follows_doubt && asks);
      return is_aside && reply->calls.empty();
    }
    const auto* result = std::get_if<CallFinished>(&line);
    std::optional<ChatVerdict> verdict =
        result != nullptr ? verdict_on(result->call) : std::nullopt;
    if (!verdict) {
      taken.is_all = follows_doubt = false;
      return false;
    }
    read_verdict(*verdict, result->output);
    taken.verdicts.push_back(std::move(*verdict));
    return true;
  };
  taken.is_all = true;
  std::vector<Line> kept;
  kept.reserve(lines.size());
  for (Line& line : lines) {
    if (!take(line)) {
      kept.push_back(std::move(line));
    }
  }
  lines = std::move(kept);
  taken.is_all = taken.is_all && !taken.verdicts.empty();
  return taken;
}

}  // namespace perdure
