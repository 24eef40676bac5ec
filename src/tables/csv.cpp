#include "tables/csv.h"

#include <algorithm>

namespace kvgraft::knowledge::csv {
namespace {

constexpr size_t kNone = std::string_view::npos;

/// Reads the quoted cell whose opening quote is at `at`. Returns where it ends, or kNone if no
/// closing quote comes before a delimiter or the end of a line.
size_t read_quoted(std::string_view text, size_t at, char delimiter, std::string& cell) {
  for (++at;; at += 2) {
    const size_t quote = text.find('"', at);
    if (quote == kNone) return kNone;
    cell += text.substr(at, quote - at);
    at = quote;
    if (text.substr(at, 2) != "\"\"") break;
    cell += '"';
  }
  const size_t end = std::min(text.find_first_not_of(' ', at + 1), text.size());
  return end == text.size() || text[end] == delimiter || text[end] == '\n' ? end : kNone;
}

}  // namespace

Row read_row(std::string_view text, size_t at, char delimiter) {
  const char stops[] = {delimiter, '\n', '\0'};
  Row row;
  for (;; ++at) {
    std::string& cell = row.cells.emplace_back();
    const size_t first = text.find_first_not_of(' ', at);
    const bool quoted = first != kNone && text[first] == '"';
    size_t end = quoted ? read_quoted(text, first, delimiter, cell) : kNone;
    if (end == kNone) {
      // Prose may open with a quotation, as TSV leaves it.
      end = std::min(text.find_first_of(stops, at), text.size());
      cell = text.substr(at, end - at);
      row.unclosed |= quoted && std::ranges::count(cell, '"') % 2 == 1;
    }
    row.end = at = end;
    if (at == text.size() || text[at] == '\n') return row;
  }
}

}  // namespace kvgraft::knowledge::csv
