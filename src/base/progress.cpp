#include "base/progress.h"

#include <sys/ioctl.h>
#include <unistd.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <indicators/progress_bar.hpp>
#include <iostream>
#include <utility>

#include "base/environment.h"
#include "base/log.h"
#include "base/size.h"
#include "base/stopwatch.h"

namespace kvgraft {
namespace {

constexpr size_t kBarWidth = 20;

/// The width of the terminal on standard error, or 0 if there is none to draw on.
size_t terminal_width() {
  if (isatty(STDERR_FILENO) == 0 || environment("TERM") == "dumb") return 0;
  if (environment("KVGRAFT_LOG").value_or("info") != "info") return 0;
  winsize size{};
  return ioctl(STDERR_FILENO, TIOCGWINSZ, &size) == 0 && size.ws_col > 0 ? size.ws_col : 80;
}

}  // namespace

class Progress::Display {
 public:
  Display(std::string label, uint64_t total, Unit unit)
      : label_(std::move(label)), total_(std::max<uint64_t>(total, 1)), unit_(unit) {}

  /// `part` is how far the next item is.
  void show(uint64_t done, double part, uint64_t tokens) {
    const double now_ms = stopwatch_.elapsed_ms();
    if (now_ms < due_ms_) return;
    due_ms_ = now_ms + interval_ms();
    std::string text = fmt::format("{}: {} of {}", label_, amount(done), amount(total_));
    if (tokens > 0) text += fmt::format(", {} tokens", tokens);
    const double share = (done + part) / total_;
    if (share > 0 && share < 1) text += ", about " + duration(now_ms / share - now_ms) + " left";
    if (width_ == 0) return log::info("{}", text);

    // A line that wraps cannot be redrawn, so a long label loses its beginning.
    const size_t room = width_ - std::min(width_, kBarWidth + 10);
    bar_.set_option(
        indicators::option::PostfixText(text.substr(text.size() - std::min(room, text.size()))));
    clear();
    bar_.set_progress(std::min<uint64_t>(100 * done / total_, 99));  // At 100 it ends the line.
    visible_ = true;
  }

  void clear() {
    if (std::exchange(visible_, false)) std::cerr << "\r\033[K" << std::flush;
  }

 private:
  double interval_ms() const { return width_ > 0 ? 200 : 10'000; }

  static std::string duration(double ms) {
    const double seconds = ms / 1000;
    if (seconds < 90) return fmt::format("{:.0f} s", std::ceil(seconds));
    return seconds < 90 * 60 ? fmt::format("{:.0f} min", seconds / 60)
                             : fmt::format("{:.1f} h", seconds / 3600);
  }

  std::string amount(uint64_t count) const {
    return unit_ == Unit::Bytes ? format_size(count) : std::to_string(count);
  }

  std::string label_;
  uint64_t total_;
  Unit unit_;
  size_t width_ = terminal_width();
  Stopwatch stopwatch_;
  double due_ms_ = interval_ms();
  bool visible_ = false;
  indicators::ProgressBar bar_{indicators::option::BarWidth(kBarWidth),
                               indicators::option::ShowPercentage(true),
                               indicators::option::Stream(std::cerr)};
};

Progress::Progress(std::string label, uint64_t total, Unit unit)
    : display_(std::make_unique<Display>(std::move(label), total, unit)) {}

Progress::~Progress() { clear(); }

void Progress::set(uint64_t done) {
  done_ = done;
  tokens_of_item_ = 0;
  display_->show(done, 0, tokens_);
}

void Progress::add_tokens(uint64_t tokens, uint64_t most) {
  constexpr double kNearlyDone = 0.95;
  tokens_ += tokens;
  tokens_of_item_ += tokens;
  display_->show(done_, std::min(kNearlyDone, static_cast<double>(tokens_of_item_) / most),
                 tokens_);
}

void Progress::clear() { display_->clear(); }

}  // namespace kvgraft
