// An input is an agent file. One that is accepted reads back from the store as it was.

#include <fstream>

#include "../unit/scratch.hpp"
#include "checkpoints/codec.hpp"
#include "runtime/agent/agent_file.hpp"
#include "runtime/context/policy.hpp"
#include "target.hpp"

namespace perdure {
namespace {

void check_stored(const Event& event) {
  PERDURE_CHECK(decode_event(parse_stored_json(serialize(encode(event)))) == event);
}

}  // namespace

void fuzz(std::string_view input) {
  // A file names others by their paths. Without these, it reaches none outside its own folder.
  if (input.find_first_of("/\\~") != std::string_view::npos ||
      input.find("..") != std::string_view::npos) {
    return;
  }
  static const Scratch scratch;
  const std::string path = scratch.path() / "agent.toml";
  std::ofstream(path) << input;
  Definition definition;
  if (!is_refused(Error::Kind::bad_input,
                  [&] { definition = read_agent_file(path, {}, {}, policy_names()); })) {
    check_stored(AgentSet{definition.agent});
    check_stored(StepsPlanned{definition.steps});
  }
}

}  // namespace perdure
