#include "chat/probing.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "base/text.h"
#include "chat/call_probing.h"
#include "kvgraft/error.h"

namespace kvgraft::chat {
namespace {

constexpr std::string_view kQuestion = "zquestion";
constexpr std::string_view kThought = "zthought";
constexpr std::string_view kAnswer = "zanswer";

/// How to write the calls of a template that leaves that to the client. Some such templates name
/// their model's syntax, in `clue`. The last is what the prompt explains to any other model.
struct CallWriter {
  std::string_view clue;
  std::string_view jinja;
};
constexpr std::array kCallWriters = {
    CallWriter{"<|tool_call|>",  // Granite 3.
               "<|tool_call|>{{ calls | map(attribute='function') | list | tojson }}"},
    CallWriter{
        "List of tools: ",  // LFM2.
        "<|tool_call_start|>[{% for call in calls %}{{ call.function.name }}("
        "{% for key, value in call.function.arguments | items %}{{ key }}={{ value | tojson }}"
        "{{ ', ' if not loop.last }}{% endfor %}){{ ', ' if not loop.last }}{% endfor %}"
        "]<|tool_call_end|>"},
    CallWriter{"<tool_call>",
               "{% for call in calls %}<tool_call>\n{{ call.function | tojson }}\n</tool_call>"
               "{{ '\\n' if not loop.last }}{% endfor %}"}};

/// gpt-oss calls on either channel, names the recipient before or after it, and may give the
/// arguments any type. Its template shows one of these forms, and no preamble.
void add_channel_forms(ReplyFormat& format) {
  for (const char* channel : {"<|channel|>commentary", "<|channel|>analysis"}) {
    for (const char* type : {"", " \x03", " <|constrain|>\x03"}) {
      for (const std::string& header : {fmt::format("{} to=functions.{}", channel, kNameHole),
                                        fmt::format("to=functions.{}{}", kNameHole, channel)}) {
        format.calls->openings.push_back(to_pattern(header + type + "<|message|>"));
      }
    }
  }
  if (format.reasons()) format.preamble_open = to_pattern("<|channel|>commentary<|message|>");
}

Message said(std::string role, std::string_view content) {
  return {std::move(role), std::string(content)};
}

bool has_in_order(std::string_view text, std::initializer_list<std::string_view> words) {
  size_t at = 0;
  return std::ranges::all_of(
      words, [&](std::string_view word) { return (at = text.find(word, at)) != text.npos; });
}

Pattern trimmed_copy(Atoms atoms) { return joined(trimmed(atoms), {}); }

class Prober {
 public:
  Prober(const Renderer& renderer, std::string_view source)
      : renderer_(renderer), source_(source) {}

  Traits run() {
    learn_roles();
    learn_prompt();
    learn_calls();
    learn_reasoning();
    learn_content();
    finish_openings();
    learn_results();
    return {abilities_, format_, switch_};
  }

 private:
  /// Each gives "" if the template refuses.
  std::string unfitted(std::vector<Message> messages) const {
    try {
      return renderer_.render({.messages = std::move(messages)}, abilities_.conventions).text;
    } catch (const Error&) {
      return "";
    }
  }

  std::string fitted(std::vector<Message> messages, bool reasons = true) const {
    const bool prompts = messages.back().role != "assistant";
    try {
      return render_fitted(renderer_,
                           {.messages = std::move(messages),
                            .tools = std::string(kProbeTools),
                            .variables = fmt::format(R"({{"{}": {}}})", switch_, reasons),
                            .add_generation_prompt = prompts},
                           abilities_)
          .text;
    } catch (const Error&) {
      return "";
    }
  }

  static Pattern after_question(std::string_view text) {
    const size_t at = text.rfind(kQuestion);
    return at == text.npos ? Pattern() : to_pattern(text.substr(at + kQuestion.size()));
  }

  /// What a model writes for `reply`: its rendering, without what every prompt has of it already.
  Pattern written(Message reply) const {
    reply.role = "assistant";
    const Pattern turn = after_question(fitted({question_, std::move(reply)}));
    const size_t prompted =
        std::min(common_prefix(turn, prompt_), common_prefix(turn, prompt_without_reasoning_));
    return {turn.begin() + prompted, turn.end()};
  }

  void learn_roles() {
    const auto shows = [this](std::vector<Message> messages,
                              std::initializer_list<std::string_view> words) {
      return has_in_order(unfitted(std::move(messages)), words);
    };
    Conventions& conventions = abilities_.conventions;
    for (const Conventions& tried :
         {Conventions{}, Conventions{.content_as_parts = true},
          Conventions{.always_has_tools = true},
          Conventions{.content_as_parts = true, .always_has_tools = true}, Conventions{}}) {
      conventions = tried;
      if (shows({question_}, {kQuestion})) break;
    }
    const Message first = said("system", "zfirst");
    const Message second = said("system", "zsecond");
    abilities_.shows_system = shows({first, question_}, {"zfirst"});
    abilities_.shows_later_system =
        shows({first, second, question_}, {"zfirst", "zsecond"}) &&
        shows({first, question_, said("assistant", kAnswer), second, question_},
              {"zfirst", kAnswer, "zsecond"});
    abilities_.shows_tools = has_in_order(fitted({question_}), {"zfunca"});
  }

  void learn_prompt() {
    for (const char* name : {"enable_thinking", "thinking", "enable_thinking"}) {
      switch_ = name;
      if (fitted({question_}, true) != fitted({question_}, false)) break;
    }
    prompt_ = after_question(fitted({question_}, true));
    prompt_without_reasoning_ = after_question(fitted({question_}, false));
    // Some templates put their switch in the user's turn, which says nothing of the assistant's.
    if (common_prefix(prompt_, prompt_without_reasoning_) == 0) prompt_without_reasoning_ = prompt_;
  }

  bool try_calls() {
    const auto write = [this](std::vector<ToolCall> calls) {
      return to_text(written({.tool_calls = std::move(calls)}));
    };
    format_.calls = learn_call_syntax(write);
    if (format_.calls) abilities_.shows_parallel_calls = format_.calls->is_parallel;
    return format_.calls.has_value();
  }

  void learn_calls() {
    Conventions& conventions = abilities_.conventions;
    for (const bool as_text : {false, true}) {
      for (const CallIds ids : {CallIds::Any, CallIds::NineCharacters, CallIds::Named}) {
        for (const bool is_null : {false, true}) {
          conventions.arguments_as_text = as_text;
          conventions.null_beside_calls = is_null;
          abilities_.call_ids = ids;
          if (try_calls()) return;
        }
      }
    }
    conventions.arguments_as_text = conventions.null_beside_calls = false;
    abilities_.call_ids = CallIds::Any;
    const auto* writer = std::ranges::find_if(kCallWriters, [this](const CallWriter& known) {
      return abilities_.shows_tools && mentions(known.clue);
    });
    abilities_.explains_calls = writer != kCallWriters.end();
    conventions.call_writer = abilities_.explains_calls ? writer->jinja : kCallWriters.back().jinja;
    if (try_calls()) return;
    // This template shows no assistant's turn at all.
    format_.calls = Prober(Renderer("", "", ""), "").run().format.calls;
  }

  void learn_reasoning() {
    const std::string thought(kThought);
    // Many templates keep the reasoning only of a turn that calls a tool.
    for (const Message& reply : {Message{.content = std::string(kAnswer), .reasoning = thought},
                                 Message{.reasoning = thought, .tool_calls = {probe_call()}}}) {
      for (const char* field : {"reasoning_content", "thinking", "reasoning", "tool_plan"}) {
        abilities_.conventions.reasoning_field = field;
        if (learn_reasoning_from(written(reply))) return;
      }
    }
    abilities_.conventions.reasoning_field = Conventions().reasoning_field;
    find_reasoning_markers();
  }

  bool learn_reasoning_from(const Pattern& turn) {
    const auto thought = std::ranges::find(turn, kThought);
    if (thought == turn.end()) return false;
    const auto answer = std::find(thought, turn.end(), kAnswer);
    const Atoms after = trimmed({thought + 1, answer});
    const size_t close = through_marker(after);
    if (close == 0) return false;
    format_.reasoning_close = trimmed_copy(after.first(close));
    if (answer != turn.end()) format_.restart = trimmed_copy(after.subspan(close));
    format_.reasoning_open = trimmed_copy({turn.begin(), thought});
    if (format_.reasoning_open.empty()) {  // Every prompt opens it.
      const size_t shared = common_prefix(prompt_, prompt_without_reasoning_);
      const auto marker = std::find_if(prompt_.rend() - shared, prompt_.rend(), is_marker);
      if (marker != prompt_.rend()) format_.reasoning_open = {*marker};
    }
    return true;
  }

  /// For a template that only strips the reasoning from earlier turns, or only asks for it.
  void find_reasoning_markers() {
    if (mentions("<channel|>")) {  // Gemma 4.
      format_.reasoning_open = to_pattern("<|channel>thought");
      format_.reasoning_close = to_pattern("<channel|>");
      return;
    }
    for (size_t at = 0; (at = source_.find_first_of("<[", at)) != source_.npos; ++at) {
      std::string marker = to_pattern(source_.substr(at, 32))[0];
      const bool is_whole = is_marker(marker) && (marker.back() == '>' || marker.back() == ']');
      const std::string folded = fold_case(repair_utf8(marker));
      if (!is_whole || !(has_in_order(folded, {"think"}) || has_in_order(folded, {"thought"})))
        continue;
      if (marker[1] != '/' && marker != "<think>") continue;
      if (marker[1] == '/') marker.erase(1, 1);
      format_.reasoning_open = {marker};
      format_.reasoning_close = {marker.insert(1, "/")};
      return;
    }
  }

  /// Templates write an empty reasoning into a turn that has none.
  Pattern without_empty_reasoning(Pattern pattern) const {
    remove_prefix(pattern, format_.reasoning_open);
    remove_prefix(pattern, format_.reasoning_close);
    return trimmed_copy(pattern);
  }

  void learn_content() {
    const Pattern turn = written({.content = std::string(kAnswer)});
    const auto answer = std::ranges::find(turn, kAnswer);
    if (answer == turn.end()) return;
    format_.content_open = without_empty_reasoning({turn.begin(), answer});
    if (format_.content_open.empty()) return;
    format_.content_close = trimmed_copy({answer + 1, turn.end()});
    remove_suffix(format_.restart, format_.content_open);
    format_.restart = trimmed_copy(format_.restart);
  }

  void finish_openings() {
    std::vector<Pattern>& openings = format_.calls->openings;
    const bool ends_in_space = !trimmed(openings[0]).empty() && is_blank(openings[0].back());
    Pattern own = without_empty_reasoning(openings[0]);
    remove_prefix(own, format_.content_open);
    if (ends_in_space) own.push_back(openings[0].back());
    openings = {own};
    // Models leave out the first markers at times, and some prompts have them already.
    for (size_t i = 0; i < own.size() && !is_hole(own[i]); ++i) {
      if (is_marker(own[i]) && own[i].ends_with('>'))
        openings.emplace_back(own.begin() + i + 1, own.end());
    }
    if (format_.calls->tags) format_.calls->tags->has_cdata = mentions("<![CDATA[");
    if (mentions("<|python_tag|>")) openings.push_back(to_pattern("<|python_tag|>"));
    if (mentions("<|channel|>commentary")) add_channel_forms(format_);
  }

  void learn_results() {
    Message result = said("tool", "zresult");
    result.tool_call_id = probe_call().id;
    const Message call{.role = "assistant", .tool_calls = {probe_call()}};
    abilities_.shows_results =
        abilities_.explains_calls && has_in_order(fitted({question_, call, result}), {"zresult"});
  }

  bool mentions(std::string_view text) const { return source_.find(text) != source_.npos; }

  const Renderer& renderer_;
  std::string_view source_;
  const Message question_ = said("user", kQuestion);
  Abilities abilities_;
  ReplyFormat format_;
  std::string switch_ = Traits().reasoning_switch;
  Pattern prompt_;  ///< From the question on.
  Pattern prompt_without_reasoning_;
};

}  // namespace

Traits probe(const Renderer& renderer, std::string_view source) {
  return Prober(renderer, source).run();
}

}  // namespace kvgraft::chat
