#include "runtime/models/model.hpp"

#include "runtime/models/transcript.hpp"

namespace perdure {

std::unique_ptr<Model> connect_model(const Agent& agent, const ModelSettings& settings,
                                     const Secrets& secrets, EventLoop& loop, HttpClient& http,
                                     Backoffs* shared) {
  if (settings.provider == Provider::replay) {
    const AgentFile* recording = find_file(agent, settings.file);
    return replay_model(recording != nullptr ? *recording : AgentFile{settings.file}, loop);
  }
  return remote_model(settings, secrets, loop, http, shared);
}

}  // namespace perdure
