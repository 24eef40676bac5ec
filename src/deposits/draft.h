#pragma once

#include <optional>
#include <string>
#include <vector>

#include "deposits/deposit.h"
#include "deposits/signature.h"
#include "sandbox/python.h"
#include "values/folded.h"

namespace kvgraft::knowledge {

/// A signature while it is inferred: the values of a question and the literals of its code that no
/// parameter has taken yet, and the means to try the code on others.
class SignatureDraft {
 public:
  SignatureDraft(const Deposit& of, const Limits& limits);

  bool is_query() const { return deposit.is(Body::Kind::Query); }
  /// Whether a person wrote the code. A small model gets less credit.
  bool is_ready() const { return deposit.is_ready(); }

  /// The place of a value, if this literal spells it so.
  std::optional<Place> place_of(const Literal& literal, std::string_view value,
                                Place::Spelling spelling) const;
  /// Those among the free literals.
  std::vector<Place> places_of(std::string_view value, Place::Spelling spelling) const;
  /// Whether no parameter has these bytes of the question.
  bool is_free(Span span) const;

  /// Takes the parameter's literals and holes. It is named after its first literal, if it can be.
  void add(Parameter parameter, std::span<const Mention> holes);
  /// Says why a value of the question stays part of its wording.
  void doubt(const Mention& mention, std::string_view why);

  /// What the program prints with these edits, and with these parameters set to `values`. Nothing
  /// if it fails.
  std::optional<std::string> output(std::vector<Parameter> parameters, const Arguments& values,
                                    std::vector<Edit> edits = {});

  const Deposit& deposit;
  const Folded question;
  std::vector<Mention> mentions;  ///< But for those that depend on today's date.
  Analysis analysis;              ///< With the free literals only.
  std::optional<std::string> usual_output;
  bool has_timed_out = false;
  Signature signature;

 private:
  Python python_;
};

}  // namespace kvgraft::knowledge
