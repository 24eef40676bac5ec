#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "deposits/deposit.h"
#include "library/library.h"

namespace kvgraft::knowledge {

/// An answer that a question got, or that someone proposes for it, with all that `confirm` needs.
/// It is a prompt: it lies in the ledger, and never travels.
struct Told {
  std::string question;  ///< For a follow-up that a deposit answered, as it was restated.
  std::string asked;     ///< Its own words, if those were others.
  bool leans = false;    ///< The question needs the turns that came before it.
  std::string answer;    ///< As it was shown. Empty if there was none.
  bool is_cut_off = false;

  /// The id of the deposit that gave it, and its stamp then. An earlier release kept no stamp.
  std::string deposit;
  std::string stamp;
  std::string pattern;  ///< See `Fit::pattern`.
  Task task = Task();   ///< With the program or query that gave it, if that is no deposit's.
  std::string path;     ///< The file that a query read, or would read.
  std::string passage;  ///< The owner of the passage that it was read from.
  std::string source;   ///< The id of the entry that it came from, or that was nearest.

  std::optional<Attestation> proposer;
  std::string note;  ///< Why it is in conflict.

  /// What a deposit that was not stored would have answered.
  static Told of(const Deposit& deposit);

  const std::string& code() const { return task.sql.empty() ? task.program : task.sql; }
  /// A hash of all of it, so that to confirm it by its id is to confirm what one has seen.
  std::string id() const;
};

std::string to_string(const Told& told);
/// Nothing if it is damaged.
std::optional<Told> parse_told(std::string_view text);

/// Keeps it among the last thousand, as the latest for the question that was `asked`. Earlier turns
/// can make a model say anything, so an answer that had any is the latest only for its `asker`.
void remember_answer(Library& library, std::string_view asked, const Told& told,
                     std::string_view asker = "");
std::optional<Told> last_answer(Library& library, std::string_view asked,
                                std::string_view asker = "");
void forget_answers_to(Library& library, std::string_view asked);
std::optional<Told> answer_called(Library& library, std::string_view id);

/// Whether a message that follows other turns seems to refer to them.
bool refers_back(std::string_view message);

}  // namespace kvgraft::knowledge
