#pragma once

// Runs agents inside your program, so that they survive its crashes. See docs/guides/cpp.md.
//
// The library starts no thread of its own for your code: every function that you give it is called
// on the thread that is in Store::run or Store::resume. It handles no signal, and never reads
// standard input. Warnings go to standard error, unless PERDURE_LOG is "off".

#include "perdure/error.hpp"
#include "perdure/policy.hpp"
#include "perdure/session.hpp"
#include "perdure/store.hpp"
#include "perdure/tool.hpp"
