#pragma once

#include <span>
#include <string>
#include <string_view>

#include "solutions/wording.h"

/// Numbers that take several words to write.
namespace kvgraft::knowledge {

/// A question with digits for "two hundred", "1.5 million", "3/4", "2 1/2", "a dozen", "half of 8"
/// and the like. A spelling that `known` uses too is left alone: a program written for that
/// question may take its parts.
std::string with_plain_numbers(std::string_view written, std::string_view known);

/// Whether `code` has numbers of its own, besides those `given` and the 0, 1 and 100 of any
/// formula. Then it may know something of its subject, such as that a spider has 8 legs.
bool has_constants(std::string_view code, std::span<const Numeral> given);

}  // namespace kvgraft::knowledge
