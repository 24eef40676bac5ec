// Finds the records in a task file, however it was saved. tasks.cpp gives them their meaning.

#include <algorithm>
#include <nlohmann/json.hpp>

#include "base/error.h"
#include "base/text.h"
#include "learning/tasks.h"
#include "tables/csv.h"
#include "values/numbers.h"

namespace kvgraft {
namespace {

using knowledge::task_field;
using knowledge::csv::read_row;
using knowledge::csv::Row;

constexpr size_t kNone = std::string_view::npos;
/// How many lines of title may stand above the first record or the header.
constexpr size_t kMaxTitleLines = 50;
constexpr size_t kMaxHeaderBytes = 64 << 10;
/// It comes along when tasks are copied from a chat.
constexpr std::string_view kFence = "```";

size_t end_of_line(std::string_view text, size_t at) {
  return std::min(text.find('\n', at), text.size());
}

/// Turns what was found at ascending offsets into records with line numbers.
class Records {
 public:
  Records(std::string_view text, bool questions_only)
      : text_(text), questions_only_(questions_only) {}

  /// `read` returns the record's fields, or throws InvalidInput.
  void add(size_t offset, const std::function<Json()>& read) {
    line_ += std::count(text_.begin() + counted_, text_.begin() + offset, '\n');
    counted_ = offset;
    TaskRecord& record = records_.emplace_back(TaskRecord{.line = line_});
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

  std::string_view text_;
  bool questions_only_;
  size_t counted_ = 0;
  size_t line_ = 1;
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
  size_t line_start = 0;
  for (size_t seen = 0; (at = text.find_first_not_of(" \t\n,[]\x1A", at)) != kNone;) {
    if (const size_t end = text.substr(seen, at - seen).rfind('\n'); end != kNone) {
      line_start = seen + end + 1;
    }
    seen = at;
    const std::string_view rest = text.substr(at);
    if (rest.starts_with('#') || rest.starts_with("//") || rest.starts_with(kFence)) {
      at = end_of_line(text, at);
      continue;
    }
    // A record that does not open its line says nothing about how the others are indented.
    const size_t indent = text.find_first_not_of(" \t", line_start) == at ? at - line_start : 0;
    const size_t end = end_of_record(text, at, indent);
    records.add(at, [&] {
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

// CSV and TSV

struct Header {
  Row row;
  char delimiter = ',';
  size_t known = 0;  ///< Columns that name a field; 0 unless one of them is the question.
};

Header header_at(std::string_view text, size_t at) {
  Header best;
  text = text.substr(0, std::min(end_of_line(text, at), at + kMaxHeaderBytes));
  for (const char delimiter : knowledge::csv::kDelimiters) {
    Header header{read_row(text, at, delimiter), delimiter};
    const std::vector<std::string>& cells = header.row.cells;
    if (std::ranges::count(cells, &Task::question, task_field) == 0) continue;
    header.known = cells.size() - std::ranges::count(cells, nullptr, task_field);
    if (header.known > best.known) best = std::move(header);
  }
  return best;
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

Json fields_of(const Row& row, const Header& header, bool questions_only) {
  const std::vector<std::string>& names = header.row.cells;
  if (row.unclosed) fail(ErrorKind::InvalidInput, "a quote is opened and never closed");
  Json fields = Json::object();
  for (size_t i = 0; i < row.cells.size(); ++i) {
    if (trim(row.cells[i]).empty()) continue;
    if (i >= names.size()) {
      fail(ErrorKind::InvalidInput,
           "it has more cells than the header's {}; put text that holds '{}' in quotes",
           names.size(), header.delimiter == '\t' ? "\\t" : std::string(1, header.delimiter));
    }
    const auto field = task_field(names[i]);
    if (field == nullptr || fields.contains(names[i])) continue;
    if (header.delimiter == ';' && field == &Task::answer && !questions_only)
      refuse_ambiguous(row.cells[i]);
    fields[names[i]] = row.cells[i];
  }
  return fields;
}

void read_table(std::string_view text, Header header, Records& records) {
  // With one column there is nothing to part, and people leave their commas unquoted.
  if (header.row.cells.size() == 1) header.delimiter = '\n';
  for (size_t at = header.row.end + 1; at < text.size();) {
    const Row row = read_row(text, at, header.delimiter);
    const bool blank = std::ranges::all_of(row.cells, [](const std::string& cell) {
      return trim(cell).empty() || cell == "\x1A" || cell == kFence;
    });
    if (!blank && row.cells != header.row.cells) {
      records.add(at, [&] { return fields_of(row, header, records.questions_only()); });
    }
    at = row.end + 1;
  }
}

void read_records(std::string_view text, Records& records) {
  Header best;
  size_t lines = 0;
  for (size_t at = 0; at < text.size() && lines < kMaxTitleLines; at = end_of_line(text, at) + 1) {
    const std::string_view line = text.substr(at, end_of_line(text, at) - at);
    if (trim(line).empty()) continue;
    ++lines;
    if (best.known == 0 && opens_json(line)) return read_json(text, at, records);
    // A title may be the one word "Problem", so a header that names more is preferred.
    if (Header header = header_at(text, at); header.known > best.known) best = std::move(header);
    if (best.known > 1) break;
  }
  if (best.known == 0) {
    fail(ErrorKind::InvalidInput,
         "it is neither JSON nor a table whose header has a column 'question'");
  }
  read_table(text, std::move(best), records);
}

}  // namespace

std::vector<TaskRecord> parse_tasks(std::string_view bytes, bool questions_only,
                                    std::string_view encoding) {
  if (looks_binary(bytes, encoding)) {
    fail(ErrorKind::InvalidInput, "it is not text; save it as CSV or JSON Lines");
  }
  const std::string text = decode_text(bytes, encoding);
  if (trim(text).empty()) fail(ErrorKind::InvalidInput, "it is empty");
  Records records(text, questions_only);
  read_records(text, records);
  return std::move(records).take();
}

}  // namespace kvgraft
