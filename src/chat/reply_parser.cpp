#include "chat/reply_parser.h"

#include <algorithm>

#include "chat/call_reader.h"

namespace kvgraft::chat {
namespace {

bool starts_with_marker(Atoms atoms) { return through_marker(trimmed(atoms)) == 1; }

}  // namespace

ReplyParser::ReplyParser(const ReplyFormat& format, const std::vector<Tool>& tools, Place place)
    : format_(format), tools_(tools), place_(place), skips_space_(place == Place::Reasoning) {}

Message ReplyParser::feed(std::string_view text) {
  if (format_.is_plain()) return {.content = std::string(text)};
  pending_ += text;
  return drain();
}

Message ReplyParser::finish(bool is_cut_off) {
  is_cut_off_ = is_cut_off;
  is_finished_ = true;
  return drain();
}

Message ReplyParser::drain() {
  Message delta;
  for (bool goes_on = true; goes_on;) {
    if (skips_space_) pending_.erase(0, pending_.find_first_not_of(kSpace));
    if (pending_.empty()) break;
    if (place_ == Place::Reasoning || place_ == Place::Content) {
      skips_space_ = false;
      goes_on = read_text(is_reasoning() ? delta.reasoning : delta.content, delta);
    } else {
      goes_on = read_markup(delta);
    }
  }
  return delta;
}

bool ReplyParser::read_markup(Message& delta) {
  Scanner scanner(pending_, is_finished_);
  std::optional<Found> found = find_markup(scanner);
  if (scanner.is_starved()) return false;
  if (found) {
    apply(scanner, std::move(*found), delta);
  } else {
    place_ = place_ == Place::AfterCall ? Place::BetweenParts : Place::Content;
  }
  return true;
}

bool ReplyParser::read_text(std::string& target, Message& delta) {
  // The reasoning's closing may start with a word. In the content, only a marker starts markup.
  const char first = is_reasoning() ? format_.reasoning_close[0][0] : '<';
  size_t at = 0;
  for (; at < pending_.size(); ++at) {
    if (pending_[at] != first && std::string_view("<[]").find(pending_[at]) == kSpace.npos)
      continue;
    Scanner scanner(pending_, is_finished_);
    scanner.offset = at;
    std::optional<Found> found = find_markup(scanner);
    if (scanner.is_starved()) break;
    if (!found) continue;
    target.append(pending_, 0, pending_.substr(0, at).find_last_not_of(kSpace) + 1);
    apply(scanner, std::move(*found), delta);
    return true;
  }
  const size_t certain = is_finished_ ? at : pending_.substr(0, at).find_last_not_of(kSpace) + 1;
  target.append(pending_, 0, certain);
  pending_.erase(0, certain);
  return false;
}

std::optional<ReplyParser::Found> ReplyParser::find_markup(Scanner& scanner) const {
  const auto takes = [&](Atoms atoms) { return !atoms.empty() && scanner.take(atoms); };
  Found between{Place::BetweenParts};
  if (place_ == Place::Reasoning) {
    const bool has_ended = takes(format_.reasoning_close) || has_only_calls_left(scanner);
    return has_ended ? std::optional(between) : std::nullopt;
  }
  if (place_ == Place::AfterCall) {
    if (auto call = read_next_call(scanner)) return Found{place_, call};
    return scanner.take_some(format_.calls->close) ? std::optional(between) : std::nullopt;
  }
  const bool in_content = place_ == Place::Content;
  if (!in_content && takes(format_.content_open)) {
    return through_marker(format_.content_open) > 0 ? between : Found{Place::Content};
  }
  if (!in_content && takes(format_.preamble_open)) return between;
  if (!in_content && takes(format_.reasoning_open)) return Found{Place::Reasoning};
  if (std::optional<Found> call = find_call(scanner)) return call;
  if (!in_content && takes(format_.restart)) return between;
  if ((!in_content || !format_.preamble_open.empty()) && takes(format_.reasoning_close))
    return between;
  if (starts_with_marker(format_.content_close) && scanner.take_some(format_.content_close))
    return between;
  return std::nullopt;
}

std::optional<ReplyParser::Found> ReplyParser::find_call(Scanner& scanner) const {
  if (!format_.calls) return std::nullopt;
  const CallSyntax& syntax = *format_.calls;
  for (const Pattern& opening : syntax.openings) {
    if ((place_ == Place::Content || is_reasoning()) && through_marker(opening) == 0) continue;
    const Atoms start = trimmed(opening);
    const bool is_sure =
        &opening == syntax.openings.data() && (start.empty() || !is_hole(start[0]));
    if (auto call = read_call(scanner, opening, syntax, tools_, !is_sure)) {
      return Found{Place::AfterCall, std::move(call)};
    }
  }
  return std::nullopt;
}

std::optional<ToolCall> ReplyParser::read_next_call(Scanner& scanner) const {
  const CallSyntax& syntax = *format_.calls;
  return syntax.is_parallel ? read_call(scanner, syntax.next, syntax, tools_, false) : std::nullopt;
}

bool ReplyParser::has_only_calls_left(Scanner& scanner) const {
  const size_t start = scanner.offset;
  if (is_cut_off_ || pending_.find(to_text(format_.reasoning_close), start) != pending_.npos)
    return false;
  while (find_call(scanner)) {
    while (read_next_call(scanner)) {
    }
    scanner.take_some(format_.calls->close);
    scanner.skip_space();
  }
  const bool is_at_end = scanner.offset > start && scanner.ends_at(scanner.offset);
  scanner.offset = start;
  return is_at_end;
}

void ReplyParser::apply(const Scanner& scanner, Found found, Message& delta) {
  pending_.erase(0, scanner.offset);
  place_ = found.place;
  skips_space_ = true;
  if (found.call) delta.tool_calls.push_back(std::move(*found.call));
}

void append(Message& message, const Message& delta) {
  message.content += delta.content;
  message.reasoning += delta.reasoning;
  message.tool_calls.insert(message.tool_calls.end(), delta.tool_calls.begin(),
                            delta.tool_calls.end());
}

}  // namespace kvgraft::chat
