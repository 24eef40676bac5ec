#include "documents/documents.h"
#include "library/records.h"
#include "library/text_index.h"
#include "library/vector_index.h"
#include "tables/added.h"

namespace kvgraft::knowledge::documents {
namespace {

// Only a file that was read here has an encoding. One without is another store's if it has been
// synced, and is otherwise taken to be from the first release.
constexpr std::string_view kWhoseDocuments = R"sql(
ALTER TABLE documents ADD first_sha256 TEXT NOT NULL DEFAULT '';
UPDATE entries SET added_here = 1
  WHERE row IN (SELECT entry FROM documents WHERE encoding != '' OR hash IS NULL);
)sql";

// The readers have changed, and `add` reads a file that has no encoding again.
constexpr std::string_view kToBeReadAgain =
    "UPDATE documents SET encoding = '' WHERE encoding = 'UTF-8';";

std::vector<Event> events_in(const Json& content) {
  return {event_of(content.at("sha256"), {.action = "added"})};
}

Shown show(const Event& event) {
  return {.text = "version " + event.value.at("sha256").get<std::string>().substr(0, 12)};
}

void begin_history(Library& library) {
  for (const StoredEntry& entry : library.all()) {
    if (const std::optional<Origin> from = origin(library, entry)) {
      library.merge(entry, events_without_history(library.kind(entry.kind), entry,
                                                  {{"sha256", from->sha256}}));
    }
  }
}

}  // namespace

Event event_of(const std::string& sha256, Act act) {
  Event event;
  event.value = {{"sha256", sha256}};
  event.act = std::move(act);
  return event;
}

Kind kind() {
  return {
      .type = EntryKind::Document,
      .table = "documents",
      .named_by_title = true,
      .schema = schema(),
      .migrations = {{.format = 3,
                      .sql = "ALTER TABLE documents ADD encoding TEXT NOT NULL DEFAULT '';"},
                     {.format = 4,
                      .sql = "DROP TABLE paragraph_index;" + TextIndex::schema(kParagraphWords) +
                             VectorIndex::schema(kParagraphVectors, "paragraphs"),
                      .then = reindex},
                     {.format = 5, .sql = std::string(kWhoseDocuments)},
                     {.format = 7, .then = begin_history},
                     {.format = 8,
                      .sql = std::string(tables::kAddedTablesSchema).append(kToBeReadAgain),
                      .then = reindex}},
      .content = content,
      .events_in = events_in,
      .show = show,
      .put_content = put_content,
      .owners = owners,
      .texts = texts,
      .erase = erase,
      .reindex = reindex,
      .problems = problems,
      .files = tables::kAddedTableFiles};
}

}  // namespace kvgraft::knowledge::documents
