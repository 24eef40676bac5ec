#include "chat/reply_parser.h"

#include <algorithm>

#include "base/text.h"

namespace kvgraft::chat {
namespace {

constexpr std::string_view kSpace = " \t\r\n";
constexpr std::string_view kPythonTag = "<|python_tag|>";
constexpr Markers kThink = {"<think>", "</think>"};
constexpr Markers kGemmaThought = {"<|channel>thought", "<channel|>"};

/// The length of the longest end of `text` that starts `marker`.
size_t overlap(std::string_view text, std::string_view marker) {
  size_t size = std::min(text.size(), marker.size());
  while (size > 0 && !text.ends_with(marker.substr(0, size))) --size;
  return size;
}

std::string_view without_final_space(std::string_view text) {
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view without_first_space(std::string_view text) {
  return text.substr(std::min(text.size(), text.find_first_not_of(kSpace)));
}

}  // namespace

ReplyFormat ReplyFormat::of_template(std::string_view source) {
  const auto mentions = [source](std::string_view text) {
    return source.find(text) != source.npos;
  };
  ReplyFormat format;
  const bool is_glm = mentions("<arg_key>");  // It has Qwen's markers around another syntax.
  if (mentions(call_markers(ToolSyntax::Gemma4).open)) {
    format.tools = ToolSyntax::Gemma4;
  } else if (mentions(call_markers(ToolSyntax::Qwen).open) && !is_glm) {
    format.tools = mentions("<function=") ? ToolSyntax::Qwen35 : ToolSyntax::Qwen;
  } else if (mentions("<|start_header_id|>") && mentions("\"parameters\"")) {
    format.tools = ToolSyntax::Llama3;
  }
  if (mentions(kGemmaThought.close)) {
    format.reasoning = kGemmaThought;
  } else if (mentions(kThink.open) || mentions(kThink.close)) {
    format.reasoning = kThink;
  }
  return format;
}

ReplyParser::ReplyParser(const ReplyFormat& format, std::string_view prompt_end, const Json& tools)
    : format_(format), call_(call_markers(format.tools)), tools_(tools) {
  if (format.is_plain()) {
    state_ = State::Content;
  } else if (!format.reasoning.open.empty() && trim(prompt_end).ends_with(format.reasoning.open)) {
    state_ = State::Reasoning;
  }
}

Message ReplyParser::feed(std::string_view text) {
  pending_ += text;
  return drain();
}

Message ReplyParser::finish() {
  finished_ = true;
  return drain();
}

Message ReplyParser::drain() {
  Message delta;
  while (advance(delta)) {
  }
  return delta;
}

bool ReplyParser::advance(Message& delta) {
  switch (state_) {
    case State::Start:
      return skip_opening();
    case State::Reasoning: {
      if (!has_reasoning_) skip_space();
      has_reasoning_ = has_reasoning_ || !pending_.empty();
      if (!copy_until(format_.reasoning.close, delta.reasoning)) return false;
      state_ = State::AfterMarker;
      return true;
    }
    case State::AfterMarker:
      skip_space();
      if (pending_.empty()) return false;
      state_ = State::Content;
      return true;
    case State::Content:
      if (!copy_until(call_.open, delta.content)) return false;
      state_ = State::Call;
      return true;
    case State::Call:
      return read_call(delta);
  }
  return false;
}

bool ReplyParser::skip_opening() {
  const bool is_llama = format_.tools == ToolSyntax::Llama3;
  const std::string_view marker = is_llama ? kPythonTag : format_.reasoning.open;
  const std::string_view text = without_first_space(pending_);
  if (!marker.empty() && text.starts_with(marker)) {
    pending_.erase(0, pending_.size() - text.size() + marker.size());
    state_ = is_llama ? State::Call : State::Reasoning;
  } else if (marker.starts_with(text) && !finished_) {
    return false;
  } else {
    state_ = is_llama && text.starts_with('{') ? State::Call : State::Content;
  }
  return true;
}

bool ReplyParser::copy_until(std::string_view marker, std::string& target) {
  const std::string_view text = pending_;
  const size_t found = marker.empty() ? text.npos : text.find(marker);
  if (found != text.npos) {
    target += without_final_space(text.substr(0, found));
    pending_.erase(0, found + marker.size());
    return true;
  }
  const std::string_view certain =
      marker.empty() || finished_
          ? text
          : without_final_space(text.substr(0, text.size() - overlap(text, marker)));
  target += certain;
  pending_.erase(0, certain.size());
  return false;
}

bool ReplyParser::read_call(Message& delta) {
  const size_t close = call_.close.empty() ? pending_.npos : pending_.find(call_.close);
  if (close == pending_.npos && !finished_) return false;
  const size_t end = close == pending_.npos ? pending_.size() : close + call_.close.size();
  if (auto call = parse_tool_call(format_.tools, pending_.substr(0, close), tools_)) {
    delta.tool_calls.push_back(std::move(*call));
    state_ = State::AfterMarker;
  } else {
    delta.content.append(call_.open).append(pending_, 0, end);
    state_ = State::Content;
  }
  pending_.erase(0, end);
  return true;
}

void ReplyParser::skip_space() { pending_.erase(0, pending_.find_first_not_of(kSpace)); }

void append(Message& message, const Message& delta) {
  message.content += delta.content;
  message.reasoning += delta.reasoning;
  message.tool_calls.insert(message.tool_calls.end(), delta.tool_calls.begin(),
                            delta.tool_calls.end());
}

}  // namespace kvgraft::chat
