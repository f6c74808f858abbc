#include "checkpoints/family.hpp"

namespace perdure {

std::vector<std::string> descendants(Store& store, const std::string& id) {
  return store.sessions(id + ':');
}

std::vector<std::string> family_of(Store& store, const std::string& id) {
  std::vector<std::string> family = descendants(store, id);
  family.insert(family.begin(), id);
  return family;
}

Ownership own_descendant(Store& store, const std::string& id) {
  Ownership owner = store.own(id);
  owner.lock.reset();
  return owner;
}

void remove_descendants(Store& store, const std::string& id) {
  for (const std::string& child : descendants(store, id)) {
    store.remove(own_descendant(store, child));
  }
}

}  // namespace perdure
