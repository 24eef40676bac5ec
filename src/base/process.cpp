#include "base/process.h"

#include <fcntl.h>
#include <poll.h>
#include <spawn.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <csignal>
#include <ctime>
#include <system_error>
#include <thread>

#include "base/error.h"

namespace kvgraft {
namespace {

[[noreturn]] void fail_to(std::string_view action, int code) {
  fail(ErrorKind::Unavailable, "cannot {}: {}", action, std::generic_category().message(code));
}

/// A copy that lies above the numbers which a child's descriptors are about to take.
Descriptor out_of_the_way(int descriptor) {
  Descriptor copy(fcntl(descriptor, F_DUPFD_CLOEXEC, STDERR_FILENO + 1));
  if (copy.get() < 0) fail_to("start a process", errno);
  return copy;
}

/// How a child starts: in a new group, with none of our blocked or ignored signals.
class Spawner {
 public:
  Spawner() {
    posix_spawn_file_actions_init(&actions_);
    posix_spawnattr_init(&attributes_);
    sigset_t signals;
    sigemptyset(&signals);
    posix_spawnattr_setsigmask(&attributes_, &signals);
    sigfillset(&signals);
    posix_spawnattr_setsigdefault(&attributes_, &signals);
    posix_spawnattr_setflags(
        &attributes_, POSIX_SPAWN_SETPGROUP | POSIX_SPAWN_SETSIGMASK | POSIX_SPAWN_SETSIGDEF);
  }
  Spawner(const Spawner&) = delete;
  Spawner& operator=(const Spawner&) = delete;
  ~Spawner() {
    posix_spawnattr_destroy(&attributes_);
    posix_spawn_file_actions_destroy(&actions_);
  }

  void connect(int ours, int theirs) { posix_spawn_file_actions_adddup2(&actions_, ours, theirs); }

  pid_t spawn(const std::vector<std::string>& arguments,
              const std::vector<std::string>& environment) {
    pid_t pid = -1;
    const int code = posix_spawn(&pid, arguments.front().c_str(), &actions_, &attributes_,
                                 c_strings(arguments).data(), c_strings(environment).data());
    if (code != 0) fail_to("start " + arguments.front(), code);
    return pid;
  }

 private:
  posix_spawn_file_actions_t actions_{};
  posix_spawnattr_t attributes_{};
};

}  // namespace

Pipe::Pipe() {
  std::array<int, 2> ends{};
  if (pipe2(ends.data(), O_CLOEXEC) != 0) fail_to("make a pipe", errno);
  reader = Descriptor(ends[0]);
  writer = Descriptor(ends[1]);
}

std::vector<char*> c_strings(const std::vector<std::string>& strings) {
  std::vector<char*> pointers;
  pointers.reserve(strings.size() + 1);
  for (const std::string& text : strings) pointers.push_back(const_cast<char*>(text.c_str()));
  pointers.push_back(nullptr);
  return pointers;
}

double thread_cpu_seconds() {
  timespec now{};
  clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
  return static_cast<double>(now.tv_sec) + static_cast<double>(now.tv_nsec) / 1e9;
}

Process::Process(const std::vector<std::string>& arguments,
                 const std::vector<std::string>& environment)
    : Process([&](int input, int output) {
        Spawner spawner;
        spawner.connect(input, STDIN_FILENO);
        spawner.connect(output, STDOUT_FILENO);
        spawner.connect(output, STDERR_FILENO);
        return spawner.spawn(arguments, environment);
      }) {}

Process::Process(const std::function<pid_t(int input, int output)>& start) {
  Pipe output;
  pid_ =
      start(out_of_the_way(input_.reader.get()).get(), out_of_the_way(output.writer.get()).get());
  output_ = std::move(output.reader);
  fcntl(input_.writer.get(), F_SETFL, O_NONBLOCK);
}

Process::~Process() {
  kill(-pid_, SIGKILL);
  while (waitpid(pid_, nullptr, 0) < 0 && errno == EINTR) {
  }
}

void Process::watch(int descriptor, std::function<void()> serve) {
  watched_ = descriptor;
  serve_ = std::move(serve);
}

void Process::send(std::string_view text, bool last) {
  unsent_ += text;
  last_input_ = last;
}

std::optional<std::string> Process::read_line(const std::function<bool()>& keep_waiting) {
  for (size_t searched = 0;; pump()) {
    if (const auto now = std::chrono::steady_clock::now(); now >= next_tick_) {
      next_tick_ = now + kTick;
      if (!keep_waiting()) return std::nullopt;
    }
    if (const size_t end = received_.find('\n', searched); end != std::string::npos) {
      std::string line = received_.substr(0, end);
      received_.erase(0, end + 1);
      return line;
    }
    searched = received_.size();
    if (searched > kMaxLine || (ended_ && searched == 0)) return std::nullopt;
    if (ended_) return std::exchange(received_, {});
  }
}

std::optional<int> Process::wait(const std::function<bool()>& keep_waiting) {
  for (std::chrono::milliseconds pause{1};; pause = std::min(pause * 2, kTick)) {
    if (const std::optional<int> code = exit_code()) return code;
    if (!keep_waiting()) return std::nullopt;
    std::this_thread::sleep_for(pause);
  }
}

// The child is left unreaped, which keeps its group's number ours until the destructor's kill.
std::optional<int> Process::exit_code() const {
  siginfo_t info{};
  if (waitid(P_PID, pid_, &info, WEXITED | WNOHANG | WNOWAIT) != 0 && errno != EINTR) {
    fail_to("wait for a process", errno);
  }
  if (info.si_pid == 0) return std::nullopt;
  return info.si_status + (info.si_code == CLD_EXITED ? 0 : 128);
}

void Process::pump() {
  if (unsent_.empty() && last_input_) input_.writer = Descriptor();
  std::array<pollfd, 3> watched = {{
      {.fd = output_.get(), .events = POLLIN},
      {.fd = unsent_.empty() ? -1 : input_.writer.get(), .events = POLLOUT},
      {.fd = watched_, .events = POLLIN},
  }};
  // What the child left running in the background may hold its output open for ever.
  const bool exited = exit_code().has_value();
  const int ready = poll(watched.data(), watched.size(), kTick.count());
  if (ready == 0 && exited) ended_ = true;
  if (ready <= 0) return;
  if ((watched[2].revents & POLLIN) != 0) serve_();
  if (watched[1].revents != 0) {
    const ssize_t sent = write(input_.writer.get(), unsent_.data(), unsent_.size());
    if (sent > 0) unsent_.erase(0, sent);
  }
  if (watched[0].revents != 0) {
    std::array<char, 65536> buffer;
    const ssize_t count = read(output_.get(), buffer.data(), buffer.size());
    if (count > 0) received_.append(buffer.data(), count);
    ended_ = count == 0 || (count < 0 && errno != EINTR);
  }
}

}  // namespace kvgraft
