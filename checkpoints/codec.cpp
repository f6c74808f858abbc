#include "checkpoints/codec.hpp"

#include <array>
#include <charconv>

#include <boost/algorithm/hex.hpp>
#include <boost/describe/enum_from_string.hpp>
#include <boost/describe/enum_to_string.hpp>
#include <boost/describe/members.hpp>
#include <boost/mp11/algorithm.hpp>
#include <fmt/format.h>

#include "checkpoints/format.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

using boost::mp11::mp_for_each;

// In a bundle, the two bytes of {} can stand for a struct of kilobytes. The largest real record, a
// full workspace, takes a quarter of this.
constexpr std::size_t most_list_bytes = std::size_t{128} << 20U;

// Raise it whenever Session changes, or what apply() makes of a log.
constexpr int snapshot_version = 5;

template <class T>
using Members = boost::describe::describe_members<T, boost::describe::mod_public>;

template <class T>
concept Optional = std::same_as<T, std::optional<typename T::value_type>>;

template <class T>
concept Vector = std::same_as<T, std::vector<typename T::value_type>>;

void expect(bool fits, const Json& found) {
  if (!fits) {
    throw Error(Error::Kind::damaged, "unexpected value " + brief(serialize(found), 80));
  }
}

bool is_left_out(const Agent* member, const Agent* left_out) { return member == left_out; }
bool is_left_out(const void* /*member*/, const Agent* /*left_out*/) { return false; }

template <class T>
Json to_json(const T& value, const Agent* left_out = nullptr) {
  if constexpr (std::integral<T>) {
    return value;
  } else if constexpr (std::is_enum_v<T>) {
    return boost::describe::enum_to_string(value, "");
  } else if constexpr (std::same_as<T, std::string>) {
    return is_utf8(value) ? Json(value) : Json::Object{{"hex", boost::algorithm::hex_lower(value)}};
  } else if constexpr (Optional<T>) {
    return value ? to_json(*value) : Json();
  } else if constexpr (Vector<T>) {
    Json::Array items;
    for (const auto& item : value) {
      items.push_back(to_json(item));
    }
    return items;
  } else {
    static const T defaults{};
    Json::Object members;
    if constexpr (requires { T::type; }) {
      members.push_back({"type", T::type});
    }
    mp_for_each<Members<T>>([&](auto member) {
      if (!is_left_out(&(value.*member.pointer), left_out) &&
          !(value.*member.pointer == defaults.*member.pointer)) {
        members.push_back({member.name, to_json(value.*member.pointer, left_out)});
      }
    });
    return members;
  }
}

std::string bytes_from(const Json& json) {
  if (json.is_string()) {
    return json.text();
  }
  const std::string& hex = json["hex"].text();
  expect(!hex.empty() && hex.size() % 2 == 0 &&
             hex.find_first_not_of("0123456789abcdef") == std::string::npos,
         json);
  return boost::algorithm::unhex(hex);
}

template <class T>
void from_json(const Json& json, T& value, std::size_t& room) {
  if constexpr (std::same_as<T, bool>) {
    expect(json.is_bool(), json);
    value = json.is_true();
  } else if constexpr (std::integral<T>) {
    const std::string_view digits = json.digits();
    const auto [end, error] = std::from_chars(digits.begin(), digits.end(), value);
    expect(error == std::errc() && end == digits.end(), json);
  } else if constexpr (std::is_enum_v<T>) {
    expect(boost::describe::enum_from_string(json.text().c_str(), value), json);
  } else if constexpr (std::same_as<T, std::string>) {
    value = bytes_from(json);
  } else if constexpr (Optional<T>) {
    from_json(json, value.emplace(), room);
  } else if constexpr (Vector<T>) {
    expect(json.is_array(), json);
    const std::size_t bytes = json.items().size() * sizeof(typename T::value_type);
    if (bytes > room) {
      throw Error(Error::Kind::damaged, "a record holds too many items");
    }
    room -= bytes;
    value.reserve(json.items().size());
    for (const Json& item : json.items()) {
      from_json(item, value.emplace_back(), room);
    }
  } else {
    expect(json.is_object(), json);
    mp_for_each<Members<T>>([&](auto member) {
      if (const Json* found = json.find(member.name)) {
        from_json(*found, value.*member.pointer, room);
      }
    });
  }
}

template <class T>
T decode(const Json& json) {
  T value{};
  std::size_t room = most_list_bytes;
  from_json(json, value, room);
  return value;
}

Json with_version(const Json& state) {
  Json::Object members = {{"version", snapshot_version}};
  members.insert(members.end(), state.members().begin(), state.members().end());
  return members;
}

// Format 1 held a sentence where these two events now hold a value.
void upgrade(Event& event, const Json& json) {
  const std::string& reason = json["reason"].text();
  if (auto* stopped = std::get_if<Stopped>(&event);
      stopped != nullptr && stopped->status == Status::interrupted && !reason.empty()) {
    *stopped = {Status::interrupted, StopCause::not_started};
  }
  constexpr std::array<std::pair<std::string_view, Hold>, 4> holds = {
      {{"it needs an answer", Hold::answer},
       {"it needs fresh", Hold::untrusted},
       {"it was open when", Hold::copied},
       {"it may repeat call ", Hold::in_doubt}}};
  for (const auto& [start, hold] : holds) {
    if (auto* asked = std::get_if<ApprovalAsked>(&event);
        asked != nullptr && reason.starts_with(start)) {
      asked->hold = hold;
    }
  }
}

StopCause interruption_of(const Lifecycle& life) {
  const Stopped stop =
      life.run_state.status == Status::running ? abandonment(life) : life.run_state;
  return stop.status == Status::interrupted ? stop.cause : StopCause::none;
}

std::string_view need_of(const Session& session) {
  const Stopped& run_state = session.lifecycle.run_state;
  const std::vector<Call>& calls = session.calls.open;
  if (session.lifecycle.moved) {
    return {};
  }
  if (const auto call = std::ranges::find_if(calls, awaits_person); call != calls.end()) {
    if (awaits_login(*call)) {
      return "login";
    }
    return awaits_answer(*call) ? "answer" : "approval";
  }
  if (!session.calls.in_doubt.empty()) {
    return "settle";
  }
  if (run_state.status != Status::waiting || run_state.decided ||
      !awaited_events(session).empty()) {
    return {};
  }
  return run_state.cause == StopCause::subagent && run_state.limit == Limit::none ? "subagent"
                                                                                  : "resume";
}

}  // namespace

Summary summary_of(const Session& session) {
  std::vector<std::string> awaits = awaited_events(session);
  std::erase_if(awaits, [&](const auto& name) { return free_signal(session, name) != nullptr; });
  return {session.config.agent.name,
          session.conversation.task,
          status_of(session),
          session.turn,
          session.updated,
          wake_time(session).value_or(0),
          std::move(awaits),
          std::string(need_of(session)),
          interruption_of(session.lifecycle)};
}

Json encode(const Event& event) {
  return std::visit([](const auto& e) { return to_json(e); }, event);
}

Json encode(const Entry& entry) {
  Json json = Json::Object{{"seq", entry.seq}, {"turn", entry.turn}, {"time", entry.time}};
  json.set("event", encode(entry.event));
  return json;
}

Json encode(const Session& session) { return with_version(to_json(session)); }
Json encode_without_agent(const Session& session) {
  return with_version(to_json(session, &session.config.agent));
}
Json encode(const Agent& agent) { return to_json(agent); }
Json encode(const Summary& summary) { return to_json(summary); }
Json encode(const DailyUsage& daily) { return to_json(daily); }
Json encode(const FileEntry& entry) { return to_json(entry); }

bool is_current_snapshot(std::string_view text) {
  return text.starts_with(fmt::format(R"({{"version":{},)", snapshot_version));
}

Event decode_event(const Json& json) {
  const std::string& type = json["type"].text();
  std::optional<Event> event;
  mp_for_each<boost::mp11::mp_iota<std::variant_size<EventVariant>>>([&](auto index) {
    using Candidate = std::variant_alternative_t<index, EventVariant>;
    if (type == Candidate::type) {
      event = decode<Candidate>(json);
    }
  });
  expect(event.has_value(), json);
  upgrade(*event, json);
  return std::move(*event);
}

Entry decode_entry(const Json& json) {
  return {decode<Seq>(json["seq"]), decode<int>(json["turn"]), decode<Milliseconds>(json["time"]),
          decode_event(json["event"])};
}

Session decode_session(const Json& json) { return decode<Session>(json); }
Summary decode_summary(const Json& json) { return decode<Summary>(json); }
DailyUsage decode_daily_usage(const Json& json) { return decode<DailyUsage>(json); }

std::vector<Status> every_status() {
  std::vector<Status> all;
  boost::mp11::mp_for_each<boost::describe::describe_enumerators<Status>>(
      [&](auto enumerator) { all.push_back(enumerator.value); });
  return all;
}

std::string name_of(Status status) { return to_json(status).text(); }
std::string name_of(Outcome outcome) { return to_json(outcome).text(); }
std::string name_of(CallState stage) { return to_json(stage).text(); }
std::string name_of(Effect effect) { return to_json(effect).text(); }
std::string name_of(Break where) { return to_json(where).text(); }

}  // namespace perdure
