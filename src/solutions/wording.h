#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// When two questions are the same, or the same but for their numbers.
namespace kvgraft::knowledge {

inline bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
inline bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

/// Whether `text` has one of `words`, which are in lower case and separated by spaces.
bool mentions_any(std::string_view text, std::string_view words);

/// A number in a text. A sign, a unit or a percent mark beside it belongs to the wording.
struct Numeral {
  enum class Form {
    Digits,   ///< "1,250.5"
    Spelled,  ///< "twenty-one"
    Implied,  ///< "twice", "dozen": part of the wording, yet a program may have a number for it.
  };

  size_t begin = 0;
  size_t end = 0;
  Form form = Form::Digits;
  std::string text;  ///< As Python writes it, with no separators and no needless zeros.
  double value = 0;
  bool hundredths = false;  ///< It is a percentage or cents, so a program may hold 0.2 for 20.
  bool is_price = false;    ///< A currency sign stands before it, so a program may hold cents.
  bool negative = false;    ///< A minus sign stands right before it.

  /// The number in hundredths, as "0.2" for 20.
  std::string scaled_text() const;
  double scaled_value() const;
};

std::vector<Numeral> find_numerals(std::string_view text);

/// The numerals of `text` that are written in digits.
std::vector<Numeral> find_digits(std::string_view text);

/// A question without the differences that seldom change its answer: Unicode form, and for plain
/// prose also spacing and most letter case. `differs_in_style_alone` has the last word.
std::string canonical_question(std::string_view question);

/// The canonical question with a mark in place of each number.
std::string shape_of(std::string_view question);

/// Whether nothing is meant by how the spacing and case of `asked` differ from those of `known`,
/// which has the same shape. Typing all in one case is a style, unless `known` has a code like
/// "AABB". Changing the case of some words is not. If `text_is_data`, only the first letter and the
/// question mark may differ.
bool differs_in_style_alone(std::string_view asked, std::string_view known, bool text_is_data);

/// Whether a program may hold words of `question` in a string, and so depend on their spelling.
bool quotes_from(std::string_view program, std::string_view question);

/// `text` with `mark` in place of each number.
std::string mask_numerals(std::string_view text, std::string_view mark);

/// Whether its lines or indentation mean something, as in code or a matrix.
bool has_layout(std::string_view text);

/// Whether it has a number like 2.50 or 007, and may be about how numbers are written.
bool zeros_may_matter(std::string_view question);

/// Whether the question is a calculation on the numbers that it gives.
bool asks_for_a_number(std::string_view question);

/// Whether the question asks how many there are of something that does not come in fractions.
bool asks_for_a_count(std::string_view question);

}  // namespace kvgraft::knowledge
