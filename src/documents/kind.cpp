#include "documents/documents.h"

namespace kvgraft::knowledge::documents {

Kind kind() {
  return {.type = EntryKind::Document,
          .table = "documents",
          .named_by_title = true,
          .schema = schema(),
          .migrations = {{.format = 3,
                          .sql = "ALTER TABLE documents ADD encoding TEXT NOT NULL DEFAULT '';"}},
          .content = content,
          .put_content = put_content,
          .owners = owners,
          .erase = erase,
          .reindex = reindex,
          .problems = problems};
}

}  // namespace kvgraft::knowledge::documents
