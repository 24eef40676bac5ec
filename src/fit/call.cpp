#include "fit/call.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

std::string_view written_in(const Question& question, const Option& option) {
  const std::string_view text = option.mention.span.in(question.text());
  return text.empty() || option.mention.is_in_words || !option.mention.last_day.empty()
             ? option.value
             : text;
}

/// The words and marks of a question that no argument has, in runs.
std::vector<std::vector<Span>> free_runs(const Question& question, const Reading& reading) {
  const std::string& text = question.text();
  std::vector<std::vector<Span>> runs(1);
  for (size_t begin = 0, end = 0; begin < text.size(); begin = end) {
    next_character(text, end);
    while (!question.folded().is_boundary(end)) next_character(text, end);
    const Span piece{begin, end};
    const auto has_it = [&](const auto& option) {
      return option && option->mention.span.overlaps(piece);
    };
    if (std::ranges::any_of(reading, has_it) || text[begin] == '\n') {
      runs.emplace_back();
    } else {
      runs.back().push_back(piece);
    }
  }
  return runs;
}

/// Allows any part of a run that begins and ends with a word.
std::string grammar_of_spans(std::string_view text, std::span<const std::vector<Span>> runs) {
  std::vector<std::string> starts;
  std::string rules;
  for (const std::vector<Span>& run : runs) {
    for (const Span piece : run) {
      std::vector<std::string> next;
      if (has_words(piece.in(text))) starts.push_back(fmt::format("at{}", piece.begin));
      if (has_words(piece.in(text)) || piece == run.back()) next.emplace_back(R"("\n")");
      if (piece != run.back()) next.push_back(fmt::format("at{}", piece.end));
      rules += fmt::format("at{} ::= {} ({})\n", piece.begin, dump_json(piece.in(text)),
                           fmt::join(next, " | "));
    }
  }
  return starts.empty() ? ""
                        : fmt::format("root ::= \" \" ({})\n{}", fmt::join(starts, " | "), rules);
}

class Caller {
 public:
  Caller(const Candidate& candidate, const Question& question, Reader* reader)
      : candidate_(candidate), question_(question), reader_(reader) {
    const Signature& signature = candidate.signature;
    std::string example;
    for (size_t i = 0; i < signature.parameters.size(); ++i) {
      if (const Hole* hole = signature.question.hole_of(i))
        example += fmt::format("{} = {}\n", signature.parameters[i].name,
                               hole->span.in(signature.question.text));
    }
    dialogue_ = {.messages = {from_system("Copy the value of each blank from the user's text.\n" +
                                          signature.with_names(signature.question)),
                              from_user(signature.question.text), from_assistant(trim(example)),
                              from_user(question.text())},
                 .owner = candidate.deposit.owner()};
  }

  std::optional<Reading> run(Grounding& grounding) {
    const std::vector<Parameter>& parameters = candidate_.signature.parameters;
    Reading texts(parameters.size());
    for (size_t i = 0; i < parameters.size(); ++i) {
      const std::vector<const Option*> choices = grounding.choices_for(i);
      const bool is_text = parameters[i].is_free_text() && candidate_.wording.hole_of(i) != nullptr;
      if (choices.empty() && !is_text) continue;
      if (reader_ == nullptr && (is_text || choices.size() > 1)) return std::nullopt;
      dialogue_.opening += parameters[i].name + " =";
      if (is_text) texts[i] = find_text(i, merged(grounding.reading(), texts));
      const Option* chosen = is_text ? (texts[i] ? &*texts[i] : nullptr) : choose(choices);
      if (chosen == nullptr) return std::nullopt;
      if (!is_text) grounding.choose(i, *chosen);
      dialogue_.opening += fmt::format(" {}\n", written_in(question_, *chosen));
    }
    return merged(grounding.reading(), texts);
  }

 private:
  static Reading merged(Reading reading, const Reading& texts) {
    for (size_t i = 0; i < texts.size(); ++i) {
      if (texts[i]) reading[i] = texts[i];
    }
    return reading;
  }

  const Option* choose(std::span<const Option* const> choices) {
    if (choices.size() == 1) return choices.front();
    std::vector<std::string> lines;
    for (const Option* option : choices)
      lines.push_back(dump_json(fmt::format(" {}\n", written_in(question_, *option))));
    dialogue_.grammar = fmt::format("root ::= {}\n", fmt::join(lines, " | "));
    const std::string line = reader_->next_line(dialogue_);
    const auto chosen = std::ranges::find(
        choices, trim(line), [&](const Option* option) { return written_in(question_, *option); });
    return chosen == choices.end() ? nullptr : *chosen;
  }

  std::optional<Option> find_text(size_t parameter, const Reading& others) {
    const std::vector<std::vector<Span>> runs = free_runs(question_, others);
    dialogue_.grammar = grammar_of_spans(question_.text(), runs);
    const std::string line = dialogue_.grammar.empty() ? "" : reader_->next_line(dialogue_);
    for (const Span span : question_.folded().find(without_wording(fold(trim(line)), parameter))) {
      const auto has_it = [&](const auto& option) {
        return option && option->mention.span.overlaps(span);
      };
      if (std::ranges::none_of(others, has_it))
        return free_text(candidate_.signature.parameters[parameter], question_.text(), span);
    }
    return std::nullopt;
  }

  /// A small model often copies the words beside a blank along with it.
  std::string without_wording(std::string_view text, size_t parameter) const {
    const std::string_view wording = candidate_.wording.text;
    const Span hole = candidate_.wording.hole_of(parameter)->span;
    const std::string_view before = trim(wording.substr(0, hole.begin));
    const std::string_view after = trim(wording.substr(hole.end));
    const Folded copied(text);
    Span kept{0, text.size()};
    for (size_t at = 0; at < kept.end;) {
      next_character(text, at);
      if (at == text.size() || !copied.is_boundary(at)) continue;
      if (std::ranges::count(Folded(before).find(trim(text.substr(0, at))), before.size(),
                             &Span::end) > 0) {
        kept.begin = at;
      } else if (std::ranges::count(Folded(after).find(trim(text.substr(at))), 0, &Span::begin) >
                 0) {
        kept.end = at;
      }
    }
    return std::string(trim(kept.in(text)));
  }

  const Candidate& candidate_;
  const Question& question_;
  Reader* reader_;
  Dialogue dialogue_;
};

/// A hole with the word before it and the word after it.
std::string_view surroundings(const Template& wording, const Hole& hole) {
  const std::string_view text = wording.text;
  const size_t word = text.substr(0, hole.span.begin).find_last_of(' ');
  const size_t begin = word == text.npos || word == 0 ? 0 : text.find_last_of(' ', word - 1) + 1;
  const size_t end = std::min(text.find_first_of(" ,.?", hole.end + 1), text.size());
  return text.substr(begin, end - begin);
}

}  // namespace

std::optional<Reading> call_on(const Candidate& candidate, Grounding& grounding,
                               const Question& question, Reader* reader) {
  return Caller(candidate, question, reader).run(grounding);
}

std::pair<std::string, std::string> texts_to_judge(const Candidate& candidate,
                                                   const Reading& reading,
                                                   const Question& question) {
  std::vector<Edit> asked;
  std::vector<Edit> restated;
  std::string supplied;
  for (const Hole& hole : candidate.wording.holes) {
    if (!reading[hole.parameter]) {
      supplied += fmt::format(" ({})", surroundings(candidate.wording, hole));
      continue;
    }
    const Option& option = *reading[hole.parameter];
    const Mention& mention = option.mention;
    if (option.is_converted && hole.end > hole.span.end && mention.end > mention.span.end) {
      restated.push_back({Span{hole.span.begin, hole.end},
                          std::string(Span{mention.span.begin, mention.end}.in(question.text()))});
      continue;
    }
    // Code has read dates and names better than a model would, so both get them as they were read.
    const bool is_free = candidate.signature.parameters[hole.parameter].is_free_text();
    const bool is_read = (mention.type != Mention::Type::Number &&
                          mention.type != Mention::Type::List && !is_free) ||
                         mention.is_relative;
    const std::string_view value = is_read ? option.value : written_in(question, option);
    // In quotation marks, a name is not taken for a part of the request.
    const auto marked = [&](std::string_view text, Span span) {
      const bool is_bare =
          span.begin == 0 || (text[span.begin - 1] != '"' && text[span.begin - 1] != '\'');
      const std::string_view mark = mention.type == Mention::Type::Name && is_bare ? "\"" : "";
      return fmt::format("{0}{1}{0}", mark, value);
    };
    restated.push_back({hole.span, marked(candidate.wording.text, hole.span)});
    if ((!is_read && !is_free) || mention.is_misspelled) continue;
    const auto same = std::ranges::find(asked, mention.span, &Edit::span);
    if (same == asked.end()) {
      asked.push_back({mention.span, marked(question.text(), mention.span)});
    } else if (mention.type != Mention::Type::Name && same->text != option.value) {
      same->text += " to " + option.value;
    }
  }
  return {edited(question.text(), std::move(asked)) + supplied,
          edited(candidate.wording.text, std::move(restated))};
}

}  // namespace kvgraft::knowledge
