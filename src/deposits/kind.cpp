#include "deposits/kind.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "base/error.h"
#include "deposits/edits.h"
#include "deposits/index.h"
#include "deposits/storage.h"
#include "library/records.h"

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

constexpr std::string_view kRulingsApart = R"sql(
CREATE TABLE rulings (
  entry INTEGER NOT NULL REFERENCES entries, position INTEGER NOT NULL, hash TEXT NOT NULL,
  verdict INTEGER NOT NULL, question TEXT NOT NULL, pattern TEXT NOT NULL, answer TEXT NOT NULL,
  at_ms INTEGER, PRIMARY KEY (entry, position), UNIQUE (entry, hash)) WITHOUT ROWID;
ALTER TABLE solutions ADD COLUMN signature TEXT NOT NULL DEFAULT '';
)sql";

// An attached file stays with the very code that it was attached for, so it goes by the stamp.
constexpr std::string_view kStamps = R"sql(
ALTER TABLE rulings ADD COLUMN stamp TEXT NOT NULL DEFAULT '';
ALTER TABLE rulings ADD COLUMN by_person INTEGER NOT NULL DEFAULT 1;
CREATE TABLE attachments (
  entry INTEGER NOT NULL REFERENCES entries, stamp TEXT NOT NULL, path TEXT NOT NULL,
  is_its_file INTEGER NOT NULL, PRIMARY KEY (entry, stamp)) WITHOUT ROWID;
INSERT INTO attachments SELECT entry, '', path, 1 FROM solutions WHERE path != '';
ALTER TABLE solutions DROP COLUMN path;
ALTER TABLE solutions ADD COLUMN stamp TEXT NOT NULL DEFAULT '';
ALTER TABLE solutions ADD COLUMN contradicts TEXT;
ALTER TABLE wordings ADD COLUMN has_namesake INTEGER NOT NULL DEFAULT 0;
UPDATE wordings SET has_namesake = 1 WHERE canonical IN
  (SELECT canonical FROM wordings GROUP BY canonical HAVING count(*) > 1);
CREATE INDEX wording_namesakes ON wordings (canonical) WHERE has_namesake;
CREATE INDEX solution_stamps ON solutions (stamp);
CREATE INDEX solution_contradictions ON solutions (contradicts) WHERE contradicts IS NOT NULL;
)sql";

void rebuild_text_index(Library& library) {
  TextIndex index(library.database(), kWordingIndexes.words);
  index.clear();
  for (auto rows = library.database().query("SELECT number, words FROM wordings"); rows.step();) {
    index.insert(rows.integer(0), "", rows.text(1));
  }
}

/// Each deposit gets the events that its record would bring from a bundle or a bucket.
void begin_history(Library& library) {
  std::vector<std::pair<int64_t, std::string>> stamps;
  for_each(library,
           [&](const Deposit& deposit) { stamps.emplace_back(deposit.row, deposit.stamp()); });
  sqlite::Database& database = library.database();
  for (const auto& [row, stamp] : stamps) {
    const StoredEntry entry = library.at(row);
    Json stored;
    if (auto old = database.query("SELECT content FROM solutions WHERE entry = ?", row); old.step())
      stored = Json::parse(old.text(0));
    database.run("UPDATE rulings SET stamp = ? WHERE entry = ?", stamp, row);
    stored.update(content(library, entry));
    database.run("UPDATE attachments SET stamp = ? WHERE entry = ?", stamp, row);
    unindex_wordings(library, row, 1, INT64_MAX);
    library.merge(entry, events_without_history(library.kind(entry.kind), entry, stored));
  }
  library.take_stale_owners();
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
  try {
    for (const Event& event : library.history().of(entry.key)) {
      for (const char* part : {"program", "sql", "answer", "correction"}) {
        if (event.value.contains(part) && event.value[part].is_string())
          all.push_back(event.value[part]);
      }
    }
  } catch (const Error& error) {
    if (error.kind() != ErrorKind::Corrupt) throw;  // What is damaged can still be removed.
  }
  return all;
}

void forget_prompts(Library& library) {
  const std::string rejections =
      fmt::format("verdict = {} AND question != ''", static_cast<int>(Ruling::Verdict::Rejected));
  if (library.database().integer("SELECT 1 FROM rulings WHERE " + rejections) != 0)
    library.database().run("UPDATE rulings SET question = '' WHERE " + rejections);
}

}  // namespace

Kind kind() {
  return {
      .type = EntryKind::Solution,
      .table = "solutions",
      .schema = schema(),
      .migrations = {{.format = 3, .sql = wordings_schema(), .then = rebuild_text_index},
                     {.format = 6, .sql = std::string(kRulingsApart)},
                     {.format = 7, .sql = std::string(kStamps), .then = begin_history},
                     {.format = 8,
                      .sql =
                          "ALTER TABLE attachments ADD knows_types INTEGER NOT NULL DEFAULT 0;"}},
      .content = content,
      .events_in = events_in,
      .show = show,
      .apply = apply,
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
      .disagree = disagree,
      .files = "SELECT path FROM attachments"};
}

}  // namespace kvgraft::knowledge::deposits
