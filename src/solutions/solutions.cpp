#include "solutions/solutions.h"

#include <algorithm>
#include <nlohmann/json.hpp>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "library/text_index.h"
#include "library/vector_index.h"
#include "library/words.h"
#include "solutions/combine.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kIndex = "solution_index";
constexpr size_t kTitleBytes = 100;

/// A hash collision costs nothing, since the wording is compared again.
int64_t wording_hash(std::string_view wording) {
  return std::stoll(to_hex(sha256(bytes_of(wording))).substr(0, 15), nullptr, 16);
}

/// Numbers say nothing about which method fits.
std::string indexed_text(std::string_view question) { return mask_numerals(question, " "); }

/// A row of `wordings`. It is derived from the content, by rules that a release may change.
struct WordingRow {
  int64_t canonical = 0;
  /// The hash of its shape. A wording with text parameters has no one shape, so it is filed under
  /// its longest word.
  int64_t shape = 0;
  std::string words;  ///< What the text index was given, which it needs again to forget the row.

  bool operator==(const WordingRow&) const = default;
};

std::vector<WordingRow> rows_of(const Solution& solution) {
  std::vector<WordingRow> rows;
  for (size_t i = 0; i <= solution.wordings.size(); ++i) {
    const std::string& pattern = solution.pattern(i);
    const auto values = locate(solution.parameters, pattern).value_or(std::vector<Value>());
    const std::string words = indexed_text(mask_values(pattern, values, " "));
    const std::string shape =
        values.empty() || !has_words(words)
            ? shape_of(pattern)
            : fold_case(std::ranges::max(split_words(words), {},
                                         [](std::string_view word) { return word.size(); }));
    rows.push_back(
        {wording_hash(canonical_question(solution.question(i))), wording_hash(shape), words});
  }
  return rows;
}

std::vector<WordingRow> stored_rows(Library& library, int64_t entry) {
  std::vector<WordingRow> stored;
  for (auto rows = library.database().query(
           "SELECT canonical, shape, words FROM wordings WHERE entry = ? ORDER BY position", entry);
       rows.step();) {
    stored.push_back({rows.integer(0), rows.integer(1), rows.text(2)});
  }
  return stored;
}

void insert_rows(Library& library, int64_t entry, const std::vector<WordingRow>& rows) {
  sqlite::Database& database = library.database();
  for (size_t i = 0; i < rows.size(); ++i) {
    database.run("INSERT INTO wordings VALUES (NULL, ?, ?, ?, ?, ?)", entry, i, rows[i].canonical,
                 rows[i].shape, rows[i].words);
    TextIndex(database, kIndex).insert(database.last_insert_id(), "", rows[i].words);
  }
}

void erase_rows(Library& library, int64_t entry) {
  sqlite::Database& database = library.database();
  for (auto rows = database.query("SELECT number, words FROM wordings WHERE entry = ?", entry);
       rows.step();) {
    TextIndex(database, kIndex).erase(rows.integer(0), "", rows.text(1));
  }
  database.run("DELETE FROM wordings WHERE entry = ?", entry);
}

constexpr std::string_view kSelect =
    "SELECT id, key, content, path, entry FROM solutions JOIN entries ON entries.row = entry";

/// Reads a row that starts like those of `kSelect`.
Solution solution_in(sqlite::Statement& row) try {
  Solution solution = solution_from_json(try_parse_json(row.text(2)).value_or(Json()));
  solution.id = row.text(0);
  solution.key = row.text(1);
  solution.path = row.text(3);
  return solution;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}; learn or import it again", row.text(0), error.what());
}

/// A damaged solution is passed over with a warning.
template <class... Args>
std::vector<Candidate> select(Library& library, std::string_view condition, const Args&... args) {
  std::vector<Candidate> found;
  const std::string sql = fmt::format(
      "SELECT id, key, content, path, position, wordings.number FROM wordings "
      "JOIN solutions USING (entry) JOIN entries ON entries.row = entry {}",
      condition);
  for (auto rows = library.database().query(sql, args...); rows.step();) {
    try {
      Candidate candidate{solution_in(rows), static_cast<size_t>(rows.integer(4)), rows.integer(5)};
      if (candidate.wording <= candidate.solution.wordings.size())
        found.push_back(std::move(candidate));
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
  }
  return found;
}

/// Each sound solution whose rows are not those that this release derives, with the right ones.
std::vector<std::pair<int64_t, std::vector<WordingRow>>> stale_rows(Library& library) {
  std::vector<std::pair<int64_t, std::vector<WordingRow>>> stale;
  for (auto row = library.database().query(kSelect); row.step();) {
    try {
      std::vector<WordingRow> rows = rows_of(solution_in(row));
      if (rows != stored_rows(library, row.integer(4)))
        stale.emplace_back(row.integer(4), std::move(rows));
    } catch (const Error& error) {
      if (error.kind() != ErrorKind::Corrupt) throw;
    }
  }
  return stale;
}

/// Whether all words of `part` occur in `whole`, in that order.
bool is_subsequence(std::string_view part, std::span<const std::string_view> whole) {
  auto next = whole.begin();
  return std::ranges::all_of(split_words(part), [&](std::string_view word) {
    next = std::find(next, whole.end(), word);
    if (next == whole.end()) return false;
    ++next;
    return true;
  });
}

/// Replaces an entry's rows, and returns the owners of state that is now stale.
std::vector<std::string> write(Library& library, const StoredEntry& entry,
                               const Solution& solution) {
  sqlite::Database& database = library.database();
  std::vector<std::string> stale = solutions::owners(library, entry);
  const std::string digest = solution.digest();
  // An attached file stays only with the very code that it was attached for.
  database.run(
      "INSERT INTO solutions (entry, digest, content, file, path) VALUES (?, ?, ?, nullif(?, ''), "
      "?) "
      "ON CONFLICT (entry) DO UPDATE SET digest = excluded.digest, content = excluded.content, "
      "file = excluded.file, path = iif(excluded.path = '' AND digest = excluded.digest, path, "
      "excluded.path)",
      entry.row, digest, dump_json(local_json_of(solution)), solution.file, solution.path.string());
  if (const std::vector<WordingRow> rows = rows_of(solution);
      rows != stored_rows(library, entry.row)) {
    erase_rows(library, entry.row);
    insert_rows(library, entry.row, rows);
  }
  std::erase(stale, owner_of(entry.key, digest));
  return stale;
}

}  // namespace

namespace solutions {

std::string schema() {
  return R"(
    CREATE TABLE solutions (
      number INTEGER PRIMARY KEY, entry INTEGER NOT NULL UNIQUE REFERENCES entries,
      digest TEXT NOT NULL, canonical INTEGER NOT NULL, shape INTEGER NOT NULL,
      words TEXT NOT NULL, content TEXT NOT NULL);
    CREATE INDEX solution_wordings ON solutions (canonical);
    CREATE INDEX solution_shapes ON solutions (shape);
    CREATE TABLE failures (attempt TEXT PRIMARY KEY) WITHOUT ROWID;
  )" + TextIndex::schema(kIndex);
}

std::string wordings_schema() {
  return R"(
    CREATE TABLE wordings (
      number INTEGER PRIMARY KEY, entry INTEGER NOT NULL REFERENCES entries,
      position INTEGER NOT NULL, canonical INTEGER NOT NULL, shape INTEGER NOT NULL,
      words TEXT NOT NULL, UNIQUE (entry, position));
    INSERT INTO wordings SELECT number, entry, 0, canonical, shape, words FROM solutions;
    CREATE INDEX wording_forms ON wordings (canonical);
    CREATE INDEX wording_shapes ON wordings (shape);
    DROP INDEX solution_wordings;
    DROP INDEX solution_shapes;
    ALTER TABLE solutions DROP COLUMN canonical;
    ALTER TABLE solutions DROP COLUMN shape;
    ALTER TABLE solutions DROP COLUMN words;
    ALTER TABLE solutions ADD COLUMN file TEXT;
    ALTER TABLE solutions ADD COLUMN path TEXT NOT NULL DEFAULT '';
    CREATE INDEX solution_files ON solutions (file) WHERE file IS NOT NULL;
    DROP TABLE solution_index;
  )" + TextIndex::schema(kIndex) +
         VectorIndex::schema(kVectors, "wordings");
}

std::vector<std::string> put(Library& library, Solution& solution) {
  const Task& task = solution.task;
  const StoredEntry entry = library.put(EntryKind::Solution, solution_key(task.question), task.id,
                                        excerpt(task.question, kTitleBytes));
  solution.id = entry.id;
  solution.key = entry.key;
  date_feedback(solution, at(library, entry).value_or(Solution()), entry.updated_ms);
  return write(library, entry, solution);
}

Lookup find(Library& library, std::string_view question) {
  const std::string canonical = canonical_question(question);
  std::vector<Candidate> found =
      select(library, "WHERE canonical = ? ORDER BY wordings.number DESC", wording_hash(canonical));
  std::erase_if(found, [&](const Candidate& candidate) {
    const std::string& known = candidate.solution.question(candidate.wording);
    const bool text_is_data =
        !candidate.solution.is_query() && quotes_from(candidate.solution.task.program, known);
    return canonical_question(known) != canonical ||
           !differs_in_style_alone(question, known, text_is_data);
  });
  if (found.empty()) return {};
  const auto is_rejected = [&](const Candidate& one) { return one.solution.rejects(question); };
  if (!std::ranges::all_of(found, is_rejected)) std::erase_if(found, is_rejected);
  // The very same bytes win, and of those a deposit's own question.
  std::ranges::stable_partition(found, [](const Candidate& one) { return one.wording == 0; });
  auto chosen = std::ranges::find(found, solution_key(question), [](const Candidate& candidate) {
    return solution_key(candidate.solution.question(candidate.wording));
  });
  if (chosen == found.end()) {
    chosen = found.begin();
    const auto differs = [&](const Candidate& other) {
      return other.solution.answer != chosen->solution.answer;
    };
    if (std::ranges::any_of(found, differs)) return {.ambiguous = true};
  }
  return {.solution = std::move(chosen->solution), .wording = chosen->wording};
}

std::optional<Solution> at(Library& library, const StoredEntry& entry) try {
  auto row = library.database().query(fmt::format("{} WHERE entry = ?", kSelect), entry.row);
  return row.step() ? std::optional(solution_in(row)) : std::nullopt;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return std::nullopt;
}

std::optional<Candidate> wording_at(Library& library, int64_t row) {
  std::vector<Candidate> found = select(library, "WHERE wordings.number = ?", row);
  return found.empty() ? std::nullopt : std::optional(std::move(found.front()));
}

bool is_empty(Library& library) {
  return library.database().integer("SELECT 1 FROM wordings LIMIT 1") == 0;
}

std::vector<Candidate> with_same_words(Library& library, std::string_view question, size_t limit) {
  constexpr size_t kMaxWords = 256;
  std::vector<Candidate> found =
      select(library, "WHERE shape = ? ORDER BY wordings.number DESC LIMIT ?",
             wording_hash(shape_of(question)), limit);
  const std::string folded = fold_case(indexed_text(question));
  const std::vector<std::string_view> words = split_words(folded);
  std::set<std::pair<size_t, int64_t>, std::greater<>> fullest;
  const auto last = words.begin() + static_cast<ptrdiff_t>(std::min(words.size(), kMaxWords));
  for (const std::string_view word : std::set(words.begin(), last)) {
    for (auto rows = library.database().query("SELECT number, words FROM wordings WHERE shape = ?",
                                              wording_hash(word));
         rows.step();) {
      const std::string theirs = fold_case(rows.text(1));
      if (is_subsequence(theirs, words)) fullest.emplace(theirs.size(), rows.integer(0));
    }
  }
  for (auto next = fullest.begin(); next != fullest.end() && found.size() < limit; ++next) {
    if (auto candidate = wording_at(library, next->second)) found.push_back(std::move(*candidate));
  }
  return found;
}

std::vector<Candidate> sharing_words(Library& library, std::string_view question, size_t limit) {
  sqlite::Database& database = library.database();
  const int64_t rows = database.integer("SELECT max(number) FROM wordings");
  if (rows == 0) return {};
  std::vector<Candidate> found;
  for (const Hit& hit : TextIndex(database, kIndex).search(indexed_text(question), rows, limit)) {
    if (std::optional<Candidate> candidate = wording_at(library, hit.row)) {
      candidate->coverage = hit.coverage;
      found.push_back(std::move(*candidate));
    }
  }
  return found;
}

size_t attach(Library& library, const std::filesystem::path& path) {
  sqlite::Database& database = library.database();
  const std::string name = repair_utf8(path.filename().string());
  std::vector<std::string> gone;
  for (auto rows = database.query("SELECT DISTINCT path FROM solutions WHERE file = ?", name);
       rows.step();) {
    if (std::error_code error; !std::filesystem::is_regular_file(rows.text(0), error))
      gone.push_back(rows.text(0));
  }
  size_t attached = 0;
  for (const std::string& old : gone) {
    attached += database.run("UPDATE solutions SET path = ? WHERE file = ? AND path = ?",
                             path.string(), name, old);
  }
  return attached;
}

void note_failure(Library& library, std::string_view attempt) {
  library.database().run("INSERT OR IGNORE INTO failures VALUES (?)", attempt);
}

bool has_failed(Library& library, std::string_view attempt) {
  return library.database().integer("SELECT 1 FROM failures WHERE attempt = ?", attempt) != 0;
}

Json content(Library& library, const StoredEntry& entry) {
  auto row = library.database().query(fmt::format("{} WHERE entry = ?", kSelect), entry.row);
  if (!row.step()) fail(ErrorKind::NotFound, "'{}' has just been removed", entry.id);
  return json_of(solution_in(row));
}

std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content) {
  Solution solution = solution_from_json(content);
  if (solution_key(solution.task.question) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question", excerpt(entry.id));
  }
  const Solution ours = at(library, entry).value_or(Solution());
  for (const auto& [hash, question] : ours.rejected) {
    if (!question.empty() && solution.rejected.contains(hash)) solution.rejected[hash] = question;
  }
  return write(library, entry, solution);
}

std::vector<std::string> owners(Library& library, const StoredEntry& entry) {
  auto row = library.database().query("SELECT digest FROM solutions WHERE entry = ?", entry.row);
  if (!row.step()) return {};
  return {owner_of(entry.key, row.text(0))};
}

std::vector<std::string> texts(Library& library, const StoredEntry& entry) {
  const Solution solution = at(library, entry).value_or(Solution());
  std::vector<std::string> all = {solution.task.question, solution.code(), solution.answer};
  for (const Wording& wording : solution.wordings) all.push_back(wording.answer);
  return all;
}

void forget_prompts(Library& library) {
  std::vector<int64_t> rows;
  for (auto row = library.database().query(
           R"(SELECT entry FROM solutions
              WHERE instr(content, '"rejected":') OR instr(content, '"feedback_ms":'))");
       row.step();) {
    rows.push_back(row.integer(0));
  }
  if (rows.empty()) return;
  sqlite::Transaction transaction(library.database());
  for (const int64_t row : rows) {
    if (const std::optional<Solution> solution = at(library, library.at(row))) {
      library.database().run("UPDATE solutions SET content = ? WHERE entry = ?",
                             dump_json(json_of(*solution)), row);
    }
  }
  transaction.commit();
}

void erase(Library& library, const StoredEntry& entry) {
  erase_rows(library, entry.row);
  library.database().run("DELETE FROM solutions WHERE entry = ?", entry.row);
}

bool has_stale_index(Library& library) { return !stale_rows(library).empty(); }

void reindex(Library& library) {
  TextIndex index(library.database(), kIndex);
  index.clear();
  for (auto rows = library.database().query("SELECT number, words FROM wordings"); rows.step();) {
    index.insert(rows.integer(0), "", rows.text(1));
  }
  for (const auto& [entry, rows] : stale_rows(library)) {
    erase_rows(library, entry);
    insert_rows(library, entry, rows);
  }
}

std::vector<std::string> problems(Library& library) {
  std::vector<std::string> found;
  for (auto rows = library.database().query(kSelect); rows.step();) {
    try {
      solution_in(rows);
    } catch (const Error& error) {
      found.emplace_back(error.what());
    }
  }
  return found;
}

}  // namespace solutions
}  // namespace kvgraft::knowledge
