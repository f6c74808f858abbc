#include "runtime/service/chat/side_request.hpp"

#include <algorithm>
#include <array>
#include <memory>
#include <utility>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/host/place.hpp"
#include "runtime/loop/outages.hpp"
#include "runtime/loop/replies.hpp"
#include "runtime/models/model.hpp"
#include "runtime/models/protocols/wire.hpp"
#include "runtime/service/chat/client_tools.hpp"
#include "state/definition/template.hpp"
#include "support/hash.hpp"
#include "support/text.hpp"
#include "support/tokens.hpp"
#include "tools/external_tool.hpp"

namespace perdure {
namespace {

// How a prompt starts, and a phrase further on that a person's message would not have too.
struct KnownPrompt {
  std::string_view start;
  std::string_view phrase;
};

constexpr auto known_prompts = std::to_array<KnownPrompt>({
    // Open WebUI. Its title, tags, follow-ups, search queries, completions and image prompts all
    // have the first form.
    {"### Task:", "</chat_history>"},
    {"Available Tools:", "choose and return the correct tool"},
    {"Your task is to reflect the speaker's", "emoji"},
    {"You have been provided with a set of responses", "Responses from models:"},
    // LibreChat.
    {"Provide a concise, 5-word-or-less title", ""},
    {"Please generate a concise, 5-word-or-less title", ""},
    {"Please generate a concise title (max 40 characters)", ""},
    {"Analyze this conversation and provide:", "concise title in the detected language"},
    // NextChat.
    {"Please generate a four to five word title", ""},
    {"Summarize the discussion briefly in", "prompt for future context"},
    // Chatbox.
    {"Based on the chat history, give this conversation a name", ""},
    // Vercel's chatbot template.
    {"- you will generate a short title", "first message"},
});

// Open WebUI puts this before a person's message and retrieved text, which may hold any phrase.
constexpr std::string_view retrieval_prompt = "### Task:\nRespond to the user query";

bool is_known_prompt(std::string_view text) {
  return !trim(text).starts_with(retrieval_prompt) &&
         std::ranges::any_of(known_prompts, [text = trim(text)](const KnownPrompt& known) {
           return text.starts_with(known.start) &&
                  text.find(known.phrase) != std::string_view::npos;
         });
}

// As one text, since the dialogue is only the subject of its last message.
std::string side_text(const std::vector<Line>& lines) {
  std::vector<std::string> parts;
  for (const Line& line : lines) {
    if (const auto* added = std::get_if<MessageAdded>(&line)) {
      parts.push_back((&line == &lines.back() ? "" : "User: ") + added->text);
    } else if (const auto* reply = std::get_if<ModelReplied>(&line)) {
      parts.push_back(reply->text.empty() ? "" : "Assistant: " + reply->text);
    }
  }
  std::string text = paragraphs(std::move(parts));
  return trim(text).empty() ? "(no text)" : std::move(text);
}

Session session_with(const Agent& agent) {
  Session session;
  session.config.agent = agent;
  return session;
}

class SideAsker {
 public:
  SideAsker(Host& host, SideRequest request, std::function<void(SideOutcome)> done)
      : host_(&host),
        request_(std::move(request)),
        done_(std::move(done)),
        attempts_(session_with(request_.agent)) {
    for (const ModelSettings* settings : chat_models_of(request_.agent)) {
      models_.emplace_back(*settings, connect_model(request_.agent, *settings, request_.secrets,
                                                    host.loop, host.http, &host.backoffs));
    }
    if (const std::optional<Quota> quota = quota_of(request_.agent)) {
      take_place(*quota);
    } else {
      ask();
    }
  }

 private:
  using Connection = std::pair<ModelSettings, std::unique_ptr<Model>>;

  // A place belongs to an ownership, here that of a session which never comes to exist.
  void take_place(const Quota& quota) {
    constexpr Milliseconds between_tries = 200;
    const auto try_to_take = [this, quota] {
      Store& store = *host_->storage->store;
      if (!owner_) {
        owner_ = store.own("side-" + random_name(20));
      }
      return store.take_place(*owner_, quota, request_.user);
    };
    next_ = host_->store_pool.run_borrowing(try_to_take, [this, quota](std::future<bool> taken) {
      try {
        if (taken.get()) {
          ask();
        } else {
          next_ = host_->loop.after(between_tries, [this, quota] { take_place(quota); });
        }
      } catch (const std::exception& error) {
        finish(error.what());
      }
    });
  }

  void finish(SideOutcome outcome) {
    next_ = host_->store_pool.run_borrowing(
        [this] { owner_.reset(); },
        [this, outcome = std::move(outcome)](const std::future<void>&) { done_(outcome); });
  }

  // Returns whether another attempt can be afforded.
  bool bill(const Usage& usage) {
    host_->meter.add(request_.agent.name, request_.user, usage);
    attempts_.add(usage);
    return !attempts_.stop();
  }

  [[nodiscard]] std::size_t estimated_input() const {
    return estimate_tokens(request_.role) + estimate_tokens(request_.text);
  }

  void ask() {
    const Agent& agent = request_.agent;
    Prompt prompt{.agent = &agent, .role = request_.role};
    prompt.exchanges.push_back({request_.text});
    if (sends_schema_) {
      prompt.answer_schema = agent.caller_schema;
    }
    Model& model = *std::ranges::find(models_, *agent.model, &Connection::first)->second;
    const auto done = [this](ModelOutcome outcome) {
      next_ = host_->loop.after(0, [this, outcome = std::move(outcome)] {
        std::visit([this](const auto& held) { take(held); }, outcome);
      });
    };
    asking_ = model.ask({1, request_body(prompt), estimated_input()},
                        {.on_text = [](std::string_view) {},
                         .done = done,
                         .on_billed = [this](const Usage& usage) { return bill(usage); }});
  }

  // As a session would: without what the server refuses, and then from each fallback.
  void take(const ModelFailure& failure) {
    Agent& agent = request_.agent;
    if (attempts_.stop()) {
      finish("the failed attempts have reached a limit of the agent: " +
             redact(request_.secrets, failure.message));
      return;
    }
    if (std::optional<Agent> plainer = without_refused_sampling(agent, failure)) {
      agent = std::move(*plainer);
    } else if (failure.about_schema && sends_schema_) {
      sends_schema_ = false;
    } else if (failure.kind != ModelFailure::Kind::policy && tried_++ < agent.fallbacks.size()) {
      fall_back(agent);
    } else {
      finish(redact(request_.secrets, failure.message));
      return;
    }
    ask();
  }

  void take(const ModelReplied& reply) {
    Usage usage = reply.usage;
    const Usage estimated{.input = estimated_input(), .output = estimate_tokens(reply.text)};
    usage.cost = cost_of(usage.input > 0 ? usage : estimated, request_.agent.model.value());
    bill(usage);
    Session answered = session_with(request_.agent);
    answered.conversation.answer = redact(request_.secrets, reply.text);
    ChatOutcome outcome{.kind = ChatOutcome::Kind::answer,
                        .text = final_answer(answered),
                        .is_cut_off = reply.finish == Finish::cut_off,
                        .usage = usage};
    for (const ProposedCall& call : reply.calls) {
      if (const Tool* tool = find_tool(request_.agent, call.tool)) {
        outcome.kind = ChatOutcome::Kind::calls;
        outcome.calls.push_back({"call_" + random_name(20), name_for_client(*tool),
                                 redact(request_.secrets, call.arguments)});
      }
    }
    finish(std::move(outcome));
  }

  Host* host_;
  SideRequest request_;
  std::function<void(SideOutcome)> done_;
  Attempts attempts_;
  std::optional<Ownership> owner_;
  std::vector<Connection> models_;
  bool sends_schema_ = true;
  std::size_t tried_ = 0;
  Handle asking_;
  Handle next_;
};

}  // namespace

bool reads_as_side_request(const ChatHistory& history) {
  const auto* last = line_at<MessageAdded>(history, history.lines.size() - 1);
  return last != nullptr && !history.follows && history.verdicts.empty() &&
         (is_known_prompt(last->text) ||
          is_known_prompt(history.settings.caller.value().instructions));
}

SideRequest side_request_of(const Requester& who, const ChatHistory& history) {
  const Settings& settings = history.settings;
  const std::shared_ptr<const Definition> definition =
      who.served->definition(*who.served->named(settings.agent));
  SideRequest request{definition->agent};
  Agent& agent = request.agent;
  check_message(agent, {.history = Transcript()});
  request.secrets = secrets_of(agent);
  // A client that wants its result in a structure forces a call of a tool that does nothing.
  Caller caller = settings.caller.value();
  if (stored_object(caller.sampling)["tool_choice"].is_null()) {
    caller.tools.clear();
  }
  agent.tools.clear();
  agent.answer = {};
  add_caller(agent, std::move(caller));
  Variables variables = definition->defaults;
  assign(variables, settings.variables);
  request.role = paragraphs({redact(request.secrets, expand(agent.role.text, variables).text),
                             agent.instructions, answer_instructions(agent)});
  request.user = who.user.empty() ? user_in(settings.variables) : who.user;
  throw_if_refused(check_user(request.user));
  request.text = redact(request.secrets, side_text(history.lines));
  return request;
}

Handle ask_aside(Host& host, SideRequest request, std::function<void(SideOutcome)> done) {
  return std::make_shared<SideAsker>(host, std::move(request), std::move(done));
}

}  // namespace perdure
