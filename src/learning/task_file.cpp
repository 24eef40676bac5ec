// Finds the records in a task file, however it was saved. tasks.cpp gives them their meaning.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "learning/tasks.h"
#include "tables/csv.h"
#include "tables/table_file.h"
#include "tables/workbook.h"
#include "values/numbers.h"

namespace kvgraft {
namespace {

using knowledge::task_field;
using knowledge::tables::Grid;
namespace tables = knowledge::tables;

constexpr size_t kNone = std::string_view::npos;
/// It comes along when tasks are copied from a chat.
constexpr std::string_view kFence = "```";

size_t end_of_line(std::string_view text, size_t at) {
  return std::min(text.find('\n', at), text.size());
}

class Records {
 public:
  explicit Records(bool questions_only) : questions_only_(questions_only) {}

  /// `read` returns the record's fields, or throws InvalidInput.
  void add(size_t line, const std::function<Json()>& read) {
    TaskRecord& record = records_.emplace_back(TaskRecord{.line = line});
    try {
      record.task = task_from_json(questions_only_ ? question_of(read()) : read());
    } catch (const Error& error) {
      record.error = error.what();
    }
  }

  bool questions_only() const { return questions_only_; }
  std::vector<TaskRecord> take() && { return std::move(records_); }

 private:
  static Json question_of(const Json& fields) {
    if (!fields.is_object()) return fields;
    Json kept = Json::object();
    for (const auto& [key, value] : fields.items()) {
      if (task_field(key) == &Task::question) kept[key] = value;
    }
    return kept;
  }

  bool questions_only_;
  std::vector<TaskRecord> records_;
};

// JSON Lines and JSON arrays

/// Where the record that opens at `begin` ends. If its brackets do not balance, that is before the
/// next line which opens a record no further in, so that one bad record spoils no other.
size_t end_of_record(std::string_view text, size_t begin, size_t column) {
  if (text[begin] != '{') return std::min(text.find_first_of("{\n", begin), text.size());
  int depth = 0;
  bool in_string = false;
  for (size_t at = begin; at < text.size(); ++at) {
    const char byte = text[at];
    if (byte == '\n') {
      in_string = false;
      const size_t next = text.find_first_not_of(" \t", at + 1);
      if (next != kNone && text[next] == '{' && next - at - 1 <= column) return at;
    } else if (in_string) {
      at += byte == '\\' && text.substr(at + 1, 1) != "\n";
      in_string = byte != '"';
    } else {
      in_string = byte == '"';
      depth += (byte == '{') - (byte == '}');
      if (depth == 0) return at + 1;
    }
  }
  return text.size();
}

void read_json(std::string_view text, size_t at, Records& records) {
  size_t line = 1;
  size_t line_start = 0;
  for (size_t seen = 0; (at = text.find_first_not_of(" \t\n,[]\x1A", at)) != kNone;) {
    if (const size_t end = text.substr(seen, at - seen).rfind('\n'); end != kNone) {
      line_start = seen + end + 1;
    }
    line += std::ranges::count(text.substr(seen, at - seen), '\n');
    seen = at;
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("//") || rest.starts_with(kFence)) {
      at = end_of_line(text, at);
      continue;
    }
    // A record that does not open its line says nothing about how the others are indented.
    const size_t indent = text.find_first_not_of(" \t", line_start) == at ? at - line_start : 0;
    const size_t end = end_of_record(text, at, indent);
    records.add(line, [&] {
      if (text[at] != '{') fail(ErrorKind::InvalidInput, "the record is not a JSON object");
      return knowledge::parse_keeping_numbers(text.substr(at, end - at), "the record");
    });
    at = end;
  }
}

bool opens_json(std::string_view line) {
  const size_t first = line.find_first_not_of(" \t[]");
  return first == kNone ? line.find('[') != kNone : line[first] == '{';
}

// CSV, TSV and workbooks

/// 0 unless one of them is the question.
size_t fields_named(const Grid& grid, size_t row) {
  size_t known = 0;
  bool has_a_question = false;
  for (size_t column = 0; column < std::min(grid.width(row), tables::kMaxColumns); ++column) {
    const auto field = task_field(grid.text(row, column));
    known += field != nullptr;
    has_a_question |= field == &Task::question;
  }
  return has_a_question ? known : 0;
}

/// Where semicolons part the columns, "1,250" is as likely to be 1.25 as 1250.
void refuse_ambiguous(const std::string& answer) {
  const std::optional<std::string> pointed = knowledge::with_decimal_point(answer);
  if (!pointed || !knowledge::parse_number(answer) || answer.find(',') == kNone) return;
  fail(ErrorKind::InvalidInput,
       "the answer {} may hold a decimal comma or a thousands separator; write {}, or leave the "
       "comma out",
       excerpt(answer), excerpt(*pointed));
}

Json fields_of(const Grid& grid, size_t row, size_t header, bool questions_only) {
  if (grid.is_unclosed(row)) fail(ErrorKind::InvalidInput, "a quote is opened and never closed");
  if (grid.format == Grid::Format::Csv && grid.extent(row) > grid.width(header)) {
    fail(ErrorKind::InvalidInput,
         "it has more cells than the header's {}; put text that holds {:?} in quotes",
         grid.width(header), grid.delimiter);
  }
  Json fields = Json::object();
  for (size_t column = 0; column < grid.width(row); ++column) {
    const std::string name(grid.text(header, column));
    const auto field = task_field(name);
    if (field == nullptr || grid.text(row, column).empty() || fields.contains(name) ||
        (questions_only && field != &Task::question))
      continue;
    const Grid::Field cell = grid.at(row, column);
    if (cell.kind == Grid::Kind::Formula)
      fail(ErrorKind::InvalidInput, "{} was saved without its result", grid.place(row, column));
    fields[name] = tables::shown_text(cell);
    if (grid.delimiter == ';' && field == &Task::answer) refuse_ambiguous(fields[name]);
  }
  return fields;
}

/// The records of the first grid that has a header. Their cells are taken as they were typed.
void read_table(std::span<const Grid> grids, Records& records) {
  for (const Grid& grid : grids) {
    const std::optional<size_t> header = tables::find_header(grid, fields_named);
    if (!header) continue;
    for (size_t row = *header + 1; row < grid.size(); ++row) {
      if (grid.repeats(row, *header)) continue;
      records.add(grid.number(row),
                  [&] { return fields_of(grid, row, *header, records.questions_only()); });
    }
    return;
  }
  fail(ErrorKind::InvalidInput,
       "it is neither JSON nor a table whose header has a column 'question'");
}

/// Where JSON begins, after any title. Nothing if it does not.
std::optional<size_t> start_of_json(std::string_view text) {
  size_t lines = 0;
  for (size_t at = 0; at < text.size() && lines < tables::kOpeningRows;
       at = end_of_line(text, at) + 1) {
    const std::string_view line = text.substr(at, end_of_line(text, at) - at);
    if (opens_json(line)) return at;
    lines += !trim(line).empty();
  }
  return std::nullopt;
}

void read_text(std::string text, Records& records) {
  // A table's cell may have a line that opens with a brace, but only below its header.
  const std::optional<size_t> json = start_of_json(text);
  if (json &&
      !tables::find_header(tables::read_csv(text.substr(0, *json), fields_named), fields_named))
    return read_json(text, *json, records);
  const Grid grid = tables::read_csv(std::move(text), fields_named);
  read_table({&grid, 1}, records);
}

}  // namespace

std::vector<TaskRecord> parse_tasks(std::string_view bytes, bool questions_only,
                                    std::string_view encoding) {
  Records records(questions_only);
  if (tables::looks_like_a_workbook(bytes)) {
    read_table(tables::read_workbook(bytes), records);
    return std::move(records).take();
  }
  if (looks_binary(bytes, encoding)) {
    fail(ErrorKind::InvalidInput, "it is not text; save it as CSV or JSON Lines");
  }
  std::string text = decode_text(bytes, encoding);
  if (trim(text).empty()) fail(ErrorKind::InvalidInput, "it is empty");
  read_text(std::move(text), records);
  return std::move(records).take();
}

}  // namespace kvgraft
