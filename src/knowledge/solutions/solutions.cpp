#include "knowledge/solutions/solutions.h"

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/hash.h"
#include "base/json.h"
#include "base/text.h"
#include "knowledge/solutions/wording.h"
#include "knowledge/text_index.h"

namespace kvgraft::knowledge {
namespace {

constexpr std::string_view kIndex = "solution_index";
constexpr size_t kTitleBytes = 100;

std::string hash_of(std::string_view text) { return to_hex(sha256(bytes_of(text))); }

/// A hash collision costs nothing, since the wording is compared again.
int64_t shape_hash(std::string_view shape) {
  return std::stoll(hash_of(shape).substr(0, 15), nullptr, 16);
}

/// Numbers say nothing about which method fits.
std::string indexed_text(std::string_view question) { return mask_numerals(question, " "); }

Json hashes_of(const Solution& solution) {
  const Task& task = solution.task;
  Sha256 verifier;
  verifier.field(task.answer).field(task.test).field(task.entry_point);
  return {{"question", hash_of(task.question)},
          {"program", hash_of(task.program)},
          {"answer", hash_of(solution.answer)},
          {"verifier", to_hex(verifier.finish())}};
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

template <class... Args>
std::vector<Solution> select(Library& library, std::string_view condition, const Args&... args) {
  const std::string sql = fmt::format(
      "SELECT id, key, content FROM solutions JOIN entries ON entries.row = entry {}", condition);
  std::vector<Solution> found;
  for (auto rows = library.database().query(sql, args...); rows.step();) {
    found.push_back(solution_from_json(try_parse_json(rows.text(2)).value_or(Json())));
    found.back().id = rows.text(0);
    found.back().key = rows.text(1);
  }
  return found;
}

/// Replaces an entry's rows. Returns whether it had any.
bool write(Library& library, const StoredEntry& entry, const Solution& solution) {
  sqlite::Database& database = library.database();
  const bool existed = database.integer("SELECT 1 FROM solutions WHERE entry = ?", entry.row) != 0;
  if (existed) solutions::erase(library, entry);
  const std::string& question = solution.task.question;
  database.run("INSERT INTO solutions (entry, shape, words, content) VALUES (?, ?, ?, ?)",
               entry.row, shape_hash(shape_of(question)), indexed_text(question),
               dump_json(json_of(solution)));
  TextIndex(database, kIndex).insert(database.last_insert_id(), "", indexed_text(question));
  return existed;
}

}  // namespace

Source Solution::source() const {
  const bool restates_question = task.program.starts_with(task.question);
  return {id, id, restates_question ? task.program : task.question + "\n\n" + task.program};
}

std::string solution_key(std::string_view question) {
  return entry_key(EntryKind::Solution, canonical_question(question));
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
      shape INTEGER NOT NULL, words TEXT NOT NULL, content TEXT NOT NULL);
    CREATE INDEX solution_shapes ON solutions (shape);
    CREATE TABLE failures (attempt TEXT PRIMARY KEY) WITHOUT ROWID;
  )" + TextIndex::schema(kIndex);
}

void put(Library& library, Solution& solution) {
  const Task& task = solution.task;
  const StoredEntry entry = library.put(EntryKind::Solution, solution_key(task.question), task.id,
                                        excerpt(task.question, kTitleBytes));
  write(library, entry, solution);
  solution.id = entry.id;
  solution.key = entry.key;
}

std::optional<Solution> find(Library& library, std::string_view question) {
  std::vector<Solution> found = select(library, "WHERE key = ?", solution_key(question));
  if (found.empty()) return std::nullopt;
  return std::move(found.front());
}

std::vector<Solution> with_same_wording(Library& library, std::string_view question, size_t limit) {
  const std::string shape = shape_of(question);
  std::vector<Solution> found =
      select(library, "WHERE shape = ? ORDER BY number DESC LIMIT ?", shape_hash(shape), limit);
  std::erase_if(found, [&](const Solution& s) { return shape_of(s.task.question) != shape; });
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
  const std::vector<Solution> found = select(library, "WHERE entry = ?", entry.row);
  if (found.empty()) fail(ErrorKind::NotFound, "'{}' has just been removed", entry.id);
  return json_of(found.front());
}

std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content) {
  const Solution solution = solution_from_json(content);
  if (solution_key(solution.task.question) != entry.key) {
    fail(ErrorKind::Corrupt, "the key of '{}' is not that of its question", excerpt(entry.id));
  }
  return write(library, entry, solution) ? std::vector{entry.key} : std::vector<std::string>{};
}

void erase(Library& library, const StoredEntry& entry) {
  sqlite::Database& database = library.database();
  for (auto rows = database.query("SELECT number, words FROM solutions WHERE entry = ?", entry.row);
       rows.step();) {
    TextIndex(database, kIndex).erase(rows.integer(0), "", rows.text(1));
  }
  database.run("DELETE FROM solutions WHERE entry = ?", entry.row);
}

void reindex(Library& library) {
  TextIndex index(library.database(), kIndex);
  index.clear();
  for (auto rows = library.database().query("SELECT number, words FROM solutions"); rows.step();) {
    index.insert(rows.integer(0), "", rows.text(1));
  }
}

std::vector<std::string> problems(Library& library) {
  std::vector<std::string> found;
  for (auto rows = library.database().query("SELECT entry FROM solutions"); rows.step();) {
    try {
      select(library, "WHERE entry = ?", rows.integer(0));
    } catch (const Error& error) {
      found.push_back(fmt::format("{}: {}", library.at(rows.integer(0)).id, error.what()));
    }
  }
  return found;
}

}  // namespace solutions
}  // namespace kvgraft::knowledge
