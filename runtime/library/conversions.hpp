#pragma once

// The service's results and errors as the types of include/perdure.

#include <filesystem>
#include <string>

#include "perdure/error.hpp"
#include "perdure/session.hpp"
#include "runtime/service/views/session_view.hpp"

namespace perdure {

[[nodiscard]] api::Call public_call(const std::string& id, const std::string& tool,
                                    const Json& arguments);
[[nodiscard]] api::Session public_session(const SessionView& view);
[[nodiscard]] api::Summary public_summary(const SessionRow& row);

// With advice in the terms of this library.
[[nodiscard]] api::Error public_error(const Error& error);

// Does `work`, and throws its failures as the type that a user can name.
auto with_public_errors(const auto& work) {
  try {
    return work();
  } catch (const Error& error) {
    throw public_error(error);
  } catch (const std::filesystem::filesystem_error& error) {
    throw api::Error(api::Error::Kind::failed, error.what());
  }
}

}  // namespace perdure
