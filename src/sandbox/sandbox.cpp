#include "sandbox/sandbox.h"

#include <seccomp.h>
#include <unistd.h>

#include <cerrno>
#include <charconv>
#include <filesystem>
#include <fstream>
#include <sstream>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/programs.h"
#include "base/text.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr std::string_view kDriver =
#include "embedded/driver.py.inc"
    ;

/// Time to start Python, however short the jobs are.
constexpr double kStartSeconds = 30;
constexpr double kFreshSeconds = 60;

// What computing in one thread takes. Forking is denied here because RLIMIT_NPROC does not bind
// root, and so are pipes, sockets and shared memory, whose buffers RLIMIT_AS does not count.
constexpr const char* kAllowedCalls =
    "access arch_prctl brk clock_getres clock_gettime clock_nanosleep close close_range dup dup2 "
    "dup3 execve exit exit_group faccessat faccessat2 fcntl fstat fstatfs futex getcwd getdents64 "
    "getegid geteuid getgid getpid getrandom getrlimit getrusage gettid gettimeofday getuid ioctl "
    "lseek lstat madvise mmap mprotect mremap munmap nanosleep newfstatat open openat poll ppoll "
    "pread64 prlimit64 pselect6 read readlink readlinkat readv restart_syscall rseq rt_sigaction "
    "rt_sigprocmask rt_sigreturn sched_getaffinity sched_yield select set_robust_list "
    "set_tid_address setrlimit sigaltstack stat statx time times uname write writev";

[[noreturn]] void refuse(std::string_view cause) {
  fail(ErrorKind::Unavailable, "no sandbox, so no program is run: {}", cause);
}

/// The seccomp filter, in a pipe for bubblewrap to read.
Descriptor system_call_filter() {
  const std::unique_ptr<void, void (*)(void*)> filter(seccomp_init(SCMP_ACT_ERRNO(EPERM)),
                                                      seccomp_release);
  if (!filter) refuse("libseccomp does not work here");
  std::istringstream names(kAllowedCalls);
  for (std::string name; names >> name;) {
    const int call = seccomp_syscall_resolve_name(name.c_str());
    if (call >= 0) seccomp_rule_add(filter.get(), SCMP_ACT_ALLOW, call, 0);
  }
  Pipe pipe;
  if (seccomp_export_bpf(filter.get(), pipe.writer.get()) != 0) refuse("libseccomp failed");
  return std::move(pipe.reader);
}

/// The program that `variable` names, or else the installed one.
fs::path find_tool(const char* name, const char* variable) {
  const auto chosen = environment(variable);
  if (auto tool = chosen ? as_program(*chosen) : find_program(name)) return *tool;
  refuse(chosen ? fmt::format("{} names {}, which is no program", variable, *chosen)
                : fmt::format("{} is not installed", name));
}

std::vector<std::string> command_line(const fs::path& file) {
  const fs::path python = find_tool("python3", "KVGRAFT_PYTHON");
  std::vector<std::string> command = {find_tool("bwrap", "KVGRAFT_BWRAP")};
  const auto add = [&](std::initializer_list<std::string> words) {
    command.insert(command.end(), words);
  };
  add({"--unshare-all", "--hostname", "sandbox", "--cap-drop", "ALL"});
  add({"--die-with-parent", "--new-session", "--as-pid-1", "--info-fd", "3", "--seccomp", "4"});
  for (const char* folder : {"/usr/lib", "/usr/lib64", "/lib", "/lib64", "/usr/share/zoneinfo"}) {
    add({"--ro-bind-try", folder, folder});
  }
  const fs::path libraries = python.parent_path().parent_path() / "lib";
  add({"--ro-bind-try", libraries, libraries, "--ro-bind", python, python});
  const fs::path zones = libraries.parent_path() / "share" / "zoneinfo";
  add({"--ro-bind-try", zones, zones, "--dir", "/data"});
  // A SQLite file that is in use has its latest rows in two more.
  for (const char* suffix : {"", "-wal", "-shm"}) {
    if (file.empty()) break;
    add({"--ro-bind-try", file.string() + suffix, "/data/" + file.filename().string() + suffix});
  }
  add({"--dev-bind", "/dev/null", "/dev/null", "--remount-ro", "/", "--chdir", "/data"});
  // Without /proc, the loader cannot resolve a $ORIGIN in the interpreter's own search path.
  add({"--setenv", "LD_LIBRARY_PATH", libraries, "--setenv", "PYTHONHASHSEED", "0"});
  add({python, "-S", "-B", "-X", "utf8", "-c", std::string(kDriver)});
  return command;
}

struct Activity {
  bool asleep = true;
  double cpu_seconds = 0;
};

/// Read from outside, where the program cannot switch the clock off.
Activity activity_of(pid_t pid) {
  std::string line;
  std::getline(std::ifstream(fmt::format("/proc/{}/stat", pid)), line);
  std::istringstream fields(line.substr(line.rfind(')') + 1));
  std::string state;
  fields >> state;
  std::string skipped;
  for (int field = 4; field < 14; ++field) fields >> skipped;
  double user = 0;
  double system = 0;
  if (!(fields >> user >> system)) return {};
  return {.asleep = state == "S", .cpu_seconds = (user + system) / sysconf(_SC_CLK_TCK)};
}

}  // namespace

Sandbox::Sandbox(const Limits& limits)
    : limits_{.seconds = kStartSeconds, .cancel = limits.cancel},
      process_(std::make_unique<Process>(command_line(limits.file), std::vector<std::string>{},
                                         system_call_filter().get())) {
  await_greeting();
  start_job(limits);
}

void Sandbox::await_greeting() {
  constexpr std::string_view kPidKey = "\"child-pid\": ";
  std::string complaint = "it did not start";
  while (const auto line = process_->read_line([this] { return has_time_left(); })) {
    if (*line == "ready") return;
    // Bubblewrap describes the sandbox in JSON; any other line is an error of its or of Python's.
    if (const size_t at = line->find(kPidKey); at != std::string::npos) {
      std::from_chars(line->data() + at + kPidKey.size(), line->data() + line->size(), python_);
    }
    if (line->find_first_not_of(" \"{}") == 0) complaint = *line;
  }
  refuse(
      fmt::format("{} (bubblewrap needs user namespaces; on Ubuntu, set KVGRAFT_BWRAP to a "
                  "bwrap that AppArmor allows them)",
                  excerpt(complaint, 200)));
}

bool Sandbox::is_fresh() const {
  const bool ended = process_->wait([] { return false; }).has_value();
  return !ended && activity_of(python_).cpu_seconds < kFreshSeconds;
}

void Sandbox::start_job(Limits limits) {
  limits_ = std::move(limits);
  cpu_at_start_ = activity_of(python_).cpu_seconds;
  asleep_ = 0;
}

std::optional<std::string> Sandbox::exchange(std::string_view line) {
  process_->send(line);
  process_->send("\n");
  return process_->read_line([this] { return has_time_left(); });
}

bool Sandbox::has_time_left() {
  throw_if_cancelled(limits_.cancel);
  const Activity activity = activity_of(python_);
  if (activity.asleep) asleep_ += std::chrono::duration<double>(Process::kTick).count();
  timed_out_ = std::max(activity.cpu_seconds - cpu_at_start_, asleep_) > limits_.seconds;
  return !timed_out_;
}

}  // namespace kvgraft::knowledge
