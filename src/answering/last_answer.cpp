#include "answering/last_answer.h"

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "deposits/wording.h"
#include "library/removal.h"

namespace kvgraft::knowledge {

void remember_answer(Library& library, std::string_view question, const LastAnswer& last) {
  library.ledger_file().remember(
      deposit_key(question),
      dump_json(Json::array({last.answer, last.deposit, last.program, last.sql, last.path,
                             last.pattern, last.restated})),
      last.source);
  if (was_removed(library, last.source)) {
    library.ledger_file().forget_answers();
    library.ledger_file().scrub();
  }
}

std::optional<LastAnswer> last_answer(Library& library, std::string_view question) {
  std::optional<Json> fields =
      try_parse_json(library.ledger_file().recollect(deposit_key(question)).value_or(""));
  if (!fields) return std::nullopt;
  fields->insert(fields->end(), 2, "");  // An earlier release kept two fewer.
  return LastAnswer{fields->at(0), fields->at(1), fields->at(2), fields->at(3),
                    fields->at(4), fields->at(5), fields->at(6)};
}

}  // namespace kvgraft::knowledge
