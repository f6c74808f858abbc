#pragma once

namespace perdure {

// Runs the command that the arguments name, and returns its exit status. Bad usage is thrown as bad
// input.
int run_command_line(int argc, char** argv);

}  // namespace perdure
