#include "deposits/index.h"

#include "base/hash.h"
#include "base/text.h"
#include "deposits/wording.h"
#include "library/words.h"
#include "values/mentions.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::deposits {
namespace {

/// Of each end of a wording. A question is looked up by every pair of lengths up to this.
constexpr size_t kEndBytes = 16;

/// A collision costs nothing, since the wording is compared again.
int64_t wording_hash(std::string_view wording) {
  return std::stoll(to_hex(sha256(bytes_of(wording))).substr(0, 15), nullptr, 16);
}

int64_t hash_of_ends(std::string_view opening, std::string_view ending) {
  const size_t dropped = ending.size() - std::min(ending.size(), kEndBytes);
  return wording_hash(fmt::format("{}\n{}", opening.substr(0, kEndBytes), ending.substr(dropped)));
}

/// Where `text` has a string of the deposit's code or of its declared arguments.
std::vector<Span> quoted_in(const Folded& text, const Deposit& deposit) {
  constexpr size_t kMostCodeBytes = 16 << 10;
  std::vector<Span> spans;
  if (!deposit.body.computes()) return spans;
  const std::string code = fold(deposit.declared ? deposit.declared->arguments
                                                 : deposit.body.code.substr(0, kMostCodeBytes));
  for (size_t at = code.find_first_of("'\"%"), end = 0; at != code.npos; at = end) {
    end = code.find_first_of("'\"%", at + 1);
    const std::string_view string = std::string_view(code).substr(at + 1, end - at - 1);
    const bool is_a_key = end != code.npos && deposit.declared && code.substr(end + 1, 1) == ":";
    if (end == code.npos || is_a_key || !has_words(string)) continue;
    for (const Span span : text.find(string)) {
      if (spans.empty() ||
          !std::ranges::any_of(spans, [&](Span other) { return other.overlaps(span); }))
        spans.push_back(span);
    }
  }
  return spans;
}

}  // namespace

std::string_view without_closing_mark(std::string_view question) {
  question = trim(question);
  for (const std::string_view mark : {"?", ".", "？", "。"}) {
    if (question.ends_with(mark)) return trim(question.substr(0, question.size() - mark.size()));
  }
  return question;
}

bool index_wording(Library& library, const Deposit& deposit, int64_t position,
                   std::string_view question, std::string_view pattern, bool dry_run) {
  // Which values are parameters is settled later, so all that may be one are left out.
  pattern = without_closing_mark(pattern);
  const Folded folded(pattern);
  Span values{pattern.size(), 0};
  std::vector<Edit> strings;
  for (const Span span : quoted_in(folded, deposit)) {
    values = {std::min(values.begin, span.begin), std::max(values.end, span.end)};
    strings.push_back({span, " "});
  }
  for (const Mention& one : deposit.body.computes()
                                ? find_mentions(folded, Day(std::chrono::year(2000) / 1 / 1))
                                : std::vector<Mention>()) {
    values = {std::min(values.begin, one.span.begin), std::max(values.end, one.end)};
  }
  const int64_t canonical = wording_hash(canonical_question(question));
  const int64_t ends = hash_of_ends(fold(pattern.substr(0, values.begin)), folded.from(values.end));
  const std::string words = mask_numerals(edited(pattern, std::move(strings)), " ");

  sqlite::Database& database = library.database();
  TextIndex index(database, kWordingIndexes.words);
  int64_t number = 0;
  if (auto old = database.query(
          "SELECT number, canonical, shape, words FROM wordings WHERE entry = ? AND position = ?",
          deposit.row, position);
      old.step()) {
    if (old.integer(1) == canonical && old.integer(2) == ends && old.text(3) == words) return false;
    number = old.integer(0);
    if (!dry_run) index.erase(number, "", old.text(3));
  }
  if (dry_run) return true;
  // A row is changed in place, so that it keeps its vector.
  database.run(
      "INSERT INTO wordings VALUES (NULL, ?1, ?2, ?3, ?4, ?5, "
      "EXISTS (SELECT 1 FROM wordings WHERE canonical = ?3 AND +entry != ?1)) "
      "ON CONFLICT (entry, position) DO UPDATE "
      "SET canonical = excluded.canonical, shape = excluded.shape, words = excluded.words",
      deposit.row, position, canonical, ends, words);
  index.insert(number != 0 ? number : database.last_insert_id(), "", words);
  return true;
}

void unindex_wordings(Library& library, int64_t entry, int64_t first, int64_t last) {
  sqlite::Database& database = library.database();
  for (auto rows = database.query(
           "SELECT number, words FROM wordings WHERE entry = ? AND position BETWEEN ? AND ?", entry,
           first, last);
       rows.step();) {
    TextIndex(database, kWordingIndexes.words).erase(rows.integer(0), "", rows.text(1));
  }
  database.run("DELETE FROM wordings WHERE entry = ? AND position BETWEEN ? AND ?", entry, first,
               last);
}

std::vector<int64_t> rows_like(Library& library, std::string_view question) {
  std::vector<int64_t> found;
  for (auto rows = library.database().query(
           "SELECT number FROM wordings WHERE canonical = ? ORDER BY number DESC",
           wording_hash(canonical_question(question)));
       rows.step();) {
    found.push_back(rows.integer(0));
  }
  return found;
}

std::vector<int64_t> rows_with_namesakes(Library& library, size_t limit) {
  std::vector<int64_t> found;
  for (auto rows =
           library.database().query("SELECT number FROM wordings WHERE canonical IN "
                                    "(SELECT canonical FROM wordings WHERE has_namesake) LIMIT ?",
                                    limit);
       rows.step();) {
    found.push_back(rows.integer(0));
  }
  return found;
}

std::vector<int64_t> rows_with_same_ends(Library& library, std::string_view question,
                                         size_t limit) {
  const std::string text = fold(without_closing_mark(question));
  const size_t most = std::min(text.size(), kEndBytes);
  std::vector<int64_t> found;
  for (size_t both = 2 * most + 1; both-- > 0 && found.size() < limit;) {
    for (size_t opening = both - std::min(both, most); opening <= std::min(both, most); ++opening) {
      for (auto rows = library.database().query(
               "SELECT number FROM wordings WHERE shape = ? ORDER BY number DESC",
               hash_of_ends(text.substr(0, opening), text.substr(text.size() - (both - opening))));
           found.size() < limit && rows.step();) {
        found.push_back(rows.integer(0));
      }
    }
  }
  return found;
}

}  // namespace kvgraft::knowledge::deposits
