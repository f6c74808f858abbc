#include "support/os/certificates.hpp"

#include <unistd.h>

namespace perdure {

std::string system_certificate_file() {
  for (const char* path : {
           "/etc/ssl/certs/ca-certificates.crt",                 // Debian, Ubuntu, Arch, NixOS
           "/etc/pki/ca-trust/extracted/pem/tls-ca-bundle.pem",  // Fedora, RHEL, Amazon Linux
           "/etc/pki/tls/certs/ca-bundle.crt",                   // Their older name for it
           "/etc/ssl/ca-bundle.pem",                             // SUSE
           "/etc/ssl/cert.pem",                                  // Alpine
       }) {
    if (access(path, R_OK) == 0) {
      return path;
    }
  }
  return {};
}

}  // namespace perdure
