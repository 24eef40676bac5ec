#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Numbers as English and Python write them. mentions.h builds all other forms on these.
namespace kvgraft::knowledge {

inline bool is_upper(char letter) { return letter >= 'A' && letter <= 'Z'; }
inline bool is_lower(char letter) { return letter >= 'a' && letter <= 'z'; }

struct Numeral {
  enum class Form {
    Digits,   ///< "1,250.5"
    Spelled,  ///< "twenty-one"
    Implied,  ///< "twice", "dozen": no other number can stand in its place.
  };

  size_t begin = 0;
  size_t end = 0;
  Form form = Form::Digits;
  std::string text;  ///< As Python writes it, with no sign, no separators and no needless zeros.
  double value = 0;
  bool negative = false;  ///< A minus sign stands right before it.
};

/// The value of a word in lower case, from "zero" to "twenty" and the tens.
std::optional<int> spelled_value(std::string_view word);

std::vector<Numeral> find_numerals(std::string_view text);

/// The numerals of `text` that are written in digits.
std::vector<Numeral> find_digits(std::string_view text);

/// `text` with `mark` in place of each number.
std::string mask_numerals(std::string_view text, std::string_view mark);

}  // namespace kvgraft::knowledge
