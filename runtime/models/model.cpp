#include "runtime/models/model.hpp"

#include "runtime/models/remote_model.hpp"
#include "runtime/models/replay.hpp"
#include "runtime/models/request_writer.hpp"

namespace perdure {

Body request_body(const Prompt& prompt) { return RequestWriter().write(prompt).body; }

std::unique_ptr<Model> connect_model(const Agent& agent, const ModelSettings& settings,
                                     const Secrets& secrets, EventLoop& loop, HttpClient& http) {
  if (settings.provider == Provider::replay) {
    const AgentFile* recording = find_file(agent, settings.file);
    return replay_model(recording != nullptr ? *recording : AgentFile{settings.file}, loop);
  }
  return remote_model(settings, secrets, loop, http);
}

}  // namespace perdure
