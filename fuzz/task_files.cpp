#include <algorithm>

#include "base/text.h"
#include "kvgraft/knowledge.h"
#include "target.h"

namespace kvgraft::fuzz {
namespace {

void parse_task_file(std::string_view input) {
  size_t line = 1;
  for (const auto& [its_line, task, error] : parse_tasks(input)) {
    require(its_line >= line && its_line <= input.size(), "line numbers ascend within the file");
    line = its_line;
    require(!error.empty() || !trim(task.question).empty(), "a good record has a question");
    require(error.find('\n') == std::string::npos, "an error is one line");
    for (const std::string& field :
         {task.id, task.question, task.answer, task.test, task.entry_point, task.program}) {
      require(is_utf8(field), "fields are UTF-8");
    }
  }
}

std::string utf16(std::string_view ascii) {
  std::string bytes = "\xFF\xFE";
  for (const char character : ascii) bytes += {character, '\0'};
  return bytes;
}

}  // namespace

Target task_files() {
  return {
      {R"json({"question": "2 + 2?", "answer": 4, "program": "print(2 + 2)"}
                  {"task_id": "t/1", "Prompt": "def f():", "test": "assert f()", "x": [{}]})json",
       R"([{"problem": "caf\u00e9 \"}\"", "answer": "so #### 1,200"}, {"id": 7}])",
       "\xEF\xBB\xBFMy tasks\r\n\r\nID;Question;Answer\r\n1;\"a \"\"b\"\";\r\nc\";1,5\r\n;;\r\n",
       "question,answer\nGr\xFC\xDF\x65,1/3\n", utf16("question\tanswer\nhow many?\t12\n")},
      parse_task_file};
}

}  // namespace kvgraft::fuzz
