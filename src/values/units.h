#pragma once

#include <string>
#include <string_view>

#include "values/folded.h"

namespace kvgraft::knowledge {

/// Units live as long as the process, and are compared by their address.
struct Unit {
  std::string name;       ///< ICU's identifier, as "kilogram", or a currency's code.
  std::string dimension;  ///< Its base unit. Months and days have different ones.
  double factor = 0;      ///< To the base unit; 0 if it has no fixed rate, as money has not.
  double offset = 0;

  bool converts_to(const Unit& other) const {
    return dimension == other.dimension && factor != 0 && other.factor != 0;
  }
};

struct WrittenUnit {
  const Unit* unit = nullptr;
  size_t end = 0;
};

/// The unit whose name or symbol stands at `at`, or after a space or a hyphen there.
WrittenUnit unit_at(const Folded& text, size_t at);

/// The unit of this identifier, name or symbol, or null.
const Unit* unit_called(std::string_view name);

/// Whether this is a unit of any kind, be it one that we cannot convert, such as "V".
bool names_a_unit(std::string_view name);

/// The currency whose sign ends `text`, or null.
const Unit* currency_before(std::string_view text);

/// A number in another unit of its dimension, to ten digits.
std::string converted(std::string_view number, const Unit& from, const Unit& to);

}  // namespace kvgraft::knowledge
