#pragma once

#include <algorithm>
#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "solutions/meanings.h"
#include "solutions/values.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {

/// A word, symbol or value of a question, as the judge of fit compares it.
struct Term {
  enum class Kind { Filler, Content, Operator, Unit, Number, Parameter };

  Kind kind = Kind::Content;
  size_t begin = 0;
  size_t end = 0;
  std::string word;  ///< In lower case.
  /// What equal terms share: a stem, the name of an operator or unit, or "#" for any number.
  std::string key;
  std::string preposition;  ///< "from", "to", "by", "into" or "than", if one comes before it.
  size_t sentence = 0;
  bool is_name = false;     ///< It has a capital, and not only because it opens a sentence.
  bool is_asked = false;    ///< It is in the clause that asks.
  Meanings::Vector vector;  ///< Empty until `Question::embed`.

  bool is_word() const { return kind == Kind::Content || kind == Kind::Unit; }
};

/// A question cut into terms.
struct Question {
  /// Each of `values` becomes one term, whose key is its position among them. With `keep_case`,
  /// words like "mW" differ from their other spellings.
  Question(std::string_view question, std::vector<Value> values, bool keep_case);

  /// Gives the terms their vectors, if there is an embedder.
  void embed(Meanings& meanings);

  /// Makes fillers of the words beside a value that only repeat its column's name: with a column
  /// `state_name`, "the state of Texas" says no more than "Texas". `taken` are the deposit's.
  void drop_labels(std::span<const TextParameter> taken);

  /// The terms that are not fillers.
  std::vector<const Term*> significant() const;
  bool has(std::string_view key) const;
  /// The unit of `numerals[index]`, or empty.
  std::string unit_of(size_t index) const;
  /// The position in `terms` of `numerals[index]`.
  size_t term_of(size_t index) const;

  std::string text;
  std::vector<Value> parameters;
  std::vector<Numeral> numerals;  ///< Those outside the parameters.
  std::vector<Term> terms;
};

/// For each of `ours`, its partner's position in `theirs` in a longest common subsequence, or -1.
template <class Same>
std::vector<int> align(size_t ours, size_t theirs, const Same& same) {
  std::vector<std::vector<int>> longest(ours + 1, std::vector<int>(theirs + 1));
  for (size_t i = ours; i-- > 0;) {
    for (size_t j = theirs; j-- > 0;) {
      longest[i][j] = std::max(
          {longest[i + 1][j], longest[i][j + 1], same(i, j) ? longest[i + 1][j + 1] + 1 : 0});
    }
  }
  std::vector<int> partners(ours, -1);
  for (size_t i = 0, j = 0; i < ours && j < theirs;) {
    if (same(i, j) && longest[i][j] == longest[i + 1][j + 1] + 1) {
      partners[i++] = static_cast<int>(j++);
    } else if (longest[i][j] == longest[i + 1][j]) {
      ++i;
    } else {
      ++j;
    }
  }
  return partners;
}

}  // namespace kvgraft::knowledge
