#include "sandbox/veil.h"

#include <fcntl.h>
#include <linux/seccomp.h>
#include <poll.h>
#include <sys/ioctl.h>
#include <unistd.h>

#include <array>
#include <cerrno>
#include <climits>

#include "base/environment.h"
#include "base/process.h"
#include "sandbox/filter.h"
#include "sandbox/refusal.h"

namespace kvgraft::knowledge {

Veil::Veil(View view, Descriptor listener)
    : view_(std::move(view)), listener_(std::move(listener)) {
  // Linux 6.6 and later then hand the CPU straight back and forth, which is quicker.
  constexpr unsigned long kSetFlags = SECCOMP_IOW(4, uint64_t);
  constexpr unsigned long kWakeInTurn = 1;
  ioctl(listener_.get(), kSetFlags, kWakeInTurn);
}

void Veil::draw(pid_t pid) {
  const std::string path = fmt::format("/proc/{}/mem", pid);
  memory_ = Descriptor(open(path.c_str(), O_RDONLY | O_CLOEXEC));
  if (const int error = errno; memory_.get() < 0 && error != EACCES && error != EPERM) {
    refuse_to_run(fmt::format("cannot open {}: {}", path, std::generic_category().message(error)));
  }
  if (listener_.get() >= 0 && memory_.get() >= 0) return;
  if (environment("KVGRAFT_SHOW_PATHS") == "1") return;
  refuse_to_run(
      fmt::format("{}, so a program could see which of your files exist, though it could read "
                  "none. KVGRAFT_SHOW_PATHS=1 allows that",
                  listener_.get() < 0 ? "kvgraft itself runs under a seccomp listener"
                                      : "this system forbids ptrace"));
}

bool Veil::has_waiting_lookup() const {
  pollfd watched{.fd = listener_.get(), .events = POLLIN};
  return poll(&watched, 1, 0) > 0 && (watched.revents & POLLIN) != 0;
}

void Veil::answer() {
  const double start = thread_cpu_seconds();
  seccomp_notif lookup{};
  if (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_RECV, &lookup) != 0) return;
  seccomp_notif_resp reply{.id = lookup.id};
  if (memory_.get() < 0 || allows(lookup.data)) {
    reply.flags = SECCOMP_USER_NOTIF_FLAG_CONTINUE;
  } else {
    reply.error = -ENOENT;
  }
  while (ioctl(listener_.get(), SECCOMP_IOCTL_NOTIF_SEND, &reply) != 0 && errno == EINTR) {
  }
  seconds_ += thread_cpu_seconds() - start;
}

bool Veil::allows(const seccomp_data& call) const {
  const bool has_folder = starts_at_descriptor(call.nr);
  std::array<char, PATH_MAX> bytes;
  const ssize_t count =
      pread(memory_.get(), bytes.data(), bytes.size(), call.args[has_folder ? 1 : 0]);
  const std::string_view text(bytes.data(), std::max<ssize_t>(count, 0));
  const size_t end = text.find('\0');
  if (end == text.npos) return false;
  if (end == 0) return true;  // This is how glibc asks about a file that is already open.
  const bool starts_here = !has_folder || static_cast<int>(call.args[0]) == AT_FDCWD;
  return (starts_here || text.starts_with('/')) && view_.contains(text.substr(0, end));
}

}  // namespace kvgraft::knowledge
