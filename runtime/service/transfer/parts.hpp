#pragma once

// The steps that export.cpp and import.cpp are made of. Each blocks, and throws an Error.

#include <functional>
#include <string_view>

#include "runtime/service/transfer/transfers.hpp"

namespace perdure {

// Makes the logs of a session and its children all that a bundle needs: it waits for their calls'
// processes, and commits their inboxes and the workspace as it is.
void bring_up_to_date(const OpenStore& storage, Journal& journal);

// Adds the session with its subagents and files, or brings the store's copy of it forward. It
// changes nothing if that copy has gone on in another way. The source has a descriptor that can be
// read twice, as nothing is written until all of it has been checked.
ImportResult import_bundle(const Requester& who, const ImportRequest& request);

// These write a conversation in a format that other programs read, with nothing folded or
// shortened: OpenAI's {"tools": [...], "messages": [...]}, version 1.7 of Harbor's Agent Trajectory
// Interchange Format, and a recording for the replay provider.
using TextSink = std::function<void(std::string_view)>;
void write_messages(const Log& log, const TextSink& out);
void write_atif(const Log& log, const TextSink& out);
void write_recording(const Log& log, const TextSink& out);

}  // namespace perdure
