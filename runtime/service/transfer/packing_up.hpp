#pragma once

#include "runtime/sessions/open_store.hpp"

namespace perdure {

// Makes the logs of a session and its children all that a bundle needs: it waits for their calls'
// processes, and commits their letters and the workspace as it is.
void bring_up_to_date(const OpenStore& storage, Journal& journal);

}  // namespace perdure
