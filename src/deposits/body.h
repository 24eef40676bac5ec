#pragma once

#include <optional>
#include <string>

#include "deposits/deposit.h"
#include "deposits/signature.h"
#include "sandbox/python.h"

/// Running a deposit on arguments. They are bound as values, and never become code.
namespace kvgraft::knowledge {

struct Bound {
  std::string code;  ///< A program that stands alone, or a query with placeholders.
  Bindings values;

  bool operator==(const Bound&) const = default;
};

/// Gives a body its declared arguments, a JSON object: as variables, or for its placeholders.
Bound with_variables(const Body& body, const Json& arguments);

/// The body on these arguments, to which `objection_to` has nothing, and with `slips` made in it.
Bound bound_body(const Deposit& deposit, const Signature& signature, const Arguments& arguments,
                 std::vector<Edit> slips = {});

struct Result {
  enum class Failure {
    None,
    Doubt,    ///< The deposit was not verified for such values. A model may do better.
    Refusal,  ///< The deposit is the right one, so a model's guess would only hide what is wrong.
  };

  std::optional<std::string> answer;
  Failure failure = Failure::None;
  std::string explanation;  ///< What ran, or why there is no answer. Empty if nothing had to.
  std::string code;
  std::optional<Rows> rows;
  std::vector<std::string> columns;
  std::vector<std::string> notes;  ///< As in Answer.
  bool is_retyped = false;         ///< As in Dataset::Result.
};

/// Code runs if an argument is new or the deposit `runs_afresh`; a program only if `may_run`.
Result run(const Deposit& deposit, const Signature& signature, const Arguments& arguments,
           Limits limits, bool may_run);

}  // namespace kvgraft::knowledge
