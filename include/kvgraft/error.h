#pragma once

#include <stdexcept>
#include <string>

#pragma GCC visibility push(default)
namespace kvgraft {

enum class ErrorKind {
  InvalidInput,     ///< The caller's arguments or files are at fault.
  NotFound,         ///< The caller named something that does not exist.
  ContextOverflow,  ///< A prompt does not fit the context.
  Corrupt,          ///< Stored data is damaged.
  Io,               ///< The disk or the network failed.
  Unavailable,      ///< This machine lacks something: a sandbox, memory, a newer release.
  Busy,             ///< Another process holds a lock; trying later may work.
  Cancelled,        ///< The caller's stop token ended the call.
};

/// The one way in which kvgraft reports failure. `what()` is a single line that names the cause.
class Error : public std::runtime_error {
 public:
  Error(ErrorKind kind, const std::string& message) : std::runtime_error(message), kind_(kind) {}

  ErrorKind kind() const { return kind_; }

  /// Whether another input, rather than another attempt, is the cure.
  bool is_bad_input() const {
    return kind_ == ErrorKind::InvalidInput || kind_ == ErrorKind::NotFound ||
           kind_ == ErrorKind::ContextOverflow;
  }

 private:
  ErrorKind kind_;
};

}  // namespace kvgraft
#pragma GCC visibility pop
