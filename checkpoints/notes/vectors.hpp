#pragma once

// The vectors of one scope, in blocks that are read without a lookup each. Under the scope's
// prefix:
//
//   e/MODEL         the last number that is embedded, and the size of a vector
//   v/MODEL BLOCK   for each of 256 numbers that has a note: the number's last byte, and its vector

#include <set>
#include <string>
#include <vector>

#include "checkpoints/notes/scope.hpp"

namespace perdure {

// As in NoteStore. `model` is the short_hash() of a model's name.
[[nodiscard]] NoteNumber embedded_in(const Transaction& transaction, const std::string& prefix,
                                     const std::string& model);
void scan_vectors_in(OrderedKeys& keys, const std::string& prefix, const std::string& model,
                     const NoteStore::VectorVisitor& visit);

// False, and no change, if the model's vectors had another size.
[[nodiscard]] bool add_vectors_to(Transaction& transaction, const std::string& scope,
                                  const std::string& model, NoteNumber after,
                                  const std::vector<Embedded>& vectors);

// These two are for all models, and get past damage.
void erase_vectors(Transaction& transaction, const std::string& prefix,
                   const std::set<NoteNumber>& numbers);
void erase_all_vectors(Transaction& transaction, const std::string& scope);

}  // namespace perdure
