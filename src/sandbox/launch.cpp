#include "sandbox/launch.h"

#include <linux/capability.h>
#include <linux/close_range.h>
#include <linux/seccomp.h>
#include <sched.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <cstddef>

#include "sandbox/filter.h"
#include "sandbox/refusal.h"

// glibc's other name for `clone`, which ThreadSanitizer would take for a fork.
extern "C" int __clone(int (*run)(void*), void* stack, int flags, void* argument, ...);

namespace kvgraft::knowledge {
namespace {

/// One system call of the new process, and what came of it.
struct Stage {
  const char* purpose = nullptr;
  long call = 0;
  long arguments[4] = {};
  int harmless_error = 0;
  long result = -1;
  int error = 0;
};

long address_of(const auto* pointer) { return reinterpret_cast<long>(pointer); }

/// The new process shares our memory until its last stage, while our other threads run on. So it
/// does nothing but make the calls that were prepared for it.
[[gnu::no_sanitize("address", "thread", "undefined")]] int run_stages(void* first) {
  for (auto* stage = static_cast<Stage*>(first);; ++stage) {
    const long* given = stage->arguments;
    stage->result = syscall(stage->call, given[0], given[1], given[2], given[3], 0L);
    if (stage->result >= 0 || errno == stage->harmless_error) continue;
    stage->error = errno;
    return 1;
  }
}

/// Returns once the process has started its program, or has ended. Like `posix_spawn`, this copies
/// no page tables, which a loaded model makes large.
pid_t clone_for(Stage* stages) {
  std::vector<std::max_align_t> stack((size_t{64} << 10) / sizeof(std::max_align_t));
  sigset_t all;
  sigset_t before;
  sigfillset(&all);
  pthread_sigmask(SIG_SETMASK, &all, &before);
  const pid_t pid = __clone(run_stages, stack.data() + stack.size(),
                            CLONE_VM | CLONE_VFORK | CLONE_FILES | SIGCHLD, stages);
  const int error = errno;
  pthread_sigmask(SIG_SETMASK, &before, nullptr);
  if (pid < 0) refuse_to_run("cannot start a process: " + std::generic_category().message(error));
  return pid;
}

sock_fprog program_of(const std::vector<sock_filter>& code) {
  return {static_cast<unsigned short>(code.size()), const_cast<sock_filter*>(code.data())};
}

}  // namespace

Launched launch(const std::vector<std::string>& arguments,
                const std::vector<std::string>& environment, const View& view, int input,
                int output) {
  const Descriptor ruleset = view.ruleset();
  const sock_fprog lookups = program_of(filters().lookups);
  const sock_fprog calls = program_of(filters().calls);
  const __user_cap_header_struct self{.version = _LINUX_CAPABILITY_VERSION_3};
  const std::array<__user_cap_data_struct, _LINUX_CAPABILITY_U32S_3> none{};
  const std::vector<char*> words = c_strings(arguments);
  const std::vector<char*> variables = c_strings(environment);

  std::vector<Stage> stages = {
      {"give up privileges", SYS_prctl, {PR_SET_NO_NEW_PRIVS, 1}},
      // The listener becomes ours, as the descriptors are shared until the next stage.
      {"use seccomp",
       SYS_seccomp,
       {SECCOMP_SET_MODE_FILTER, SECCOMP_FILTER_FLAG_NEW_LISTENER, address_of(&lookups)},
       EBUSY},
      {"close descriptors", SYS_close_range, {3, ~0U, CLOSE_RANGE_UNSHARE | CLOSE_RANGE_CLOEXEC}},
      {"start a session", SYS_setsid},
      {"tie it to its parent", SYS_prctl, {PR_SET_PDEATHSIG, SIGKILL}},
      {"enter its folder", SYS_chdir, {address_of(view.working_folder().c_str())}},
      {"drop capabilities", SYS_capset, {address_of(&self), address_of(none.data())}},
      {"use Landlock", SYS_landlock_restrict_self, {ruleset.get()}},
      {"connect its input", SYS_dup3, {input, STDIN_FILENO}},
      {"connect its output", SYS_dup3, {output, STDOUT_FILENO}},
      {"connect its errors", SYS_dup3, {output, STDERR_FILENO}},
      {"use seccomp", SYS_seccomp, {SECCOMP_SET_MODE_FILTER, 0, address_of(&calls)}},
      {"start Python",
       SYS_execve,
       {address_of(words.front()), address_of(words.data()), address_of(variables.data()),
        static_cast<long>(filters().exec_key)}},
  };
  const pid_t pid = clone_for(stages.data());
  Descriptor listener(stages[1].result);
  for (const Stage& stage : stages) {
    if (stage.error == 0) continue;
    waitpid(pid, nullptr, 0);
    refuse_to_run(
        fmt::format("cannot {}: {}", stage.purpose, std::generic_category().message(stage.error)));
  }
  return {pid, std::move(listener)};
}

}  // namespace kvgraft::knowledge
