#pragma once

#include <string>
#include <vector>

#include "solutions/terms.h"

namespace kvgraft::knowledge {

/// The differences that an edit may have, beyond fillers, synonyms and slips of spelling.
struct Tolerance {
  /// The keys of other wordings that are known to ask the same, in order.
  std::vector<std::vector<std::string>> siblings;
  bool is_story = false;    ///< It is a word problem, in which a stray adjective does no harm.
  bool may_rename = false;  ///< What is counted, and who counts it, may have other names.
};

/// Compares the words of a deposit's question with those of a new one. An objection is a clause
/// that says why the new one may ask for something else; it is empty if there is none.
class Comparison {
 public:
  /// All three must outlive this object. The questions may gain their vectors at any time.
  Comparison(const Question& known, const Question& asked, const Meanings& meanings)
      : known_(known), asked_(asked), meanings_(meanings) {}

  /// The share of the known question's words that the new one has in the same order.
  double share_kept() const;
  /// Of the significant terms in either, the share that is in both.
  double share_of_common_terms() const;

  /// Someone who changes few words means each change. So the significant terms must be the same, in
  /// the same order. If they are, the numbers pair in order too.
  std::string objection_as_edit(const Tolerance& tolerance) const;

  /// A problem that is told anew must cover the old one, keep its units and ask for the same thing.
  std::string objection_as_rewording() const;

  /// Two questions on one topic, as an embedder has found, must not differ in one telling word.
  std::string objection_as_topic() const;

 private:
  using Terms = std::vector<const Term*>;
  /// A run of terms that one question has where the other has another.
  struct Difference {
    Terms removed;
    Terms added;
  };

  double similarity(const Term& one, const Term& other) const;
  bool are_synonyms(const Term& one, const Term& other) const;
  /// The similarity of `term` to the most similar term of `question`.
  double best_match(const Term& term, const Question& question) const;
  std::vector<Difference> differences(const Terms& ours, const Terms& theirs) const;
  bool is_renaming(const Difference& difference) const;

  std::string contradiction() const;
  /// Objects if the only difference is a negation, or one word for another less similar than
  /// `enough`.
  std::string one_word_replaced(const Terms& ours, const Terms& theirs, double enough) const;
  std::string other_unknown() const;
  std::string objection_if_short() const;

  const Question& known_;
  const Question& asked_;
  const Meanings& meanings_;
};

}  // namespace kvgraft::knowledge
