#include "documents/documents.h"
#include "library/text_index.h"
#include "library/vector_index.h"

namespace kvgraft::knowledge::documents {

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
                      .then = reindex}},
      .content = content,
      .put_content = put_content,
      .owners = owners,
      .erase = erase,
      .reindex = reindex,
      .problems = problems};
}

}  // namespace kvgraft::knowledge::documents
