#include "sandbox/sandbox.h"

#include <unistd.h>

#include <condition_variable>
#include <filesystem>
#include <fstream>
#include <future>
#include <sstream>

#include "base/cancel.h"
#include "base/sqlite.h"
#include "base/text.h"
#include "sandbox/interpreter.h"
#include "sandbox/launch.h"
#include "sandbox/refusal.h"
#include "sandbox/veil.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

/// Time to start Python, however short the jobs are.
constexpr double kStartSeconds = 30;
constexpr double kFreshSeconds = 60;

View view_for(std::vector<fs::path> readable, const fs::path& file) {
  if (std::error_code error; fs::is_regular_file(file, error)) {
    // A SQLite file that is in use has its latest rows in two more.
    const std::string target = fs::canonical(file, error);
    readable.insert(readable.end(), {fs::absolute(file), target + "-wal", target + "-shm"});
    return {readable, fs::absolute(file).parent_path()};
  }
  return {readable, "/"};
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
      closed_since_(sqlite::closed_since(limits.file)) {
  Interpreter python = Interpreter::find();
  if (closed_since_) python.command.push_back(limits.file.filename());
  process_ = std::make_unique<Process>([&](int input, int output) {
    View view = view_for(python.readable, limits.file);
    std::packaged_task start(
        [&] { return launch(python.command, python.variables, view, input, output); });
    std::future<Launched> started = start.get_future();
    parent_ = std::jthread([start = std::move(start)](const std::stop_token& stop) mutable {
      start();
      std::mutex mutex;
      std::unique_lock lock(mutex);
      std::condition_variable_any().wait(lock, stop, [] { return false; });
    });
    Launched launched = started.get();
    veil_ = std::make_unique<Veil>(std::move(view), std::move(launched.listener));
    return launched.pid;
  });
  process_->watch(veil_->listener(), [this] { veil_->answer(); });
  await_greeting();
  veil_->draw(process_->pid());
  start_job(limits);
}

Sandbox::~Sandbox() = default;

void Sandbox::await_greeting() {
  std::string complaint = "it said nothing";
  while (const auto line = process_->read_line([this] { return has_time_left(); })) {
    if (*line == "ready") return;
    if (!trim(*line).empty()) complaint = *line;
  }
  refuse_to_run("Python did not start: " + excerpt(complaint, 200));
}

bool Sandbox::is_fresh() const {
  const bool ended = process_->wait([] { return false; }).has_value();
  return !ended && activity_of(process_->pid()).cpu_seconds < kFreshSeconds;
}

bool Sandbox::is_outdated() const {
  std::error_code error;
  return closed_since_ && fs::last_write_time(limits_.file, error) != *closed_since_;
}

void Sandbox::start_job(Limits limits) {
  limits_ = std::move(limits);
  cpu_at_start_ = activity_of(process_->pid()).cpu_seconds + veil_->seconds();
  asleep_ = 0;
}

std::optional<std::string> Sandbox::exchange(std::string_view line) {
  process_->send(line);
  process_->send("\n");
  return process_->read_line([this] { return has_time_left(); });
}

bool Sandbox::has_time_left() {
  throw_if_cancelled(limits_.cancel);
  const Activity activity = activity_of(process_->pid());
  if (activity.asleep && !veil_->has_waiting_lookup())
    asleep_ += std::chrono::duration<double>(Process::kTick).count();
  const double cpu_seconds = activity.cpu_seconds + veil_->seconds() - cpu_at_start_;
  timed_out_ = std::max(cpu_seconds, asleep_) > limits_.seconds;
  return !timed_out_;
}

}  // namespace kvgraft::knowledge
