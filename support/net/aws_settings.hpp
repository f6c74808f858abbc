#pragma once

// Credentials, a region and an endpoint for S3, found where the AWS command line finds them: in the
// environment, and then in a profile of ~/.aws/credentials and ~/.aws/config. No instance's
// metadata service is asked.

#include <string>

#include "support/net/http.hpp"

namespace perdure {

struct AwsSettings {
  AwsSigner signer;
  std::string session_token;  // Empty unless the credentials are temporary.
  std::string endpoint;       // Empty for Amazon's own.
};

// Blocks while it runs a profile's credential_process. Throws bad input that says what is missing,
// and repeats no value.
[[nodiscard]] AwsSettings read_aws_settings();

}  // namespace perdure
