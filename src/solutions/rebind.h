#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "solutions/choices.h"
#include "solutions/pairing.h"
#include "solutions/solution.h"

namespace kvgraft::knowledge {

/// What came of giving a deposit the values of a question.
struct Applied {
  /// From the mildest to the gravest.
  enum class Failure {
    None,
    Doubt,    ///< It is not sure which value goes where.
    Refuted,  ///< The program's formula fails on these values.
    Misfit,   ///< The deposit is not for these values, and would mislead a model too.
    NoData,   ///< It must run afresh, and cannot.
  };

  std::optional<std::string> answer;
  std::string program;      ///< Or query, that gave the answer.
  std::string explanation;  ///< How it was bound, or why it was not.
  Failure failure = Failure::None;
  bool inferred = false;  ///< The binding rests on how programs are usually written.
  std::optional<Rows> rows;
};

/// Puts the values of a new question into a verified program.
///
/// The evidence is thin: one run, on one set of numbers. So this lists every binding of the program
/// that explains that run, and answers only if they all agree on the new numbers.
class Rebinding {
 public:
  /// `solution` must outlive this object.
  Rebinding(const Solution& solution, Pairing pairing, const Limits& limits);

  Applied run();

  /// For a model to bind. It is empty if the program does not hold each changed number as a
  /// parameter or an operand, and must be written anew.
  Choices choices();

 private:
  /// Taken and parameters that are connected by equal values.
  struct Group {
    std::vector<size_t> changes;
    std::vector<size_t> parameters;
  };
  using Binding = std::vector<Edit>;

  std::optional<std::string> value_for(size_t parameter, size_t change) const;
  /// Whether the program came ready, rather than from a model.
  bool is_trusted() const { return solution_.model.empty(); }
  std::string describe(const Binding& binding) const;
  bool in_literals(const Numeral& numeral) const;
  Group group_of(size_t change) const;
  void promote_operands();
  void drop_idle_changes();
  std::optional<Binding> binding_in_order();
  std::vector<Binding> likely_bindings();
  Outcome run_with(Binding binding);
  bool is_effective(size_t parameter);
  bool lacks_parameters(const Group& group);

  // Each of these throws a Doubt rather than let a wrong answer through.
  void bind_texts();
  void rule_out_times_and_versions() const;
  void rule_out_constants(const Binding& binding) const;
  void rule_out_hidden_numbers() const;
  std::vector<Binding> bindings_of(const Group& group);
  std::vector<Binding> all_bindings();
  std::string evaluate(const Binding& binding);
  void rule_out_rivals(const Binding& binding, const std::string& answer);
  void rule_out_odd_count(const std::string& answer) const;

  const Solution& solution_;
  Pairing pairing_;
  size_t lines_;
  bool varies_;  // Its output may change from run to run.
  Python python_;
  Analysis analysis_;
  std::string old_answer_;
  std::vector<Change>& changes_ = pairing_.numbers;
  Binding texts_;  // The edits that put the new dates and strings in.
  bool inferred_ = false;
  std::vector<Numeral> literals_;
  std::vector<std::optional<bool>> effective_;
};

}  // namespace kvgraft::knowledge
