#include "cli/interrupt.h"

#include <csignal>
#include <cstdio>
#include <cstdlib>
#include <ctime>
#include <thread>

namespace kvgraft::cli {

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
    sigwait(&signals, &signal);
    stop.request_stop();
    constexpr timespec kGrace{.tv_sec = 10};
    sigtimedwait(&signals, nullptr, &kGrace);
    std::fputs("kvgraft: interrupted\n", stderr);
    std::_Exit(1);
  }).detach();
  return source.get_token();
}

}  // namespace kvgraft::cli
