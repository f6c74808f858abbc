#include "checkpoints/postgres/dialing.hpp"

#include <chrono>
#include <vector>

#include <libpq-fe.h>

#include "support/error.hpp"
#include "support/os/certificates.hpp"
#include "support/os/environment.hpp"
#include "support/os/threads.hpp"

namespace perdure {
namespace {

// A peer that has vanished is noticed within about five seconds, well inside the default lease.
Address default_address() {
  return {{"fallback_application_name", "perdure"},
          {"keepalives_idle", "3"},
          {"keepalives_interval", "1"},
          {"keepalives_count", "3"},
          {"tcp_user_timeout", "5000"}};
}

// An unescaped '@' or '/' in a password spills the rest of it into parts that libpq's errors quote.
bool has_spilled(const Address& address) {
  const auto part = [&](const char* name) {
    return address.contains(name) ? address.at(name) : "";
  };
  return (part("host") + part("dbname")).find('@') != std::string::npos ||
         part("port").find_first_not_of("0123456789,") != std::string::npos;
}

// libpq has sslrootcert=system only from version 16, and then looks where its OpenSSL was built to.
// Like libpq, this demands verify-full, since anybody can get a public CA to sign for their own
// host.
void resolve_system_roots(Address& address) {
  const auto setting = [&](const char* name, const char* variable, const char* otherwise) {
    return address.contains(name) ? address.at(name) : first_set({variable}, otherwise);
  };
  if (setting("sslrootcert", "PGSSLROOTCERT", "") != "system") {
    return;
  }
  if (setting("sslmode", "PGSSLMODE", "verify-full") != "verify-full") {
    throw bad_input("with sslrootcert=system, the store's sslmode must be verify-full");
  }
  const std::string file = first_set({"SSL_CERT_FILE"}, system_certificate_file());
  if (file.empty()) {
    throw bad_input(
        "the store has sslrootcert=system, but this machine has no certificates; install its "
        "package ca-certificates, or name a file in SSL_CERT_FILE");
  }
  address["sslmode"] = "verify-full";
  address["sslrootcert"] = file;
}

Dialed connect_to(const Address& address) {
  std::vector<const char*> keys;
  std::vector<const char*> values;
  for (const auto& [key, value] : address) {
    keys.push_back(key.c_str());
    values.push_back(value.c_str());
  }
  keys.push_back(nullptr);
  values.push_back(nullptr);

  // libpq gives no code for a failure to connect. A server that is seen to be up, and then fails
  // the attempt again, means it, unless it is merely full.
  Dialed dialed;
  for (const bool seen_up : {false, true}) {
    Link link(PQconnectdbParams(keys.data(), values.data(), 0), PQfinish);
    if (PQstatus(link.get()) == CONNECTION_OK) {
      PQsetNoticeProcessor(link.get(), [](void*, const char*) {}, nullptr);
      PQsetnonblocking(link.get(), 1);
      return {std::move(link)};
    }
    dialed.failure = complaint_of(link.get());
    const auto says = [&](const char* words) {
      return dialed.failure.find(words) != std::string::npos;
    };
    dialed.is_slow = says("timeout expired") || says("timed out");
    if (dialed.is_slow || says("too many") || says("connection slots")) {
      break;
    }
    const PGPing ping = PQpingParams(keys.data(), values.data(), 0);
    dialed.is_slow = ping == PQPING_REJECT;
    if (ping != PQPING_OK && ping != PQPING_NO_ATTEMPT) {
      break;
    }
    dialed.refused = seen_up;
  }
  return dialed;
}

}  // namespace

Address parse_address(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  Address address = default_address();
  for (const PQconninfoOption* option = options.get();
       option != nullptr && option->keyword != nullptr; ++option) {
    if (option->val != nullptr) {
      address[option->keyword] = option->val;
    }
  }
  if (!options || has_spilled(address)) {
    throw bad_input(
        "the store's URL is not valid; write postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with "
        "only libpq's options after a '?', and with '@', '/' and '%' in a password as %40, %2F and "
        "%25");
  }
  resolve_system_roots(address);
  address["client_encoding"] = "UTF8";
  return address;
}

Dialing::Dialing(const Address& address) {
  const auto promise = std::make_shared<std::promise<Dialed>>();
  outcome_ = promise->get_future();
  thread_ = quiet_thread([promise, address] { promise->set_value(connect_to(address)); });
}

Dialing::~Dialing() {
  if (outcome_.valid() && !await(1000)) {
    thread_.detach();
  } else {
    thread_.join();
  }
}

std::optional<Dialed> Dialing::await(Milliseconds patience) {
  const auto status = outcome_.wait_for(std::chrono::milliseconds(patience));
  return status == std::future_status::ready ? std::optional(outcome_.get()) : std::nullopt;
}

std::string complaint_of(const pg_conn* link) {
  const std::string message = PQerrorMessage(link);
  return message.substr(0, message.find('\n'));
}

}  // namespace perdure
