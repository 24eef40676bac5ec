#include "command/interrupt.h"

#include <cerrno>
#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <mutex>
#include <thread>

namespace kvgraft::cli {
namespace {

std::mutex step_mutex;
std::stop_source* current_step = nullptr;

/// False if there is none, or it has been stopped before.
bool stop_current_step() {
  const std::scoped_lock lock(step_mutex);
  return current_step != nullptr && current_step->request_stop();
}

}  // namespace

Interruptible::Interruptible() {
  const std::scoped_lock lock(step_mutex);
  current_step = &source_;
}

Interruptible::~Interruptible() {
  const std::scoped_lock lock(step_mutex);
  current_step = nullptr;
}

std::stop_token watch_for_interrupt() {
  // A closed pipe and a file size limit become write errors.
  std::signal(SIGPIPE, SIG_IGN);
  std::signal(SIGXFSZ, SIG_IGN);

  sigset_t signals;
  sigemptyset(&signals);
  sigaddset(&signals, SIGINT);
  sigaddset(&signals, SIGTERM);
  pthread_sigmask(SIG_BLOCK, &signals, nullptr);

  const std::stop_source source;
  std::thread([signals, stop = source]() mutable {
    int signal = 0;
    while (sigwait(&signals, &signal) == 0 && signal == SIGINT && stop_current_step()) {
    }
    stop.request_stop();
    stop_current_step();
    constexpr timespec kGrace{.tv_sec = 10};
    while (sigtimedwait(&signals, nullptr, &kGrace) < 0 && errno == EINTR) {  // As after Ctrl-Z.
    }
    std::fputs("kvgraft: interrupted\n", stderr);
    std::_Exit(1);
  }).detach();
  return source.get_token();
}

}  // namespace kvgraft::cli
