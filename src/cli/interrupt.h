#pragma once

#include <stop_token>

namespace kvgraft::cli {

/// Turns SIGINT and SIGTERM into a stop request, so that a command can keep its finished work.
/// The process exits with 1 at a second signal, or if the command takes too long to stop.
/// Call this before any other thread starts.
std::stop_token watch_for_interrupt();

}  // namespace kvgraft::cli
