#include "review/waiting.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "base/error.h"
#include "base/first.h"
#include "base/hash.h"
#include "base/stopwatch.h"
#include "base/text.h"
#include "deposits/search.h"
#include "review/conflicts.h"

namespace kvgraft::knowledge {
namespace {

using Why = ReviewItem::Why;

/// The same for questions that differ only in letter case, spacing and closing marks.
std::string key_of_question(std::string_view question) {
  const std::string text = collapse_spaces(fold_case(question));
  return to_hex(sha256(bytes_of(text.substr(0, text.find_last_not_of("?!. ") + 1))))
      .substr(0, kKeyDigits);
}

template <class... Args>
std::vector<Waiting> waiting_where(Library& library, std::string_view condition,
                                   const Args&... args) {
  std::vector<Waiting> found;
  if (!library.ledger_file().exists()) return found;
  for (auto rows = library.ledger_file().database().query(
           fmt::format("SELECT id, why, text, topic, tried FROM waiting WHERE {}", condition),
           args...);
       rows.step();) {
    if (std::optional<Told> told = parse_told(rows.text(2))) {
      found.push_back({rows.text(0), static_cast<Why>(rows.integer(1)), Told(std::move(*told)),
                       rows.integer(3), rows.integer(4)});
    }
  }
  return found;
}

/// The sorted terms of a question's start, with a space after each.
std::string terms_of_question(std::string_view question) {
  constexpr size_t kMostBytes = 400;
  std::string terms;
  for (const std::string& term : deposits::terms_in(truncate_utf8(question, kMostBytes)))
    terms += term + ' ';
  return terms;
}

/// As `deposits::overlap`, in one pass over both.
double overlap_of_terms(std::string_view one, std::string_view other) {
  const auto all =
      static_cast<double>(std::ranges::count(one, ' ') + std::ranges::count(other, ' '));
  size_t shared = 0;
  while (!one.empty() && !other.empty()) {
    const std::string_view ours = one.substr(0, one.find(' '));
    const std::string_view theirs = other.substr(0, other.find(' '));
    shared += ours == theirs;
    if (ours <= theirs) one.remove_prefix(ours.size() + 1);
    if (theirs <= ours) other.remove_prefix(theirs.size() + 1);
  }
  return all == 0 ? 0 : 2 * static_cast<double>(shared) / all;
}

/// The topic of the recent miss that is most like the question, or 0. Words nominate a few, and the
/// embedder compares those.
int64_t topic_like(Session& session, const std::string& question, std::string_view terms) {
  constexpr size_t kMostRecent = 2000;
  constexpr size_t kMostCompared = 3;
  constexpr double kLeastNominated = 0.25;
  Library& library = session.library();
  std::vector<std::pair<double, int64_t>> nominated;
  for (auto rows = library.ledger_file().database().query(
           "SELECT terms, number FROM waiting WHERE (why > 1) = 0 ORDER BY at_ms DESC LIMIT ?",
           kMostRecent);
       rows.step();) {
    const double shared = overlap_of_terms(terms, rows.text(0));
    if (shared >= kLeastNominated) nominated.emplace_back(shared, rows.integer(1));
  }
  std::ranges::sort(nominated, std::greater());
  for (const auto& [shared, number] : nominated | std::views::take(kMostCompared)) {
    const std::optional<Waiting> other = first_of(waiting_where(library, "number = ?", number));
    if (other && (shared == 1 || deposits::are_alike(session, question, other->told.question)))
      return other->topic;
  }
  return 0;
}

/// With a `topic` of 0, it joins that of its own question, or else begins one.
void insert(Library& library, Why why, const Told& told, int64_t topic, std::string_view terms) {
  sqlite::Database& file = library.ledger_file().database();
  const std::string key = key_of_question(told.question);
  if (topic == 0) topic = file.integer("SELECT topic FROM waiting WHERE key = ?", key);
  file.run("INSERT OR IGNORE INTO waiting VALUES (NULL, ?, ?, ?, ?, ?, ?, ?, ?, ?, ?)", told.id(),
           key, topic, static_cast<int>(why), why < Why::Proposed, now_ms(),
           library.history().mark(), told.source, terms, to_string(told));
  file.run("UPDATE waiting SET topic = number WHERE topic = 0");
}

}  // namespace

void note_miss(Session& session, const Told& told) {
  Library& library = session.library();
  const Why why = told.answer.empty() ? Why::Unanswered : Why::Guessed;
  library.ledger_file().write([&](sqlite::Database& file) {
    // The reviewer sees the latest guess, or else the question as it was first asked.
    const auto count_again = [&] {
      return file.run(
                 "UPDATE waiting SET asked = asked + 1, at_ms = ?1, tried = ?2, why = max(why, "
                 "?3), "
                 "id = iif(?3 = 0, id, ?4), source = iif(?3 = 0, source, ?5), "
                 "text = iif(?3 = 0, text, ?6) WHERE key = ?7 AND why < 2",
                 now_ms(), library.history().mark(), static_cast<int>(why), told.id(), told.source,
                 to_string(told), key_of_question(told.question)) > 0;
    };
    if (count_again()) return;
    const std::string terms = terms_of_question(told.question);
    const int64_t topic = topic_like(session, told.question, terms);
    sqlite::Transaction transaction(file);
    if (!count_again()) insert(library, why, told, topic, terms);
    file.run(
        "DELETE FROM waiting WHERE number IN (SELECT number FROM waiting WHERE (why > 1) = 0 "
        "ORDER BY at_ms DESC LIMIT -1 OFFSET ?)",
        kMostMisses);
    transaction.commit();
  });
}

std::string propose(Library& library, Why why, const Told& told) {
  sqlite::Database& file = library.ledger_file().database();
  file.execute("PRAGMA synchronous = FULL");
  sqlite::Transaction transaction(file);
  if (file.integer("SELECT count(*) FROM waiting WHERE (why > 1) = 1") >= kMostProposals)
    fail(ErrorKind::InvalidInput, "{} proposals wait for review already", kMostProposals);
  insert(library, why, told, 0, "");
  transaction.commit();
  return told.id();
}

void note_conflict(Library& library, const Deposit& lost, const Deposit& kept) {
  Told told = Told::of(lost);
  if (told.path.empty() && lost.file == kept.file) told.path = kept.path;
  told.source = kept.id;
  told.note = fmt::format("It conflicts with {}.", describe_answer(kept));
  library.ledger_file().write([&](sqlite::Database&) { propose(library, Why::Conflict, told); });
}

std::vector<Topic> waiting_topics(Library& library, size_t limit) {
  constexpr size_t kMostListed = 9;
  std::vector<Topic> topics;
  if (!library.ledger_file().exists()) return topics;
  for (auto rows = library.ledger_file().database().query(
           "SELECT topic, max(sum(asked), 1) FROM waiting GROUP BY topic "
           "ORDER BY 2 DESC, max(at_ms) DESC LIMIT ?",
           limit);
       rows.step();) {
    topics.push_back(
        {static_cast<uint64_t>(rows.integer(1)),
         waiting_where(library, "topic = ? AND asked = 0 ORDER BY number", rows.integer(0)),
         waiting_where(library, "topic = ? AND asked > 0 ORDER BY asked DESC, at_ms LIMIT ?",
                       rows.integer(0), kMostListed)});
  }
  return topics;
}

std::optional<Waiting> waiting_called(Library& library, std::string_view id) {
  return first_of(waiting_where(library, "id = ?", id));
}

std::optional<Waiting> miss_of(Library& library, std::string_view question) {
  return first_of(waiting_where(library, "key = ? AND why < 2", key_of_question(question)));
}

void stop_waiting(Library& library, std::string_view question, std::string_view answer) {
  if (!library.ledger_file().exists()) return;
  library.ledger_file().write([&](sqlite::Database& file) {
    file.run("DELETE FROM waiting WHERE key = ? AND (why < 2 OR text ->> 'answer' = ?)",
             key_of_question(question), answer);
  });
}

size_t drop_proposals(Library& library, std::string_view question) {
  if (!library.ledger_file().exists()) return 0;
  return library.ledger_file().database().run("DELETE FROM waiting WHERE key = ? AND why > 1",
                                              key_of_question(question));
}

void dismiss(Library& library, const Waiting& waiting) {
  library.ledger_file().database().run(
      "DELETE FROM waiting WHERE id = ? OR (? AND topic = ? AND why < 2)", waiting.id,
      waiting.is_a_miss(), waiting.topic);
}

void note_tried(Library& library, const Waiting& waiting, int64_t mark) {
  library.ledger_file().write([&](sqlite::Database& file) {
    file.run("UPDATE waiting SET tried = ? WHERE id = ?", mark, waiting.id);
  });
}

}  // namespace kvgraft::knowledge
