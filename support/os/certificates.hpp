#pragma once

// Finds the certificates that the system trusts. libcurl and libpq know only the place that they
// were built for, which is wrong once the program is copied to another distribution.

#include <string>

namespace perdure {

// Where most systems also keep each certificate under its hash. It need not exist.
constexpr const char* system_certificate_folder = "/etc/ssl/certs";

// The path of the system's PEM file of certificates, or "" if it has none.
[[nodiscard]] std::string system_certificate_file();

}  // namespace perdure
