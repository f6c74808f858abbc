#pragma once

#include "runtime/operations/place.hpp"

namespace perdure {

// Makes the logs of a session and its children all that a bundle needs: it waits for their calls'
// processes, and commits their letters and the workspace as it is.
void bring_up_to_date(const Place& place, Journal& journal);

}  // namespace perdure
