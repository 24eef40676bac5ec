#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "library/dialogue.h"

namespace kvgraft::knowledge {

/// A language model, as far as fit needs one. The same dialogue always gets the same reply.
class Reader {
 public:
  virtual ~Reader() = default;

  /// The logit of " yes" less that of " no", as the next word of the reply.
  virtual double odds_of_yes(const Dialogue& dialogue) = 0;
  /// The next line of the reply, under the dialogue's grammar.
  virtual std::string next_line(const Dialogue& dialogue) = 0;
};

/// A reader that has passed the exam, with the odds above which it means yes.
struct Judge {
  Reader* reader = nullptr;
  double threshold = 0;

  /// Whether it answers the dialogue with a yes. A `doubt` of 1 asks for one three times as firm.
  bool agrees(const Dialogue& dialogue, double doubt) const;
  /// `is_text` says that the answer to `restated` is a text, which nothing computes.
  bool finds_the_same(std::string_view asked, std::string_view restated,
                      bool is_text = false) const;
  /// Whether `message`, after the question `earlier`, asks what `restated` does.
  bool finds_a_follow_up(std::string_view earlier, std::string_view message,
                         std::string_view restated) const;
  /// Whether `asked` wants a number and `restated` a name, or the reverse. `is_a_number` says which
  /// of them the answer to `restated` is.
  bool finds_another_kind(std::string_view asked, std::string_view restated,
                          bool is_a_number) const;
  /// Whether one of them gives an order, where the other asks how things are.
  bool finds_one_an_order(std::string_view asked, std::string_view restated) const;
};

/// A model says yes too readily to texts that share their words, as traps do, and too seldom to
/// others. This is how far the odds move between no shared words and all.
inline constexpr double kBiasOfSharedWords = 2;
double bias_towards_yes(std::string_view asked, std::string_view restated);

/// The odds that two questions ask the same: the mean of a verdict on their sentences and one on
/// the words where they differ. Each is the lower of both orders, moved by `lean` towards the
/// higher. If they need only be compared with `needed`, a firm verdict spares those that follow.
double odds_of_the_same(Reader& reader, std::string_view asked, std::string_view restated,
                        std::optional<double> needed = std::nullopt, double lean = 0);

/// What the reader is told before any pair of questions.
Dialogue judge_dialogue();

}  // namespace kvgraft::knowledge
