#include "documents/documents.h"
#include "library/text_index.h"
#include "library/vector_index.h"

namespace kvgraft::knowledge::documents {
namespace {

// Only a file that was read here has an encoding. One without is another store's if it has been
// synced, and is otherwise taken to be from the first release.
constexpr std::string_view kWhoseDocuments = R"sql(
ALTER TABLE documents ADD first_sha256 TEXT NOT NULL DEFAULT '';
UPDATE entries SET added_here = 1
  WHERE row IN (SELECT entry FROM documents WHERE encoding != '' OR hash IS NULL);
)sql";

}  // namespace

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
                     {.format = 5, .sql = std::string(kWhoseDocuments)}},
      .content = content,
      .put_content = put_content,
      .owners = owners,
      .texts = texts,
      .erase = erase,
      .reindex = reindex,
      .problems = problems};
}

}  // namespace kvgraft::knowledge::documents
