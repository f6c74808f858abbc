// `skills`: folders of skills, as the Agent Skills specification has them.

#include <algorithm>
#include <filesystem>
#include <utility>

#include <fmt/format.h>

#include "runtime/agent/agent_secrets.hpp"
#include "runtime/agent/front_matter.hpp"
#include "runtime/agent/sections.hpp"
#include "support/hash.hpp"
#include "support/key_files.hpp"
#include "support/log.hpp"
#include "support/os/files.hpp"
#include "support/saved_text.hpp"
#include "support/secrets.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

namespace fs = std::filesystem;

constexpr int max_skill_depth = 3;  // Below a folder that the agent file names.
constexpr std::size_t max_skill_entries = 5000;
constexpr std::size_t max_skill_name_characters = 64;
constexpr std::size_t max_skill_text_bytes = std::size_t{1} << 20U;

bool is_skill_file(const fs::path& path) {
  return fold_case(path.filename().string()) == "skill.md";
}

// Reads the skills of one agent. What it throws is bad input that names no line of the agent file.
class SkillReader {
 public:
  explicit SkillReader(Agent& agent) : agent_(&agent) {}

  // The folder is a skill, or has skills below it. Installers often link to those.
  void search(const fs::path& folder, int depth = 0) {
    const std::vector<fs::directory_entry> entries = entries_in(folder);
    const auto main = std::ranges::find_if(entries, [](const fs::directory_entry& entry) {
      std::error_code dangling;
      return is_skill_file(entry.path()) && entry.is_regular_file(dangling);
    });
    if (main != entries.end()) {
      add_skill(main->path());
      return;
    }
    for (const fs::directory_entry& entry : entries) {
      if (std::error_code dangling; depth < max_skill_depth && entry.is_directory(dangling)) {
        search(entry.path(), depth + 1);
      }
    }
  }

 private:
  // In order, and without what is hidden or was installed or compiled there.
  std::vector<fs::directory_entry> entries_in(const fs::path& folder) {
    std::vector<fs::directory_entry> entries;
    std::error_code problem;
    for (fs::directory_iterator entry(folder, problem); entry != end(entry);
         entry.increment(problem)) {
      const std::string name = entry->path().filename();
      if (++seen_ > max_skill_entries) {
        throw bad_input(
            fmt::format("the skills hold over {} files and folders", max_skill_entries));
      }
      if (!name.starts_with('.') && !is_among(name, {"node_modules", "__pycache__", "__MACOSX"})) {
        entries.push_back(*entry);
      }
    }
    if (problem) {
      throw bad_input(fmt::format("cannot read {}: {}", folder.string(), problem.message()));
    }
    std::ranges::sort(entries);
    return entries;
  }

  // A name that is not the folder's, or not in lower case, is taken, as other clients take it.
  void add_skill(const fs::path& file) {
    const fs::path folder = file.parent_path();
    if (const Refusal refusal = why_left_out(fs::directory_entry(file), file)) {
      log_warning(fmt::format("{} is left out: {}", file.string(), *refusal));
      return;
    }
    auto [fields, body] = read_front_matter(
        saved_text(read_file(file, max_skill_text_bytes), file.string()), file.string());
    Skill skill{.name = std::string(trim(fields["name"])),
                .description = std::string(trim(fields["description"])),
                .instructions = std::move(body)};
    if (skill.name.empty()) {
      skill.name = to_utf8(folder.filename().string());
    }
    if (skill.description.empty()) {
      throw bad_input(fmt::format("{} needs a 'description' in its front matter", file.string()));
    }
    if (count_characters(skill.name) > max_skill_name_characters ||
        brief(skill.name, SIZE_MAX) != skill.name || skill.name.find('<') != std::string::npos) {
      throw bad_input(
          fmt::format("{}: a skill's name is one line of at most {} characters, without '<'",
                      file.string(), max_skill_name_characters));
    }
    if (fold_case(fields["disable-model-invocation"]) == "true") {
      return;
    }
    if (find_skill(*agent_, skill.name) != nullptr) {
      log_warning(fmt::format("{} is left out, as an earlier skill is named {} too", file.string(),
                              skill.name));
      return;
    }
    if (!fields["compatibility"].empty()) {
      skill.instructions += "\n\nCompatibility: " + std::string(trim(fields["compatibility"]));
    }
    const std::string stored = attach_file(*agent_, file).path;
    skill.folder = stored.substr(0, stored.rfind('/') + 1);
    if (agent_->source.starts_with(fs::canonical(folder).string() + '/')) {
      throw bad_input(
          fmt::format("{} needs a folder of its own, apart from the agent file", file.string()));
    }
    Sha256 version;
    attach_below(folder, file, version);
    skill.version = version.digest();
    agent_->skills.push_back(std::move(skill));
  }

  // The files go to a model and into bundles, so no link may lead out of the skill.
  void attach_below(const fs::path& folder, const fs::path& main, Sha256& version) {
    for (const fs::directory_entry& entry : entries_in(folder)) {
      const std::string name = entry.path().lexically_relative(main.parent_path());
      if (!entry.is_symlink() && entry.is_directory()) {
        attach_below(entry.path(), main, version);
      } else if (const Refusal refusal = why_left_out(entry, main)) {
        log_warning(
            fmt::format("{} is left out of its skill: {}", entry.path().string(), *refusal));
      } else {
        version.add(
            fmt::format("{}{}{}", name, '\0', digest(attach_file(*agent_, entry.path()).content)));
      }
    }
  }

  // `main` is the skill's SKILL.md. Dotfile managers make that a link to one that is kept
  // elsewhere.
  static Refusal why_left_out(const fs::directory_entry& entry, const fs::path& main) {
    std::error_code dangling;
    const std::string real = fs::canonical(entry.path(), dangling);
    const std::string inside = fs::canonical(main.parent_path()).string() + '/';
    const bool is_main = entry.path() == main && is_skill_file(real);
    if (!entry.is_regular_file(dangling) || (!real.starts_with(inside) && !is_main)) {
      return "it is not a file in that folder";
    }
    constexpr std::size_t largest_examined = std::size_t{1} << 20U;
    const std::string content =
        entry.file_size() > largest_examined ? "" : read_file(real, largest_examined);
    if (!is_main && (is_credential_path(real.substr(inside.size())) || holds_private_key(content) ||
                     (!content.empty() && is_key_file(real, content)))) {
      return "it may hold credentials";
    }
    return {};
  }

  Agent* agent_;
  std::size_t seen_ = 0;
};

bool has_skills_at_any_depth(const Agent& agent) {
  return !agent.skills.empty() || std::ranges::any_of(agent.subagents, [](const Subagent& below) {
    return has_skills_at_any_depth(below.definition.agent);
  });
}

void redact_skills_with(const Secrets& secrets, Agent& agent) {
  for (Skill& skill : agent.skills) {
    skill.description = redact(secrets, skill.description);
    skill.instructions = redact(secrets, skill.instructions);
    for (AgentFile& file : agent.files) {
      if (file.path.starts_with(skill.folder) && holds_secret(secrets, file.content)) {
        file.content = redact(secrets, file.content);
        log_warning(
            fmt::format("{} holds a secret, so the session has a copy with a stand-in; "
                        "have scripts read secrets from their environment",
                        file.path));
      }
    }
  }
  for (Subagent& below : agent.subagents) {
    redact_skills_with(secrets, below.definition.agent);
  }
}

}  // namespace

void redact_skills(Agent& agent) {
  if (has_skills_at_any_depth(agent)) {
    redact_skills_with(secrets_of(agent), agent);
  }
}

void read_skills(const Table& root, Agent& agent) {
  SkillReader reader(agent);
  for (const std::string& given : root.texts("skills")) {
    fs::path folder = (fs::path(agent.source).parent_path() / given).lexically_normal();
    folder = folder.has_filename() ? folder : folder.parent_path();
    const std::size_t before = agent.skills.size();
    root.at_line("skills", [&] { reader.search(folder); });
    if (agent.skills.size() == before) {
      log_warning(
          fmt::format("{} adds no skill; each is a folder with a SKILL.md", folder.string()));
    }
    agent.skill_sources.push_back(folder);
  }
  std::ranges::sort(agent.skills, {}, &Skill::name);
}

}  // namespace perdure
