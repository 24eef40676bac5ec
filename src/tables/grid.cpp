#include "tables/grid.h"

#include <algorithm>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

bool is_unseen(char32_t character) {
  return character == 0 || character == U'\x1A' || character == U'\u200B' ||
         character == U'\uFEFF' || is_space(character);
}

bool is_plainly_seen(char byte) { return byte > ' ' && (byte & 0x80) == 0; }

std::string letters_of_column(size_t column) {
  const auto last = static_cast<char>('A' + column % 26);
  return (column < 26 ? "" : letters_of_column(column / 26 - 1)) + last;
}

}  // namespace

std::string_view trim_cell(std::string_view text) {
  while (!text.empty() && !is_plainly_seen(text.front())) {
    size_t next = 0;
    if (!is_unseen(next_character(text, next))) break;
    text.remove_prefix(next);
  }
  while (!text.empty() && !is_plainly_seen(text.back())) {
    const std::string_view shorter = truncate_utf8(text, text.size() - 1);
    if (size_t last = shorter.size(); !is_unseen(next_character(text, last))) break;
    text = shorter;
  }
  return text;
}

void check_cell_count(size_t count) {
  if (count > kMaxCells) fail(ErrorKind::InvalidInput, "it has more than {} cells", kMaxCells);
}

Grid::Slot Grid::keep(std::string_view text, Kind kind) {
  if (kept_.size() + text.size() > kMaxTableBytes)
    fail(ErrorKind::InvalidInput, "its cells hold more than {}", format_size(kMaxTableBytes));
  Slot slot = slot_in_source(source_.size() + kept_.size(), text.size());
  slot.kind = static_cast<uint32_t>(kind);
  kept_ += text;
  return slot;
}

void Grid::append(std::span<const Slot> cells) {
  check_cell_count(slots_.size() + cells.size());
  slots_.insert(slots_.end(), cells.begin(), cells.end());
}

void Grid::add_row(size_t number, std::span<const Slot> cells, bool is_unclosed) {
  const auto is_empty = [&](Slot slot) { return trim_cell(field(slot).text).empty(); };
  // A record with no values is still a record.
  if (format != Format::Json && std::ranges::all_of(cells, is_empty)) {
    is_after_a_blank_ = true;
    return;
  }
  rows_.push_back({static_cast<uint32_t>(slots_.size()), static_cast<uint32_t>(cells.size()),
                   static_cast<uint32_t>(number), std::exchange(is_after_a_blank_, false),
                   is_unclosed});
  append(cells);
}

void Grid::set(size_t row, size_t column, Slot cell) {
  Row& changed = rows_[row];
  if (column >= changed.width) {
    const auto first = slots_.begin() + changed.first;
    std::vector<Slot> wider(first, first + changed.width);
    wider.resize(column + 1);
    changed.first = static_cast<uint32_t>(slots_.size());
    changed.width = static_cast<uint32_t>(wider.size());
    append(wider);
  }
  slots_[changed.first + column] = cell;
}

std::string_view Grid::text(size_t row, size_t column) const {
  return trim_cell(at(row, column).text);
}

size_t Grid::filled(size_t row) const {
  size_t count = 0;
  for (size_t column = 0; column < width(row); ++column) count += !text(row, column).empty();
  return count;
}

size_t Grid::extent(size_t row) const {
  size_t end = width(row);
  while (end > 0 && text(row, end - 1).empty()) --end;
  return end;
}

bool Grid::repeats(size_t row, size_t other) const {
  for (size_t column = 0; column < std::max(width(row), width(other)); ++column) {
    if (text(row, column) != text(other, column)) return false;
  }
  return true;
}

std::string Grid::place(size_t row) const {
  const char* unit = format == Format::Csv ? "line" : format == Format::Json ? "record" : "row";
  return fmt::format("{} {}", unit, number(row));
}

std::string Grid::place(size_t row, size_t column) const {
  if (format != Format::Sheet) return place(row);
  return fmt::format("cell {}{}", letters_of_column(column), number(row));
}

}  // namespace kvgraft::knowledge::tables
