#pragma once

#include <string>
#include <string_view>

#include "kvgraft/knowledge.h"

namespace kvgraft::knowledge {

/// The field of a task that a key or a column heading stands for, or null.
std::string Task::* task_field(std::string_view name);

/// As `parse_json`, but a field's number becomes a string of its spelling: 3.10 stays "3.10". Tasks
/// are read so, since `task_from_json` cannot get back the digits that a double has dropped.
Json parse_keeping_numbers(std::string_view text, std::string_view what);

/// `question` as valid UTF-8. Throws InvalidInput if it is blank or too long.
std::string checked_question(std::string_view question);

/// `task` with valid UTF-8 and without blank fields. Throws InvalidInput past a limit.
Task checked(Task task);

}  // namespace kvgraft::knowledge
