#include "runtime/reply_text.h"

#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.h"

namespace kvgraft::runtime {
namespace {

/// The length of `bytes` without a last character that later bytes may complete.
size_t without_open_character(std::string_view bytes) {
  for (size_t present = 1; present <= std::min<size_t>(3, bytes.size()); ++present) {
    const size_t announced =
        std::countl_one(static_cast<unsigned char>(bytes[bytes.size() - present]));
    if (announced != 1) return announced > present ? bytes.size() - present : bytes.size();
  }
  return bytes.size();
}

}  // namespace

ReplyText::ReplyText(std::vector<std::string> stops) : stops_(std::move(stops)) {
  std::erase(stops_, "");
}

std::string ReplyText::add(std::string_view bytes) {
  held_ += bytes;
  size_t first_stop = std::string::npos;
  for (const std::string& stop : stops_) {
    const size_t start = held_.find(stop);
    if (start >= first_stop) continue;
    first_stop = start;
    stop_ = stop;
  }
  if (first_stop != std::string::npos) {
    held_.resize(first_stop);
    return finish();
  }
  const size_t certain = certain_bytes();
  std::string text = repair_utf8(std::string_view(held_).substr(0, certain));
  held_.erase(0, certain);
  return text;
}

std::string ReplyText::finish() { return repair_utf8(std::exchange(held_, {})); }

size_t ReplyText::certain_bytes() const {
  const std::string_view held = held_;
  const auto may_be_stop = [&](size_t start) {
    return std::ranges::any_of(
        stops_, [&](const std::string& stop) { return stop.starts_with(held.substr(start)); });
  };
  size_t end = 0;
  while (end < held.size() && !may_be_stop(end)) ++end;
  return without_open_character(held.substr(0, end));
}

}  // namespace kvgraft::runtime
