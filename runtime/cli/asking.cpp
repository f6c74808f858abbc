#include "runtime/cli/asking.hpp"

#include <algorithm>

#include "runtime/cli/next_steps.hpp"
#include "runtime/cli/terminal.hpp"
#include "runtime/sessions/inbox.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

// Nothing on Ctrl-C, and a Resumed for a decision that is put off.
std::optional<Event> ask_about(const Json& call) {
  const std::string& id = call["call"].text();
  const bool is_question = call["question"].is_true();
  const std::optional<std::string> reply = ask_person(
      call_text(call),
      is_question ? "Your answer, or Enter to answer later: "
                  : "Run it? y(es), n(o) [REASON], e(dit) JSON, or Enter to decide later: ");
  if (!reply) {
    return std::nullopt;
  }
  if (is_question && !reply->empty()) {
    return Answered{id, checked_text(*reply, "an answer")};
  }
  const std::size_t end = std::min(reply->find_first_of(" ,:"), reply->size());
  const std::string verb = fold_case(reply->substr(0, end));
  const std::string rest(trim(reply->substr(std::min(end + 1, reply->size()))));
  if (rest.empty() ? verb == "y" || verb == "yes" : verb == "e" || verb == "edit") {
    return Approved{id, 0, rest};
  }
  return verb == "n" || verb == "no" ? Event(Denied{id, rest}) : Resumed();
}

}  // namespace

Asked ask_for_decisions(const OpenStore& storage, const Json& session) {
  Asked asked = Asked::undecided;
  const Json::Array waiting = calls_to_decide(session);
  for (auto call = waiting.begin(); call != waiting.end();) {
    std::optional<Event> decision = ask_about(*call);
    if (!decision || !is_decision(*decision)) {
      return decision ? asked : Asked::interrupted;
    }
    const auto* approved = std::get_if<Approved>(&*decision);
    try {
      post_decision(storage, session["id"].text(), *decision);
    } catch (const Error& error) {
      if (approved == nullptr || approved->arguments.empty()) {
        throw;
      }
      print_line(Stream::err, error.what(), Style::bad);  // A slip in an edit can be put right.
      continue;
    }
    asked = Asked::decided;
    ++call;
  }
  return asked;
}

}  // namespace perdure
