#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "kvgraft/json.h"

namespace kvgraft::knowledge {

/// The last thing that a person said of one question to one deposit.
struct Ruling {
  enum class Verdict { Withdrawn, Confirmed, Rejected };  // Stored as these numbers.

  std::string hash;  ///< See `question_hash`.
  Verdict verdict = Verdict::Withdrawn;
  /// A rejected question is a prompt, so its words are known only where it was asked.
  std::string question;
  std::string pattern;  ///< A confirmed question with the deposit's values in place of its own.
  std::string answer;   ///< To a confirmed one. Empty if it is the deposit's, or computed afresh.
  std::optional<int64_t> at_ms;  ///< The first releases kept no time.
};

/// Those in a record's content, the confirmed ones first. Throws Json::exception.
std::vector<Ruling> rulings_in(const Json& content);
/// The inverse, but for the words of rejected questions.
void add_rulings(Json& content, std::span<const Ruling> rulings);

/// See Kind::combine. Of two rulings on one question, the later holds.
Json combine_records(const Json& later, const Json& earlier);

}  // namespace kvgraft::knowledge
