#include "solutions/task_fields.h"

#include <nlohmann/json.hpp>

#include "solutions/tasks.h"

namespace kvgraft::knowledge {

Task read_task(Fields& fields) {
  for (const auto& [name, value] : fields.json().items()) {
    const auto member = task_field(name);
    const bool is_answer = member == &Task::answer;
    if (member == nullptr || (value.is_number() && (is_answer || member == &Task::id)) ||
        (value.is_boolean() && is_answer)) {
      continue;
    }
    if (member == &Task::test) {
      fields.strings(name, Fields::kMaxItems);
    } else {
      fields.string(name);
    }
  }
  Task task;
  fields.blame("", [&] { task = task_from_json(fields.json()); });
  return task;
}

}  // namespace kvgraft::knowledge
