#pragma once

#include <string>

#include "checkpoints/store.hpp"
#include "state/files.hpp"

namespace perdure {

// What `git diff --binary` prints for the two, which `git apply` takes. Git works it out in a
// repository that lasts for this call, in the directory `scratch`. It blocks. Throws bad input if
// Git is not installed, or the changed files are over 1 GiB or the patch over 64 MiB.
[[nodiscard]] std::string patch_between(Store& store, const Manifest& before, const Manifest& after,
                                        const std::string& scratch);

}  // namespace perdure
