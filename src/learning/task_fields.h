#pragma once

#include "base/fields.h"
#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// The task in a request. Unlike a task file, a request must give each field in its own type.
Task read_task(Fields& fields);
/// Those in its field `tasks`.
std::vector<Task> read_tasks(Fields& fields);

}  // namespace kvgraft::knowledge
