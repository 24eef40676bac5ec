#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "library/library.h"

namespace kvgraft::knowledge {

/// What a question was last told, for `confirm` and `reject` to refer to.
struct LastAnswer {
  std::string answer;   ///< Empty if there was none.
  std::string deposit;  ///< The id of the deposit that it came from, if any.
  /// The program or query that a model wrote for it, if one did.
  std::string program;
  std::string sql;
  std::string path;      ///< The file that a query read, whoever wrote it.
  std::string pattern;   ///< See `Fit::pattern`.
  std::string restated;  ///< If the question did not stand alone, the one that it meant.
  std::string source;    ///< The id of the entry that it came from, of either kind. Not read back.
};

void remember_answer(Library& library, std::string_view question, const LastAnswer& last);
std::optional<LastAnswer> last_answer(Library& library, std::string_view question);

}  // namespace kvgraft::knowledge
