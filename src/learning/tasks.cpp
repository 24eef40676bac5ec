#include "learning/tasks.h"

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/json.h"
#include "base/size.h"
#include "base/text.h"
#include "deposits/declared.h"
#include "library/entry.h"

namespace kvgraft {
namespace knowledge {
namespace {

struct Field {
  std::string_view name;
  std::string Task::* member;
};

/// Of two names for one field, a record's earlier one here wins. Tests add up, in this order.
constexpr Field kFields[] = {
    {"question", &Task::question},
    {"problem", &Task::question},
    {"prompt", &Task::question},
    {"id", &Task::id},
    {"taskid", &Task::id},
    {"answer", &Task::answer},
    {"testimports", &Task::test},
    {"testsetupcode", &Task::test},
    {"test", &Task::test},
    {"tests", &Task::test},
    {"testlist", &Task::test},
    {"testcases", &Task::test},
    {"testcode", &Task::test},
    {"unittests", &Task::test},
    {"entrypoint", &Task::entry_point},
    {"program", &Task::program},
    {"sql", &Task::sql},
    {"arguments", &Task::arguments},
    {"parameters", &Task::parameters},
};

/// So that "Task ID", "task_id" and "taskId" are one.
std::string plain_name(std::string_view name) {
  std::string plain = fold_case(collapse_spaces(truncate_utf8(name, 64)));
  std::erase_if(plain, [](char byte) { return byte == ' ' || byte == '_' || byte == '-'; });
  return plain;
}

std::string text_of_value(const Json& value, const Field& field) {
  if (value.is_null()) return "";
  if (value.is_string()) return value;
  const bool takes_an_object =
      field.member == &Task::arguments || field.member == &Task::parameters;
  if (value.is_primitive() || takes_an_object) return dump_json(value);
  const bool is_lines = value.is_array() && std::ranges::all_of(value, &Json::is_string);
  if (!is_lines || field.member != &Task::test) {
    fail(ErrorKind::InvalidInput, "the {} must be text, not an {}", field.name, value.type_name());
  }
  std::string lines;
  for (const Json& line : value) lines += line.get<std::string>() + "\n";
  return lines;
}

}  // namespace

std::string Task::* task_field(std::string_view name) {
  const auto* field = std::ranges::find(kFields, plain_name(name), &Field::name);
  return field == std::end(kFields) ? nullptr : field->member;
}

Json parse_keeping_numbers(std::string_view text, std::string_view what) {
  parse_json(text, what);  // A mistake is reported where it stands in the user's own text.
  std::string quoted;
  int depth = 0;
  for (size_t at = 0, end = 0; at < text.size(); at = end) {
    end = at + 1;
    depth += (text[at] == '{') - (text[at] == '}');
    const bool is_number = depth <= 1 && (is_digit(text[at]) || text[at] == '-');
    if (is_number) end = std::min(text.find_first_not_of("0123456789+-.eE", at), text.size());
    if (text[at] == '"') {
      while (end < text.size() && text[end] != '"') end += text[end] == '\\' ? 2 : 1;
      ++end;
    }
    quoted.append(is_number, '"').append(text.substr(at, end - at)).append(is_number, '"');
  }
  return parse_json(quoted, what);
}

std::string checked_question(std::string_view question) {
  if (question.size() > kMaxQuestionBytes) {
    fail(ErrorKind::InvalidInput, "the question is longer than {}", format_size(kMaxQuestionBytes));
  }
  if (collapse_spaces(question).empty()) fail(ErrorKind::InvalidInput, "there is no question");
  return repair_utf8(trim(question));
}

Task checked(Task task) {
  task.question = checked_question(task.question);
  for (const Field& field : kFields) {
    std::string& text = task.*field.member;
    if (text.size() > kMaxFieldBytes) {
      fail(ErrorKind::InvalidInput, "the {} is longer than {}",
           field.member == &Task::test ? "test" : field.name, format_size(kMaxFieldBytes));
    }
    text = trim(text).empty() ? "" : repair_utf8(text);
  }
  if (task.id.size() > kMaxIdBytes) {
    fail(ErrorKind::InvalidInput, "the id is longer than {} bytes", kMaxIdBytes);
  }
  if (!task.sql.empty() && !(task.program.empty() && task.test.empty())) {
    fail(ErrorKind::InvalidInput, "a task with sql can have no program and no test");
  }
  if (task.arguments.empty() && !task.parameters.empty())
    fail(ErrorKind::InvalidInput, "a task with parameters needs arguments");
  if (!task.arguments.empty())
    checked_question(
        declared_signature({task.question, task.arguments, task.parameters}).question.text);
  task.id = excerpt(task.id, kMaxIdBytes);
  task.entry_point = std::string(trim(task.entry_point));
  return task;
}

}  // namespace knowledge

Task task_from_json(const Json& record) {
  if (!record.is_object()) fail(ErrorKind::InvalidInput, "a task must be a JSON object");
  std::vector<std::pair<std::string, const Json*>> values;
  for (const auto& [key, value] : record.items()) {
    values.emplace_back(knowledge::plain_name(key), &value);
  }
  Task task;
  for (const knowledge::Field& field : knowledge::kFields) {
    std::string& text = task.*field.member;
    for (const auto& [name, value] : values) {
      if (name != field.name) continue;
      if (trim(text).empty()) {
        text = knowledge::text_of_value(*value, field);
      } else if (field.member == &Task::test &&
                 !trim(knowledge::text_of_value(*value, field)).empty()) {
        text += '\n' + knowledge::text_of_value(*value, field);
      }
    }
  }
  return knowledge::checked(std::move(task));
}

}  // namespace kvgraft
