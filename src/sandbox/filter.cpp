#include "sandbox/filter.h"

#include <fcntl.h>
#include <linux/futex.h>
#include <seccomp.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <ctime>
#include <memory>
#include <random>
#include <sstream>
#include <string>

#include "base/process.h"
#include "sandbox/refusal.h"

namespace kvgraft::knowledge {
namespace {

// Forking is left out because RLIMIT_NPROC does not bind root, and so are pipes, sockets and shared
// memory, whose buffers RLIMIT_AS does not count. No call here can name another process.
constexpr const char* kHarmlessCalls =
    "access arch_prctl brk close close_range dup dup2 dup3 exit exit_group faccessat faccessat2 "
    "fstat fstatfs getcwd getdents64 getegid geteuid getgid getpid getrandom getrlimit getrusage "
    "gettid gettimeofday getuid lseek lstat madvise mmap mprotect mremap munmap nanosleep "
    "newfstatat poll ppoll pread64 pselect6 read readlink readlinkat readv restart_syscall rseq "
    "rt_sigaction rt_sigprocmask rt_sigreturn sched_yield select set_robust_list set_tid_address "
    "setrlimit sigaltstack stat statx time times write writev";

// All allowed calls that take a path.
constexpr const char* kLookups = "access lstat open readlink stat";
constexpr const char* kLookupsAtDescriptor =
    "faccessat faccessat2 newfstatat openat readlinkat statx";

/// The numbers of those that this architecture has.
std::vector<int> calls_named(const char* list) {
  std::vector<int> calls;
  std::istringstream names(list);
  for (std::string name; names >> name;) {
    const int call = seccomp_syscall_resolve_name(name.c_str());
    if (call >= 0) calls.push_back(call);
  }
  return calls;
}

class FilterWriter {
 public:
  FilterWriter(uint32_t on_match, uint32_t otherwise)
      : on_match_(on_match), context_(seccomp_init(otherwise), seccomp_release) {
    if (!context_) refuse_to_run("seccomp is not available");
  }

  void match(const char* names, std::initializer_list<scmp_arg_cmp> conditions = {}) {
    for (const int call : calls_named(names)) {
      require(seccomp_rule_add_array(context_.get(), on_match_, call, conditions.size(),
                                     conditions.begin()));
    }
  }

  /// Matches the calls whose `argument` has one of the `values`.
  void match(const char* names, unsigned argument, std::initializer_list<scmp_datum_t> values) {
    for (const scmp_datum_t value : values) match(names, {{argument, SCMP_CMP_EQ, value}});
  }

  std::vector<sock_filter> program() const {
    const Pipe pipe;
    require(seccomp_export_bpf(context_.get(), pipe.writer.get()));
    std::vector<sock_filter> code(BPF_MAXINSNS);
    const ssize_t bytes = read(pipe.reader.get(), code.data(), code.size() * sizeof(sock_filter));
    require(bytes < 0 ? -errno : 0);
    code.resize(bytes / sizeof(sock_filter));
    return code;
  }

 private:
  static void require(int code) {
    if (code != 0) refuse_to_run("seccomp failed: " + std::generic_category().message(-code));
  }

  uint32_t on_match_;
  std::unique_ptr<void, void (*)(void*)> context_;
};

/// Landlock judges an open by whether it reads or writes. So one that does neither is refused here,
/// and so is one that reads and truncates.
void allow_opening(FilterWriter& filter, const char* name, unsigned flags) {
  constexpr scmp_datum_t kKind = O_ACCMODE | O_PATH | (O_TMPFILE & ~O_DIRECTORY);
  filter.match(name, {{flags, SCMP_CMP_MASKED_EQ, kKind | O_TRUNC, O_RDONLY}});
  filter.match(name, {{flags, SCMP_CMP_MASKED_EQ, kKind, O_WRONLY}});
  filter.match(name, {{flags, SCMP_CMP_MASKED_EQ, kKind, O_RDWR}});
}

std::vector<sock_filter> filter_of_calls(uint64_t exec_key) {
  FilterWriter filter(SCMP_ACT_ALLOW, SCMP_ACT_ERRNO(EPERM));
  filter.match(kHarmlessCalls);
  allow_opening(filter, "open", 1);
  allow_opening(filter, "openat", 2);
  filter.match("execve", 3, {exec_key});
  // These calls could otherwise reach a device, or limit, signal, stall or watch another process.
  filter.match("prlimit64 sched_getaffinity", 0, {0});
  filter.match("fcntl", 1,
               {F_DUPFD, F_DUPFD_CLOEXEC, F_GETFD, F_SETFD, F_GETFL, F_SETFL, F_GETLK, F_SETLK});
  filter.match("ioctl", 1, {FIOCLEX, FIONCLEX});
  filter.match("futex", 1,
               {FUTEX_WAKE_PRIVATE, FUTEX_WAIT_PRIVATE, FUTEX_WAIT_BITSET_PRIVATE,
                FUTEX_WAIT_BITSET_PRIVATE | FUTEX_CLOCK_REALTIME});
  filter.match("clock_getres clock_gettime clock_nanosleep", {{0, SCMP_CMP_LE, CLOCK_TAI}});
  return filter.program();
}

std::vector<sock_filter> filter_of_lookups() {
  FilterWriter filter(SCMP_ACT_NOTIFY, SCMP_ACT_ALLOW);
  filter.match(kLookups);
  filter.match(kLookupsAtDescriptor);
  return filter.program();
}

}  // namespace

const Filters& filters() {
  static const Filters kFilters = [] {
    std::random_device random;
    const uint64_t key = std::uniform_int_distribution<uint64_t>()(random);
    return Filters{filter_of_calls(key), filter_of_lookups(), key};
  }();
  return kFilters;
}

bool starts_at_descriptor(int call) {
  static const std::vector<int> kCalls = calls_named(kLookupsAtDescriptor);
  return std::ranges::count(kCalls, call) > 0;
}

}  // namespace kvgraft::knowledge
