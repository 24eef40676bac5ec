#include "learning/task_fields.h"

#include <fmt/format.h>

#include <nlohmann/json.hpp>

#include "learning/tasks.h"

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
    } else if (member == &Task::arguments || member == &Task::parameters) {
      fields.object(name);
    } else {
      fields.string(name);
    }
  }
  Task task;
  fields.blame("", [&] { task = task_from_json(fields.json()); });
  return task;
}

std::vector<Task> read_tasks(Fields& fields) {
  constexpr size_t kMaxTasks = 256;
  std::vector<Task> tasks;
  for (Fields& record : fields.objects("tasks")) tasks.push_back(read_task(record));
  if (tasks.empty() || tasks.size() > kMaxTasks) {
    fields.refuse("tasks", fmt::format("must hold from 1 to {} tasks", kMaxTasks));
  }
  return tasks;
}

}  // namespace kvgraft::knowledge
