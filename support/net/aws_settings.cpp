#include "support/net/aws_settings.hpp"

#include <filesystem>
#include <map>
#include <optional>

#include <fmt/format.h>

#include "support/json.hpp"
#include "support/os/environment.hpp"
#include "support/os/process.hpp"
#include "support/saved_text.hpp"
#include "support/text.hpp"

namespace perdure {
namespace {

constexpr std::size_t max_file_bytes = std::size_t{4} << 20U;

// A key that is indented under another, as "endpoint_url" under "s3 =", is "s3.endpoint_url".
using Section = std::map<std::string, std::string>;

std::string text_of_file(const char* variable, const std::string& usual_name) {
  std::string path = first_set({variable}, "~/.aws/" + usual_name);
  if (path.starts_with("~/")) {
    path.replace(0, 1, first_set({"HOME"}));
  }
  std::error_code absent;
  return std::filesystem::is_regular_file(path, absent)
             ? saved_text(read_file(path, max_file_bytes), path)
             : "";
}

// Adds the keys under [`title`] in an INI file. False if it has no such section.
bool read_section(std::string_view text, const std::string& title, Section& section) {
  bool found = false;
  bool inside = false;
  std::string parent;
  for (const std::string_view whole : lines(text)) {
    const std::string_view line = trim(whole);
    const std::size_t sign = line.find('=');
    if (line.starts_with('[')) {
      inside = replace_all(trim(line.substr(1, line.find(']') - 1)), "\"", "") == title;
      found = found || inside;
      parent.clear();
    } else if (inside && sign != std::string_view::npos && line[0] != '#' && line[0] != ';') {
      const std::string key = fold_case(trim(line.substr(0, sign)));
      const std::string_view value = trim(line.substr(sign + 1));
      if (whole.front() == line.front()) {
        parent = value.empty() ? key + "." : "";
        section[key] = value;
      } else {
        section[parent + key] = value;
      }
    }
  }
  return found;
}

// With the keys of the [services] section that it names. Nothing if there is no such profile.
std::optional<Section> read_profile(const std::string& name) {
  const std::string config = text_of_file("AWS_CONFIG_FILE", "config");
  Section profile;
  bool found = name == "default" && read_section(config, name, profile);
  found = read_section(config, "profile " + name, profile) || found;
  found = read_section(text_of_file("AWS_SHARED_CREDENTIALS_FILE", "credentials"), name, profile) ||
          found;
  read_section(config, "services " + profile["services"], profile);
  return found ? std::optional(profile) : std::nullopt;
}

Json run_credential_process(const std::string& command, const std::string& profile) {
  EventLoop loop;
  const auto result = await<ProcessResult>(loop, [&](const auto& done) {
    return run_process(loop,
                       {.words = {"/bin/sh", "-c", command},
                        .environment = whole_environment(),
                        .directory = ".",
                        .timeout = 60'000},
                       done);
  });
  Json printed = parse_json(result.output.bytes).value_or(Json());
  if (result.ending != ProcessResult::Ending::exited || result.status != 0 ||
      printed["AccessKeyId"].text().empty() || printed["SecretAccessKey"].text().empty()) {
    throw bad_input(
        fmt::format("the credential_process of the AWS profile {} gave no credentials. {}{}",
                    profile, result.problem, brief(trim(to_utf8(result.errors.bytes)), 300)));
  }
  return printed;
}

void take_credentials(Section& profile, const std::string& name, AwsSettings& settings) {
  // Such a profile may have keys too, but they are those of another identity.
  if (profile.contains("role_arn") || profile.contains("sso_account_id")) {
    throw bad_input(fmt::format(
        "the AWS profile {0} assumes a role or uses SSO, which Perdure leaves to the AWS command "
        "line: eval \"$(aws configure export-credentials --profile {0} --format env)\"",
        shell_quote(name)));
  }
  settings.signer.key_id = profile["aws_access_key_id"];
  settings.signer.secret = profile["aws_secret_access_key"];
  settings.session_token = profile["aws_session_token"];
  if (settings.signer.key_id.empty() && profile.contains("credential_process")) {
    const Json printed = run_credential_process(profile["credential_process"], name);
    settings.signer.key_id = printed["AccessKeyId"].text();
    settings.signer.secret = printed["SecretAccessKey"].text();
    settings.session_token = printed["SessionToken"].text();
  }
}

}  // namespace

AwsSettings read_aws_settings() {
  const std::string name = first_set({"AWS_PROFILE", "AWS_DEFAULT_PROFILE"}, "default");
  const std::optional<Section> found = read_profile(name);
  Section profile = found.value_or(Section());
  profile.try_emplace("region", "us-east-1");
  profile.try_emplace("s3.endpoint_url", profile["endpoint_url"]);
  AwsSettings settings{
      AwsSigner{first_set({"AWS_REGION", "AWS_DEFAULT_REGION"}, profile["region"]),
                first_set({"AWS_ACCESS_KEY_ID"}), first_set({"AWS_SECRET_ACCESS_KEY"})},
      first_set({"AWS_SESSION_TOKEN"}),
      first_set({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"}, profile["s3.endpoint_url"])};
  if (settings.signer.key_id.empty() && settings.signer.secret.empty()) {
    if (!found && name != "default") {
      throw bad_input(fmt::format("there is no AWS profile named {}", brief(name, 100)));
    }
    take_credentials(profile, name, settings);
  }
  if (settings.signer.key_id.empty() || settings.signer.secret.empty()) {
    throw bad_input(
        "S3 needs credentials: set AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or name a profile "
        "that has some in AWS_PROFILE");
  }
  return settings;
}

}  // namespace perdure
