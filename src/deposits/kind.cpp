#include "deposits/kind.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/json.h"
#include "base/text.h"
#include "deposits/index.h"
#include "deposits/storage.h"

namespace kvgraft::knowledge::deposits {
namespace {

std::string schema() {
  return R"(
    CREATE TABLE solutions (
      number INTEGER PRIMARY KEY, entry INTEGER NOT NULL UNIQUE REFERENCES entries,
      digest TEXT NOT NULL, canonical INTEGER NOT NULL, shape INTEGER NOT NULL,
      words TEXT NOT NULL, content TEXT NOT NULL);
    CREATE INDEX solution_wordings ON solutions (canonical);
    CREATE INDEX solution_shapes ON solutions (shape);
    CREATE TABLE failures (attempt TEXT PRIMARY KEY) WITHOUT ROWID;
  )" + TextIndex::schema(kWordingIndexes.words);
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
  )" + TextIndex::schema(kWordingIndexes.words) +
         VectorIndex::schema(kWordingIndexes.vectors, "wordings");
}

// A record with feedback now travels without the rejected questions. As a later version, it
// replaces the one in a bucket that has them.
constexpr std::string_view kFeedbackByHash = R"sql(
UPDATE entries SET updated_ms = updated_ms + 1, hash = NULL
  WHERE row IN (SELECT entry FROM solutions WHERE instr(content, '"feedback_ms":'));
)sql";

// A record no longer holds the parameters that were inferred for it, so it too is a later version.
constexpr std::string_view kRulingsApart = R"sql(
CREATE TABLE rulings (
  entry INTEGER NOT NULL REFERENCES entries, position INTEGER NOT NULL, hash TEXT NOT NULL,
  verdict INTEGER NOT NULL, question TEXT NOT NULL, pattern TEXT NOT NULL, answer TEXT NOT NULL,
  at_ms INTEGER, PRIMARY KEY (entry, position), UNIQUE (entry, hash)) WITHOUT ROWID;
ALTER TABLE solutions ADD COLUMN signature TEXT NOT NULL DEFAULT '';
UPDATE entries SET updated_ms = updated_ms + 1, hash = NULL
  WHERE row IN (SELECT entry FROM solutions WHERE instr(content, '"parameters":['));
)sql";

void rebuild_text_index(Library& library) {
  TextIndex index(library.database(), kWordingIndexes.words);
  index.clear();
  for (auto rows = library.database().query("SELECT number, words FROM wordings"); rows.step();) {
    index.insert(rows.integer(0), "", rows.text(1));
  }
}

void move_rulings_apart(Library& library) {
  std::vector<int64_t> rows;
  for_each(library, [&](const Deposit& deposit) { rows.push_back(deposit.row); });
  for (const int64_t row : rows) {
    std::string stored;
    if (auto old = library.database().query("SELECT content FROM solutions WHERE entry = ?", row);
        old.step())
      stored = old.text(0);
    put_content(library, library.at(row), Json::parse(stored));
  }
}

bool update_index(Library& library, bool dry_run) {
  bool changed = false;
  for_each(library,
           [&](const Deposit& deposit) { changed |= index_deposit(library, deposit, dry_run); });
  return changed;
}

std::vector<std::string> texts(Library& library, const StoredEntry& entry) {
  const Deposit deposit = at(library, entry).value_or(Deposit());
  std::vector<std::string> all = {deposit.question, deposit.body.code, deposit.answer};
  for (const Ruling& ruling : rulings_of(library, entry.row)) all.push_back(ruling.answer);
  return all;
}

void forget_prompts(Library& library) {
  const std::string rejections =
      fmt::format("verdict = {} AND question != ''", static_cast<int>(Ruling::Verdict::Rejected));
  if (library.database().integer("SELECT 1 FROM rulings WHERE " + rejections) != 0)
    library.database().run("UPDATE rulings SET question = '' WHERE " + rejections);
}

std::string describe_change(const Json& was, const Json& now) {
  const std::string before = was.at("answer");
  const std::string after = now.at("answer");
  if (before == after) return "";
  return fmt::format("changed its answer from {:?} to {:?}", excerpt(before), excerpt(after));
}

}  // namespace

Kind kind() {
  return {
      .type = EntryKind::Solution,
      .table = "solutions",
      .schema = schema(),
      .migrations = {{.format = 3, .sql = wordings_schema(), .then = rebuild_text_index},
                     {.format = 5, .sql = std::string(kFeedbackByHash)},
                     {.format = 6, .sql = std::string(kRulingsApart), .then = move_rulings_apart}},
      .content = content,
      .put_content = put_content,
      .owners = owners,
      .texts = texts,
      .erase = erase,
      .reindex =
          [](Library& library) {
            rebuild_text_index(library);
            update_index(library, false);
          },
      .problems = [](Library& library) { return for_each(library, [](const Deposit&) {}); },
      .forget_prompts = forget_prompts,
      .has_stale_index = [](Library& library) { return update_index(library, true); },
      .describe_change = describe_change,
      .combine = combine_records};
}

}  // namespace kvgraft::knowledge::deposits
