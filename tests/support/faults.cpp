#include "support/faults.h"

#include <gtest/gtest.h>
#include <sys/wait.h>
#include <unistd.h>

#include <cerrno>

#include "base/environment.h"
#include "base/file.h"
#include "kvgraft/error.h"

namespace kvgraft::test {
namespace {

constexpr int kKilled = 42;

/// Returns whether the fault struck.
bool run_here(Fault fault, size_t at, const std::function<void()>& work) {
  size_t calls = 0;
  const FaultInjector injector([&](IoCall call) {
    const bool needs_space =
        call == IoCall::Write || call == IoCall::Sync || call == IoCall::MakeDir;
    if (fault == Fault::FullDisk) return needs_space && calls++ >= at ? ENOSPC : 0;
    const size_t index = calls++;
    if (fault == Fault::Kill && index == at) ::_exit(kKilled);
    return index == at || (index > at && fault == Fault::DeadDisk) ? EIO : 0;
  });
  try {
    work();
  } catch (const Error& error) {
    EXPECT_GT(calls, at) << "it failed by itself: " << error.what();
  }
  return calls > at;
}

bool run_in_child(size_t at, const std::function<void()>& work) {
  const pid_t child = ::fork();
  if (child == 0) {
    run_here(Fault::Kill, at, work);
    ::_exit(0);
  }
  int status = -1;
  ::waitpid(child, &status, 0);
  EXPECT_TRUE(WIFEXITED(status));
  return WEXITSTATUS(status) == kKilled;
}

}  // namespace

bool is_long_run() { return environment("KVGRAFT_TEST_LONG").has_value(); }

void at_each_io_call(Fault fault, size_t stride, const std::function<void(const Faulty&)>& trial) {
  if (is_long_run()) stride = 1;
  int strikes = 0;
  // Each kind of fault samples other calls.
  for (size_t at = static_cast<size_t>(fault) % stride; !testing::Test::HasFailure();
       at += stride) {
    SCOPED_TRACE(testing::Message() << "with the fault at call " << at);
    bool struck = false;
    trial([&](const std::function<void()>& work) {
      struck = fault == Fault::Kill ? run_in_child(at, work) : run_here(fault, at, work);
    });
    if (!struck) break;
    ++strikes;
  }
  EXPECT_GT(strikes, 0);
  testing::Test::RecordProperty("faults", strikes);
}

}  // namespace kvgraft::test
