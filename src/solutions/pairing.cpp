#include "solutions/pairing.h"

#include <algorithm>
#include <cmath>
#include <numeric>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge {
namespace {

// Text parameters

/// Whether a value is all of a line, or all that follows a colon or question mark on it.
bool fills_a_line(std::string_view text, const Value& value) {
  const std::string_view before = text.substr(0, text.find_last_not_of(' ', value.begin - 1) + 1);
  const std::string_view after = text.substr(value.end, text.find('\n', value.end) - value.end);
  return value.begin > 0 && !has_words(after) &&
         (before.ends_with(':') || before.ends_with('?') || before.ends_with('\n'));
}

/// What stands in `asked` between the words that `old` stands between in `known`. Unless it fills a
/// line it has as many words as `old`, or it could swallow an instruction that follows it.
std::optional<Value> in_the_same_place(std::string_view known, const Value& old,
                                       std::string_view asked) {
  const auto before = split_words(known.substr(0, old.begin));
  const auto after = split_words(known.substr(old.end));
  size_t begin = 0;
  if (!before.empty()) {
    const size_t from = before.back().data() - known.data();
    const std::string_view anchor = trim(known.substr(from, old.begin - from));
    const size_t earlier = find_phrase(known.substr(0, from), anchor).size();
    const std::vector<Value> anchors = find_phrase(asked, anchor);
    if (anchors.size() <= earlier) return std::nullopt;
    begin = asked.find_first_not_of(" \n", anchors[earlier].end);
    if (begin == std::string_view::npos) return std::nullopt;
  }
  std::string_view text = asked.substr(begin, asked.find('\n', begin) - begin);
  const bool is_line = fills_a_line(known, old);
  if (!is_line) {
    size_t end = 0;
    for (auto words = std::ranges::count(old.written, ' '); words >= 0; --words) {
      end = std::min(text.find(' ', end + 1), text.size());
    }
    text = text.substr(0, end);
  }
  const std::string_view closing =
      is_line && after.empty() ? trim(known.substr(old.end)) : ".,;:?!";
  text = trim(text.substr(0, text.find_last_not_of(closing) + 1));
  if (text.empty()) return std::nullopt;
  return Value{Value::Type::Text, begin, begin + text.size(), std::string(text), std::string(text)};
}

// Numbers

constexpr size_t kMaxPaired = 24;
constexpr size_t kBeamWidth = 256;
constexpr size_t kMaxPairings = 6;
constexpr double kImpossible = -1e9;
/// Scores are the likeness of two contexts, from 0 to 2, with these added.
constexpr double kEqualValue = 0.4;
constexpr double kOppositeEnds = -0.3;
constexpr double kLeftOut = 0.9;
/// Below this likeness, a new value is taken to measure something else.
constexpr double kMinLikeness = 1.1;
/// A pairing that scores within this of the best is not ruled out.
constexpr double kMargin = 0.06;

class NumberPairer {
 public:
  NumberPairer(const Question& known, const Question& asked, std::string_view code,
               const Meanings& meanings)
      : known_(known), asked_(asked), meanings_(meanings) {
    for (const Numeral& numeral : find_digits(code)) {
      const std::string_view before = trim(code.substr(0, numeral.begin));
      const bool ends_line =
          trim(code.substr(numeral.end, code.find_first_of("#\n", numeral.end) - numeral.end))
              .empty();
      (before.ends_with('=') && ends_line ? named_ : inlined_).push_back(numeral.value);
    }
  }

  /// For each known number its partner's position, or -1; best first.
  std::vector<std::vector<int>> assignments() const {
    std::vector<Partial> beam(1);
    for (size_t ours = 0; ours < known_.numerals.size(); ++ours) beam = extended(beam, ours);
    std::erase_if(beam, [&](const Partial& partial) { return leaves_a_number_over(partial); });
    std::vector<std::vector<int>> best;
    for (const Partial& partial : beam) {
      if (partial.score >= beam.front().score - kMargin) best.push_back(partial.partners);
    }
    return best;
  }

 private:
  struct Partial {
    double score = 0;
    std::vector<int> partners;

    bool takes(size_t theirs) const {
      return std::ranges::count(partners, static_cast<int>(theirs)) > 0;
    }
  };

  std::vector<Partial> extended(const std::vector<Partial>& beam, size_t ours) const {
    std::vector<Partial> longer;
    for (int theirs = -1; std::cmp_less(theirs, asked_.numerals.size()); ++theirs) {
      const double gain = theirs >= 0       ? score(ours, theirs)
                          : is_needed(ours) ? kImpossible
                                            : kLeftOut;
      if (gain == kImpossible) continue;
      for (const Partial& partial : beam) {
        if (theirs >= 0 && partial.takes(theirs)) continue;
        longer.push_back({partial.score + gain, partial.partners});
        longer.back().partners.push_back(theirs);
      }
    }
    std::ranges::stable_sort(longer, std::greater(), &Partial::score);
    longer.resize(std::min(longer.size(), kBeamWidth));
    return longer;
  }

  /// Whether the code uses this number. Of equal numbers, those in digits are the first it takes.
  bool is_needed(size_t ours) const {
    const Numeral& numeral = known_.numerals[ours];
    const auto is_it = [&](double value) {
      return Change{numeral, numeral}.value_for({.value = value}).has_value();
    };
    const auto plainer = std::ranges::count_if(known_.numerals, [&](const Numeral& other) {
      return other.value == numeral.value && other.form < numeral.form;
    });
    const bool may_be_inlined = numeral.form == Numeral::Form::Digits && numeral.value > 1;
    return std::ranges::count_if(named_, is_it) > plainer ||
           (may_be_inlined && std::ranges::any_of(inlined_, is_it));
  }

  /// "One of them", "the two tanks" and a constant that the code has are just ways of speaking.
  bool is_a_given(const Numeral& numeral) const {
    return numeral.form != Numeral::Form::Implied && numeral.value != 1 &&
           (numeral.form == Numeral::Form::Digits || numeral.value > 2) &&
           std::ranges::count(inlined_, numeral.value) == 0;
  }

  bool leaves_a_number_over(const Partial& partial) const {
    for (size_t theirs = 0; theirs < asked_.numerals.size(); ++theirs) {
      if (partial.takes(theirs) || !is_a_given(asked_.numerals[theirs])) continue;
      const auto is_repeated = [&](int taken) {
        return taken >= 0 && asked_.numerals[taken].value == asked_.numerals[theirs].value &&
               asked_.unit_of(taken) == asked_.unit_of(theirs);
      };
      if (std::ranges::none_of(partial.partners, is_repeated)) return true;
    }
    return false;
  }

  double score(size_t ours, size_t theirs) const {
    const Numeral& old = known_.numerals[ours];
    const Numeral& now = asked_.numerals[theirs];
    const std::string old_unit = known_.unit_of(ours);
    const std::string new_unit = asked_.unit_of(theirs);
    // "5 questions" may become "5", but a price or a percentage keeps its mark.
    const bool is_marked = is_one_of(old_unit, "$ € £ ¢ %") || is_one_of(new_unit, "$ € £ ¢ %");
    const bool units_differ =
        old_unit != new_unit && (is_marked || (!old_unit.empty() && !new_unit.empty()));
    if (units_differ || old.negative != now.negative) return kImpossible;

    const size_t here = known_.term_of(ours);
    const size_t there = asked_.term_of(theirs);
    const double context =
        (overlap(known_, here, asked_, there) + overlap(asked_, there, known_, here)) / 2;
    const bool has_vectors =
        !known_.terms[here].vector.empty() && !asked_.terms[there].vector.empty();
    const double likeness =
        context + (has_vectors
                       ? meanings_.similarity(known_.terms[here].vector, asked_.terms[there].vector)
                       : context);
    const double distance =
        std::abs(static_cast<double>(here) / static_cast<double>(known_.terms.size()) -
                 static_cast<double>(there) / static_cast<double>(asked_.terms.size()));
    if (old.value == now.value) return likeness + kOppositeEnds * distance + kEqualValue;
    const bool is_a_figure_of_speech = old.form == Numeral::Form::Implied ||
                                       now.form == Numeral::Form::Implied ||
                                       (now.form == Numeral::Form::Spelled && now.value == 1);
    if (is_a_figure_of_speech || likeness < kMinLikeness ||
        (!is_needed(ours) && !is_a_given(now))) {
      return kImpossible;
    }
    return likeness + kOppositeEnds * distance;
  }

  /// How much a word says about the number at `at`: most if it follows at once, and little if it
  /// stands beyond another number or all over the question.
  static double weight(const Question& question, size_t at, size_t word) {
    const Term& term = question.terms[word];
    if (term.sentence != question.terms[at].sentence) return 0;
    if (!term.is_word() && term.kind != Term::Kind::Operator) return 0;
    double weight = word > at ? 1.25 : 1;
    for (size_t between = std::min(at, word) + 1; between < std::max(at, word); ++between) {
      const Term::Kind kind = question.terms[between].kind;
      weight *= kind == Term::Kind::Number                ? 0.4
                : kind == Term::Kind::Unit                ? 0.95
                : word > at || kind != Term::Kind::Filler ? 0.7
                                                          : 0.85;
    }
    return weight / std::sqrt(std::ranges::count(question.terms, term.key, &Term::key));
  }

  /// How far the words around one number are found around the other, from 0 to 1.
  double overlap(const Question& one, size_t here, const Question& other, size_t there) const {
    constexpr double kNegligible = 0.02;
    std::vector<std::pair<const Term*, double>> around;
    for (size_t j = 0; j < other.terms.size(); ++j) {
      const double theirs = weight(other, there, j);
      if (theirs > kNegligible) around.emplace_back(&other.terms[j], theirs);
    }
    double found = 0;
    double all = 0;
    for (size_t i = 0; i < one.terms.size(); ++i) {
      const double ours = weight(one, here, i);
      if (ours <= kNegligible) continue;
      double best = 0;
      for (const auto& [term, theirs] : around) {
        const double similarity = term->key == one.terms[i].key
                                      ? 1
                                      : meanings_.similarity(term->vector, one.terms[i].vector);
        best = std::max(best, similarity * std::sqrt(std::min(theirs / ours, 1.0)));
      }
      found += ours * best;
      all += ours;
    }
    return all > 0 ? found / all : 0;
  }

  const Question& known_;
  const Question& asked_;
  const Meanings& meanings_;
  std::vector<double> named_;    // The code's numbers that stand alone in an assignment.
  std::vector<double> inlined_;  // Its others.
};

Pairing pairing_of(const Question& known, const Question& asked, std::span<const int> partners) {
  Pairing pairing{.known = known.text, .asked = asked.text};
  for (size_t i = 0; i < partners.size(); ++i) {
    const Numeral& old = known.numerals[i];
    pairing.numbers.push_back({old, partners[i] < 0 ? old : asked.numerals[partners[i]]});
  }
  for (size_t i = 0; i < known.parameters.size(); ++i) {
    pairing.values.push_back({known.parameters[i], asked.parameters[i]});
  }
  return pairing;
}

}  // namespace

std::optional<std::string> Replacement::value_for(std::string_view constant) const {
  const bool is_a_moment = old.type == Value::Type::Date || old.type == Value::Type::Time;
  const auto marks = [](std::string text) {
    std::erase_if(text,
                  [](char byte) { return is_digit(byte) || is_lower(byte) || is_upper(byte); });
    return text;
  };
  // The code knows how to read one format. An ambiguous date has no other than it was written in.
  const auto keeps_format = [&](const std::string& text) {
    return !is_a_moment || marks(text) == marks(std::string(constant));
  };
  if (constant == old.text && keeps_format(now.text)) return now.text;
  if (constant == old.written && keeps_format(now.written)) return now.written;
  return std::nullopt;
}

bool Pairing::changes_anything() const {
  return std::ranges::any_of(numbers, &Change::changed) ||
         std::ranges::any_of(values, &Replacement::changed) || changes_telling_zeros();
}

bool Pairing::changes_telling_zeros() const {
  const auto is_respelled = [](const Change& change) {
    return change.changed() ||
           change.old.end - change.old.begin != change.now.end - change.now.begin;
  };
  return std::ranges::any_of(numbers, is_respelled) &&
         (zeros_may_matter(known) || zeros_may_matter(asked));
}

std::optional<std::vector<Value>> find_arguments(const Solution& solution, std::string_view known,
                                                 std::span<const Value> old, std::string_view asked,
                                                 Dataset* data) {
  std::vector<size_t> order(old.size());
  std::iota(order.begin(), order.end(), 0);
  std::ranges::sort(order, {}, [&](size_t i) { return old[i].begin; });
  const std::string wording = mask_values(known, old, " ");
  std::vector<Value> found(old.size());
  for (const size_t i : order) {
    const TextParameter& parameter = solution.parameters[i];
    std::vector<Value> candidates;
    if (parameter.type == Value::Type::Text) {
      if (auto value = in_the_same_place(known, old[i], asked)) candidates.push_back(*value);
    } else if (parameter.type == Value::Type::Data && data != nullptr) {
      candidates = data->find_in(asked, parameter.columns);
    } else {
      // With no file to look in, only the deposit's own value is known to be one.
      candidates = parameter.type == Value::Type::Data ? find_phrase(asked, parameter.text)
                                                       : find_values(asked);
      std::erase_if(candidates, [&](const Value& value) {
        return parameter.type != Value::Type::Data && value.type != parameter.type;
      });
    }
    std::erase_if(candidates, [&](const Value& value) {
      return std::ranges::any_of(found, [&](const Value& taken) { return taken.overlaps(value); });
    });
    if (candidates.empty()) return std::nullopt;
    // A value that is part of the deposit's wording is more likely that again.
    const auto is_new = [&](const Value& value) {
      return find_phrase(wording, value.written).empty();
    };
    const auto best = std::ranges::find_if(candidates, is_new);
    found[i] = best == candidates.end() ? candidates.front() : *best;
  }
  return found;
}

std::optional<Pairing> pair_in_order(const Question& known, const Question& asked) {
  if (known.numerals.size() != asked.numerals.size()) return std::nullopt;
  std::vector<int> partners(known.numerals.size());
  std::iota(partners.begin(), partners.end(), 0);
  return pairing_of(known, asked, partners);
}

std::vector<Pairing> pair_by_context(const Question& known, const Question& asked,
                                     std::string_view code, const Meanings& meanings) {
  if (std::max(known.numerals.size(), asked.numerals.size()) > kMaxPaired) return {};
  std::vector<Pairing> pairings;
  for (const std::vector<int>& partners :
       NumberPairer(known, asked, code, meanings).assignments()) {
    Pairing pairing = pairing_of(known, asked, partners);
    const auto has_the_same_values = [&](const Pairing& other) {
      const auto value = [](const Change& change) { return change.now.value; };
      return std::ranges::equal(pairing.numbers, other.numbers, {}, value, value);
    };
    if (std::ranges::none_of(pairings, has_the_same_values)) pairings.push_back(std::move(pairing));
  }
  // "A third as many" for "3 times fewer" is the same relation, turned round.
  const auto is_inverted = [](const Change& change) {
    return change.changed() && std::abs(change.old.value * change.now.value - 1) < 1e-9;
  };
  if (pairings.size() > kMaxPairings ||
      (!pairings.empty() && std::ranges::any_of(pairings.front().numbers, is_inverted))) {
    pairings.clear();
  }
  return pairings;
}

}  // namespace kvgraft::knowledge
