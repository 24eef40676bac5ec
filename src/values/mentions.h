#pragma once

#include <string_view>
#include <vector>

#include "values/dates.h"
#include "values/folded.h"
#include "values/mention.h"

namespace kvgraft::knowledge {

/// Every value in a text but its names, in order. They overlap where it can be read in two ways.
std::vector<Mention> find_mentions(const Folded& text, Day today);

/// `number` times `factor`, without the noise of floating point.
std::string scaled(std::string_view number, double factor);

bool looks_like_a_year(std::string_view number);

}  // namespace kvgraft::knowledge
