#pragma once

// The operations of OpenAI's Responses. A response is a round of a session.

#include "runtime/server/rest/routes.hpp"

namespace perdure {

void create_response(ApiCall& call);

// These two have its id in the field `response`.
void retrieve_response(ApiCall& call);
void cancel_response(ApiCall& call);

}  // namespace perdure
