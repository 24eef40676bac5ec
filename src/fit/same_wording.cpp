#include "fit/same_wording.h"

#include "base/text.h"
#include "deposits/index.h"
#include "deposits/wording.h"
#include "library/terms.h"

namespace kvgraft::knowledge {
namespace {

class WordingMatcher {
 public:
  WordingMatcher(const Candidate& candidate, Question& question, bool trusts_text)
      : candidate_(candidate),
        known_(candidate.wording),
        question_(question),
        trusts_text_(trusts_text),
        reading_(candidate.signature.parameters.size()) {}

  std::optional<Reading> run() && {
    return matches(0) ? std::optional(std::move(reading_)) : std::nullopt;
  }

 private:
  /// Whether the question goes on from `at` as the wording does after the holes that are filled.
  bool matches(size_t at) {
    constexpr size_t kMostSteps = 20'000;
    const size_t index = filled_.size();
    const size_t from = index == 0 ? 0 : known_.holes[index - 1].end;
    const Folded& text = question_.folded();
    if (++steps_ > kMostSteps) return false;
    if (index == known_.holes.size()) {
      return deposits::without_closing_mark(text.from(at)) ==
                 deposits::without_closing_mark(fold(known_.text.substr(from))) &&
             has_the_same_style();
    }
    const Hole& hole = known_.holes[index];
    const std::string literal = fold(Span{from, std::max(from, hole.span.begin)}.in(known_.text));
    if (!text.from(at).starts_with(literal)) return false;
    const size_t begin = text.advance(at, literal.size());
    const std::optional<Option> earlier = reading_[hole.parameter];
    for (const Option& option : options_at(hole, begin)) {
      if (earlier && earlier->value != option.value) continue;
      const size_t end = hole.end > hole.span.end ? option.mention.end : option.mention.span.end;
      reading_[hole.parameter] = earlier.value_or(option);
      filled_.push_back({Span{begin, end}, "0"});
      if (matches(end)) return true;
      filled_.pop_back();
      reading_[hole.parameter] = earlier;
    }
    return false;
  }

  std::vector<Option> options_at(const Hole& hole, size_t begin) {
    const Parameter& parameter = candidate_.signature.parameters[hole.parameter];
    if (parameter.is_free_text()) return texts_at(hole, begin);
    std::vector<Option> options = question_.options(candidate_.deposit, parameter);
    std::erase_if(options, [&](const Option& option) {
      const Mention& one = option.mention;
      // Another currency, or a unit on one side only, is other words.
      const bool has_other_unit =
          hole.end > hole.span.end && !option.is_converted &&
          (one.end == one.span.end || one.unit != unit_at(Folded(known_.text), hole.span.end).unit);
      return one.span.begin != begin || one.is_misspelled || has_other_unit ||
             (one.is_in_words && one.value == "0.5");
    });
    return options;
  }

  std::vector<Option> texts_at(const Hole& hole, size_t begin) const {
    constexpr size_t kMostTextBytes = 512;
    const Parameter& parameter = candidate_.signature.parameters[hole.parameter];
    const std::string& text = question_.text();
    const std::string_view before = trim(std::string_view(known_.text).substr(0, hole.span.begin));
    if (hole.end == known_.text.size() && (before.ends_with(':') || before.ends_with('?')))
      return begin < text.size() ? std::vector{free_text(parameter, text, {begin, text.size()})}
                                 : std::vector<Option>();
    const bool is_one_word = search_words(parameter.example).size() == 1;
    std::vector<Option> options;
    for (size_t end = begin; end < std::min(text.size(), begin + kMostTextBytes);) {
      next_character(text, end);
      const std::string_view words = Span{begin, end}.in(text);
      if (!question_.folded().is_boundary(end) || trim(words) != words) continue;
      if (trusts_text_ || words == hole.span.in(known_.text) ||
          (is_one_word && search_words(words).size() == 1))
        options.push_back(free_text(parameter, text, {begin, end}));
    }
    return options;
  }

  bool has_the_same_style() const {
    std::vector<Edit> holes;
    holes.reserve(known_.holes.size());
    for (const Hole& hole : known_.holes) holes.push_back({Span{hole.span.begin, hole.end}, "0"});
    return differs_in_style_alone(frame_of(question_.text(), filled_), frame_of(known_.text, holes),
                                  code_without_values());
  }

  /// A text without its values, and without the quotation marks around them.
  static std::string frame_of(std::string_view text, std::vector<Edit> values) {
    for (Edit& value : values) {
      for (const std::string_view mark : {"\"", "“", "”", "„"}) {
        if (text.substr(0, value.span.begin).ends_with(mark)) value.span.begin -= mark.size();
        if (text.substr(value.span.end).starts_with(mark)) value.span.end += mark.size();
      }
    }
    return std::string(deposits::without_closing_mark(edited(text, std::move(values))));
  }

  std::string code_without_values() const {
    std::vector<Edit> places;
    for (const Parameter& parameter : candidate_.signature.parameters) {
      for (const Place& place : parameter.places) places.push_back({place.span, "0"});
    }
    // The strings of code that reads a file are mostly the names of its columns.
    return candidate_.deposit.file.empty() ? edited(candidate_.deposit.body.code, places) : "";
  }

  const Candidate& candidate_;
  const Template& known_;
  Question& question_;
  bool trusts_text_;
  Reading reading_;
  std::vector<Edit> filled_;  // The question's spans for the holes so far.
  size_t steps_ = 0;
};

}  // namespace

std::optional<Reading> read_same_wording(const Candidate& candidate, Question& question,
                                         bool trusts_text) {
  return WordingMatcher(candidate, question, trusts_text).run();
}

}  // namespace kvgraft::knowledge
