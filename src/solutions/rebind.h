#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "sandbox/python.h"
#include "solutions/choices.h"
#include "solutions/solutions.h"

namespace kvgraft::knowledge {

/// Puts the numbers of a new question into a verified program whose question had the same wording.
///
/// The evidence is thin: one run, on one set of numbers. So this lists every binding of the program
/// that explains that run, and answers only if they all agree on the new numbers.
class Rebinding {
 public:
  /// Both arguments must outlive this object, and their questions must have the same shape.
  Rebinding(const Solution& solution, std::string_view question, const Limits& limits);

  struct Result {
    std::optional<std::string> answer;
    std::string program;      ///< That gave the answer.
    std::string explanation;  ///< How it was bound, or why it was not.
    bool refuted = false;     ///< The program itself does not fit the new numbers.
  };
  Result run();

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
  bool is_effective(size_t parameter);
  bool lacks_parameters(const Group& group);

  // Each of these throws a Doubt rather than let a wrong answer through.
  void rule_out_hidden_numbers() const;
  std::vector<Binding> bindings_of(const Group& group);
  std::vector<Binding> all_bindings();
  std::string evaluate(const Binding& binding);
  void rule_out_rivals(const Binding& binding, const std::string& answer);
  void rule_out_odd_count(const std::string& answer) const;

  const Solution& solution_;
  std::string_view question_;
  size_t lines_;
  Python python_;
  Analysis analysis_;
  std::string old_answer_;
  std::vector<Change> changes_;
  std::vector<Numeral> literals_;
  std::vector<std::optional<bool>> effective_;
};

}  // namespace kvgraft::knowledge
