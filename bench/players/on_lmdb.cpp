// A durable turn with no runtime: each message, reply and result is one put and one commit.

#include <memory>
#include <stdexcept>
#include <string>

#include <lmdb.h>

#include "player.hpp"

namespace perdure::bench {
namespace {

void require(int code) {
  if (code != MDB_SUCCESS) {
    throw std::runtime_error(mdb_strerror(code));
  }
}

// Keys rise, so every put is an append.
void commit(MDB_env* environment, std::size_t key, std::string bytes) {
  MDB_txn* transaction = nullptr;
  MDB_dbi database = 0;
  MDB_val at{sizeof key, &key};
  MDB_val value{bytes.size(), bytes.data()};
  require(mdb_txn_begin(environment, nullptr, 0, &transaction));
  require(mdb_dbi_open(transaction, nullptr, MDB_INTEGERKEY, &database));
  require(mdb_put(transaction, database, &at, &value, MDB_APPEND));
  require(mdb_txn_commit(transaction));
}

std::string text_of(const Json& reply) {
  std::string text = reply["text"].text();
  for (const Json& call : reply["calls"].items()) {
    text += call["id"].text() + call["name"].text() + call["arguments"].text();
  }
  return text;
}

std::size_t commit_scripts(MDB_env* environment, const Json& scripts) {
  std::size_t key = 0;
  std::size_t calls = 0;
  for (const Json& script : scripts.items()) {
    for (const Json& exchange : script["exchanges"].items()) {
      commit(environment, ++key, exchange["message"].text());
      for (const Json& reply : exchange["replies"].items()) {
        commit(environment, ++key, text_of(reply));
        for (const Json& call : reply["calls"].items()) {
          commit(environment, ++key, call["result"].text());
          ++calls;
        }
      }
    }
  }
  return calls;
}

void play(const std::string& /*work*/, const Json& scripts, const std::string& folder) {
  MDB_env* environment = nullptr;
  require(mdb_env_create(&environment));
  const std::unique_ptr<MDB_env, void (*)(MDB_env*)> closing(environment, mdb_env_close);
  require(mdb_env_set_mapsize(environment, std::size_t{1} << 30U));
  require(mdb_env_open(environment, folder.c_str(), 0, 0600));
  report_timed([&] { return commit_scripts(environment, scripts); });
}

}  // namespace
}  // namespace perdure::bench

int main(int count, char** arguments) {
  return perdure::bench::player_main({arguments, arguments + count}, perdure::bench::play);
}
