#pragma once

#include <span>
#include <string>
#include <vector>

#include "fit/candidate.h"

namespace kvgraft::knowledge {

/// The ways in which a question in other words can give a candidate its arguments. Each argument
/// comes from a span of its own, and no number or known name is left over. Of those ways, it keeps
/// the ones that lack fewest arguments and agree best in their units.
class Grounding {
 public:
  /// `known_names` are where the question names a value of any list or column nearby. The
  /// parameters that are `wanted` come first.
  Grounding(const Candidate& candidate, Question& question, std::span<const Mention> known_names,
            std::span<const std::string> wanted = {});

  /// Why there is no way. Empty if there is one.
  const std::string& objection() const { return objection_; }
  /// How many arguments are lacking. Free text is not among them: a model finds that.
  size_t lacking() const { return lacking_; }

  /// The first of the ways that are left.
  Reading reading() const;
  /// What the parameter takes in those ways, each value once.
  std::vector<const Option*> choices_for(size_t parameter) const;
  /// Keeps the ways in which it takes this value.
  void choose(size_t parameter, const Option& option);

  /// A value that `reading` leaves over, as it is written. Empty if there is none.
  std::string left_over(const Reading& reading) const;

 private:
  using Way = std::vector<const Option*>;

  void gather_options(Question& question, std::span<const Mention> known_names);
  void gather_debts(Question& question, std::span<const Mention> known_names);
  void search(Way& way, size_t may_lack);
  const Mention* unpaid_debt(const Way& way) const;

  const Candidate& candidate_;
  std::string_view text_;
  std::vector<std::vector<Option>> options_;  // For each parameter.
  std::vector<bool> is_sought_;               // It has a hole, and is no free text.
  std::vector<Mention> debts_;                // The values that an argument must take.
  bool has_numbers_in_text_ = false;          // So free text may take some of the debts.

  std::vector<Way> ways_;
  int best_agreement_ = 0;
  size_t lacking_ = 0;
  size_t steps_ = 0;
  std::string objection_;
};

}  // namespace kvgraft::knowledge
