#pragma once

#include <stop_token>
#include <string>

namespace perdure {

// Makes `target` a copy of the directory `source`, unless it has something in it already. It
// appears whole or not at all, also if several threads or processes make it at once.
//
// Ignored files and credentials are copied too, since tools may need them. Pipes, sockets,
// devices and what may not be read are not, nor are the directory `store`, the workspaces beside
// that, and users' folders. A link leads to the copy of what it led to, or else to the same place.
// It blocks, and throws an Error.
void copy_workspace(const std::string& source, const std::string& target, const std::string& store,
                    const std::stop_token& stop = {});

}  // namespace perdure
