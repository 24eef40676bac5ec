#include "solutions/solutions.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/log.h"
#include "base/text.h"
#include "library/text_index.h"
#include "solutions/wording.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kIndex = "solution_index";
constexpr size_t kTitleBytes = 100;

std::string hash_of(std::string_view text) { return to_hex(sha256(bytes_of(text))); }

/// A hash collision costs nothing, since the wording is compared again.
int64_t wording_hash(std::string_view wording) {
  return std::stoll(hash_of(wording).substr(0, 15), nullptr, 16);
}

/// Numbers say nothing about which method fits.
std::string indexed_text(std::string_view question) { return mask_numerals(question, " "); }

/// The columns that are derived from a question, by rules that a release may change.
struct Derived {
  int64_t canonical = 0;
  int64_t shape = 0;
  std::string words;

  static Derived from(std::string_view question) {
    return {wording_hash(canonical_question(question)), wording_hash(shape_of(question)),
            indexed_text(question)};
  }
  bool operator==(const Derived&) const = default;
};

/// What the rows that differ should hold, by their numbers.
std::map<int64_t, Derived> stale_rows(Library& library) {
  std::map<int64_t, Derived> stale;
  for (auto rows = library.database().query(
           "SELECT number, canonical, shape, words, content ->> 'question' FROM solutions "
           "WHERE json_valid(content)");
       rows.step();) {
    const Derived derived = Derived::from(rows.text(4));
    if (derived != Derived{rows.integer(1), rows.integer(2), rows.text(3)}) {
      stale[rows.integer(0)] = derived;
    }
  }
  return stale;
}

Json hashes_of(const Solution& solution) {
  const Task& task = solution.task;
  Sha256 verifier;
  verifier.field(task.answer).field(task.test).field(task.entry_point);
  return {{"question", hash_of(task.question)},
          {"program", hash_of(task.program)},
          {"answer", hash_of(solution.answer)},
          {"verifier", to_hex(verifier.finish())}};
}

std::string digest_of(const Solution& solution) {
  return hash_of(dump_json(hashes_of(solution))).substr(0, 32);
}

Json json_of(const Solution& solution) {
  const Task& task = solution.task;
  return {{"question", task.question},
          {"program", task.program},
          {"answer", solution.answer},
          {"verifier",
           {{"answer", task.answer},
            {"test", task.test},
            {"entry_point", task.entry_point},
            {"command", solution.checked_by_command}}},
          {"evidence",
           {{"rung", solution.rung},
            {"model", solution.model},
            {"tokens_spent", solution.tokens_spent},
            {"sha256", hashes_of(solution)}}}};
}

constexpr std::string_view kSelect =
    "SELECT id, key, content FROM solutions JOIN entries ON entries.row = entry";

/// Reads a row of `kSelect`.
Solution solution_in(sqlite::Statement& row) try {
  Solution solution = solution_from_json(try_parse_json(row.text(2)).value_or(Json()));
  solution.id = row.text(0);
  solution.key = row.text(1);
  return solution;
} catch (const Error& error) {
  fail(error.kind(), "{}: {}; learn or import it again", row.text(0), error.what());
}

/// A damaged solution is passed over with a warning.
template <class... Args>
std::vector<Solution> select(Library& library, std::string_view condition, const Args&... args) {
  std::vector<Solution> found;
  const std::string sql = fmt::format("{} {}", kSelect, condition);
  for (auto rows = library.database().query(sql, args...); rows.step();) {
    try {
      found.push_back(solution_in(rows));
    } catch (const Error& error) {
      log::warn("{}", error.what());
    }
  }
  return found;
}

/// Keeps the solutions whose question has this one's `form`, and differs from it in style alone.
void keep_alike(std::vector<Solution>& solutions, std::string_view question,
                std::string (*form)(std::string_view)) {
  std::erase_if(solutions, [&, wanted = form(question)](const Solution& solution) {
    const Task& task = solution.task;
    return form(task.question) != wanted ||
           !differs_in_style_alone(question, task.question,
                                   quotes_from(task.program, task.question));
  });
}

/// Replaces an entry's rows, and returns the owners of state that is now stale.
std::vector<std::string> write(Library& library, const StoredEntry& entry,
                               const Solution& solution) {
  sqlite::Database& database = library.database();
  std::vector<std::string> stale = solutions::owners(library, entry);
  if (!stale.empty()) solutions::erase(library, entry);
  const std::string digest = digest_of(solution);
  const Derived derived = Derived::from(solution.task.question);
  database.run("INSERT INTO solutions VALUES (NULL, ?, ?, ?, ?, ?, ?)", entry.row, digest,
               derived.canonical, derived.shape, derived.words, dump_json(json_of(solution)));
  TextIndex(database, kIndex).insert(database.last_insert_id(), "", derived.words);
  std::erase(stale, owner_of(entry.key, digest));
  return stale;
}

}  // namespace

Checks Solution::checks() const {
  Checks checks;
  if (!task.test.empty()) checks.push_back({Check::Test, true});
  if (!task.answer.empty()) checks.push_back({Check::Answer, true});
  if (checked_by_command) checks.push_back({Check::Command, true});
  return checks;
}

Source Solution::source() const {
  const bool restates_question = task.program.starts_with(task.question);
  return {id, id, restates_question ? task.program : task.question + "\n\n" + task.program};
}

std::string Solution::owner() const { return owner_of(key, digest_of(*this)); }

std::string solution_key(std::string_view question) {
  std::string text(trim(question));
  unify_line_ends(text);
  return entry_key(EntryKind::Solution, text);
}

Solution solution_from_json(const Json& content) {
  try {
    const Json& verifier = content.at("verifier");
    const Json& evidence = content.at("evidence");
    Solution solution{.task = Task{.question = content.at("question"),
                                   .answer = verifier.at("answer"),
                                   .test = verifier.at("test"),
                                   .entry_point = verifier.at("entry_point"),
                                   .program = content.at("program")},
                      .answer = content.at("answer"),
                      .checked_by_command = verifier.at("command"),
                      .rung = evidence.at("rung"),
                      .model = evidence.at("model"),
                      .tokens_spent = evidence.at("tokens_spent")};
    const Json hashes = hashes_of(solution);
    for (const auto& [part, hash] : hashes.items()) {
      if (evidence.at("sha256").at(part) != hash) {
        fail(ErrorKind::Corrupt, "the {} of the solution to '{}' does not match its hash", part,
             excerpt(solution.task.question, 40));
      }
    }
    return solution;
  } catch (const Json::exception& error) {
    fail(ErrorKind::Corrupt, "a solution is malformed: {}", excerpt(error.what(), 160));
  }
}

namespace solutions {

std::string schema() {
  // `words` is what the index was given, which it needs again to forget a row.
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

std::vector<std::string> put(Library& library, Solution& solution) {
  const Task& task = solution.task;
  const StoredEntry entry = library.put(EntryKind::Solution, solution_key(task.question), task.id,
                                        excerpt(task.question, kTitleBytes));
  solution.id = entry.id;
  solution.key = entry.key;
  return write(library, entry, solution);
}

Lookup find(Library& library, std::string_view question) {
  std::vector<Solution> found = select(library, "WHERE key = ?", solution_key(question));
  if (found.empty()) {
    found = select(library, "WHERE canonical = ? ORDER BY number DESC",
                   wording_hash(canonical_question(question)));
    keep_alike(found, question, canonical_question);
  }
  if (found.empty()) return {};
  const auto differs = [&](const Solution& other) { return other.answer != found.front().answer; };
  if (std::ranges::any_of(found, differs)) return {.ambiguous = true};
  return {.solution = std::move(found.front())};
}

std::optional<std::string> question_of(Library& library, const StoredEntry& entry) try {
  auto row = library.database().query(fmt::format("{} WHERE entry = ?", kSelect), entry.row);
  return row.step() ? std::optional(solution_in(row).task.question) : std::nullopt;
} catch (const Error& error) {
  if (error.kind() != ErrorKind::Corrupt) throw;
  return std::nullopt;
}

std::vector<Solution> with_same_wording(Library& library, std::string_view question, size_t limit) {
  std::vector<Solution> found = select(library, "WHERE shape = ? ORDER BY number DESC LIMIT ?",
                                       wording_hash(shape_of(question)), limit);
  keep_alike(found, question, shape_of);
  return found;
}

std::optional<Similar> most_similar(Library& library, std::string_view question) {
  sqlite::Database& database = library.database();
  const int64_t rows = database.integer("SELECT max(number) FROM solutions");
  if (rows == 0) return std::nullopt;
  for (const Hit& hit : TextIndex(database, kIndex).search(indexed_text(question), rows, 1)) {
    for (Solution& solution : select(library, "WHERE number = ?", hit.row)) {
      return Similar{std::move(solution), hit.coverage};
    }
  }
  return std::nullopt;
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
  const Solution solution = solution_from_json(content);
  if (solution_key(solution.task.question) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question", excerpt(entry.id));
  }
  return write(library, entry, solution);
}

std::vector<std::string> owners(Library& library, const StoredEntry& entry) {
  auto row = library.database().query("SELECT digest FROM solutions WHERE entry = ?", entry.row);
  if (!row.step()) return {};
  return {owner_of(entry.key, row.text(0))};
}

void erase(Library& library, const StoredEntry& entry) {
  sqlite::Database& database = library.database();
  for (auto rows = database.query("SELECT number, words FROM solutions WHERE entry = ?", entry.row);
       rows.step();) {
    TextIndex(database, kIndex).erase(rows.integer(0), "", rows.text(1));
  }
  database.run("DELETE FROM solutions WHERE entry = ?", entry.row);
}

bool has_stale_index(Library& library) { return !stale_rows(library).empty(); }

void reindex(Library& library) {
  for (const auto& [number, derived] : stale_rows(library)) {
    library.database().run(
        "UPDATE solutions SET canonical = ?, shape = ?, words = ? WHERE number = ?",
        derived.canonical, derived.shape, derived.words, number);
  }
  TextIndex index(library.database(), kIndex);
  index.clear();
  for (auto rows = library.database().query("SELECT number, words FROM solutions"); rows.step();) {
    index.insert(rows.integer(0), "", rows.text(1));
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
