#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "library/history.h"

namespace kvgraft::knowledge {

/// The last thing that a person said of one question to one deposit.
struct Ruling {
  enum class Verdict { Withdrawn, Confirmed, Rejected };  // Stored as these numbers.

  std::string hash;  ///< See `question_hash`.
  Verdict verdict = Verdict::Withdrawn;
  /// A rejected question is a prompt, so its words are known only where it was asked.
  std::string question;
  std::string pattern;    ///< A confirmed question with the deposit's values in place of its own.
  std::string answer;     ///< To a confirmed one. Empty if it is the deposit's, or computed afresh.
  std::string stamp;      ///< That the deposit had then.
  bool by_person = true;  ///< Otherwise it came with a bundle that was not trusted.
  int64_t at_ms = 0;      ///< The first release kept no time.
};

/// The subject is the ruling's hash, and a rejected question is the event's prompt.
Event event_of(const Ruling& ruling);
/// The inverse. Throws Json::exception.
Ruling ruling_of(const Event& event);

/// Those in a record's content, the confirmed ones first. Those that have not lapsed get `stamp`.
/// Throws Corrupt or Json::exception.
std::vector<Ruling> rulings_in(const Json& content, const std::string& stamp);
/// The inverse, but for their times and the words of rejected questions.
void add_rulings(Json& content, std::span<const Ruling> rulings, const std::string& stamp);

}  // namespace kvgraft::knowledge
