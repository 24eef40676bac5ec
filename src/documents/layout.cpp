#include "documents/layout.h"

#include <algorithm>
#include <utility>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "documents/symbol.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

constexpr size_t kMaxDepth = 2048;
constexpr size_t kMaxColumns = 256;

/// A soft hyphen would part a word, and a pilcrow is the link to a heading.
constexpr std::u32string_view kUnspoken = U"\u00AD¶";

bool is_ascii_digit(char32_t character) { return character >= '0' && character <= '9'; }

}  // namespace

Layout::Layout(Unit unit) : unit_(unit) {
  if (unit == Unit::Paragraph) reading_.unit = "paragraph";
}

void Layout::open(const Element& element) {
  if (open_.size() > kMaxDepth) {
    fail(ErrorKind::InvalidInput, "its tags nest more than {} deep", kMaxDepth);
  }
  Open& now = open_.emplace_back(
      Open{element, reading_.text.size(), open_.back().style, open_.back().mode});
  marks_ += element.mark;
  if (now.mode == Role::Unseen || now.mode == Role::Title) now.element.role = Role::Inline;
  switch (const Role role = now.element.role) {
    case Role::Inline:
      return;
    case Role::Spaced:
      return leave(Gap::Space);
    case Role::Line:
      return leave(Gap::Line);
    case Role::Block:
      return leave(Gap::Paragraph);
    case Role::Heading:
    case Role::Preformatted:
    case Role::Table:
      // Around these, a table only arranges the page.
      if (!grids_.empty()) grids_.back().in_cell = false;
      if (role == Role::Preformatted) now.mode = role;
      if (role == Role::Table) grids_.emplace_back();
      return leave(Gap::Paragraph);
    case Role::Row:
      return leave(Gap::Line);
    case Role::Cell:
      return grids_.empty() ? leave(Gap::Space) : begin_cell(grids_.back());
    case Role::Raised:
    case Role::Lowered:
    case Role::Struck:
      now.style = role;
      return;
    case Role::Title:
    case Role::Unseen:
      now.mode = role;
  }
}

void Layout::begin_cell(Grid& grid) {
  while (grid.column < grid.covered.size() && grid.covered[grid.column] > 0) ++grid.column;
  grid.in_cell = true;
}

void Layout::close() {
  if (open_.size() == 1) return;
  const auto [element, text_before, style, mode] = open_.back();
  open_.pop_back();
  if (!element.mark.empty()) marks_.clear();
  if (element.role == Role::Spaced) leave(Gap::Space);
  if (element.role == Role::Line) leave(Gap::Line);
  if (element.role == Role::Block || element.role == Role::Preformatted) leave(Gap::Paragraph);
  if (element.role == Role::Title) has_title_ = has_words(reading_.title);
  if (element.role == Role::Heading) {
    leave(Gap::Paragraph);
    std::vector<Heading>& headings = reading_.headings;
    const size_t begin = std::max(text_before, headings.empty() ? 0 : headings.back().end);
    const std::string_view text = std::string_view(reading_.text).substr(begin);
    if (has_words(text)) {
      headings.push_back({begin, reading_.text.size(), element.level, collapse_spaces(text)});
    }
  }
  if (grids_.empty()) return;
  Grid& grid = grids_.back();
  if (element.role == Role::Cell) {
    const size_t end = std::min(grid.column + std::min(element.columns, kMaxColumns),
                                std::max(kMaxColumns, grid.column + 1));
    grid.covered.resize(std::max(grid.covered.size(), end));
    for (; grid.column < end; ++grid.column) grid.covered[grid.column] = element.rows;
    const bool is_empty = reading_.text.size() == text_before;
    grid.row_is_header = grid.row_is_header && (element.is_header || is_empty);
    if (!std::exchange(grid.in_cell, false)) leave(Gap::Line);
  } else if (element.role == Role::Row) {
    end_row(grid);
  } else if (element.role == Role::Table) {
    end_row(grid);
    grids_.pop_back();
    leave(Gap::Paragraph);
  }
}

void Layout::retract(size_t max_bytes) {
  std::string& text = reading_.text;
  const size_t begin = open_.back().text_before;
  if (text.size() - begin > max_bytes) return;
  reading_.origins.resize(
      begin == 0 ? 0 : reading_.origins.size() - std::ranges::count(text.substr(begin), '\n'));
  std::erase_if(reading_.headings, [&](const Heading& heading) { return heading.end > begin; });
  text.resize(begin);
  written_style_ = Role::Inline;
}

void Layout::end_row(Grid& grid) {
  if (grid.row_has_text) {
    end_style(' ');
    for (size_t column = grid.written_column + 1; column < grid.column; ++column) {
      reading_.text += " |";
    }
    grid.in_header = grid.in_header && grid.row_is_header;
    // A table's first row is taken for its header, unless a row of dashes shows that there is more.
    if (grid.in_header && ++grid.header_rows == 2) {
      start_line();
      reading_.text += "--- | ---";
    }
  }
  for (size_t& rows : grid.covered) rows -= std::min<size_t>(rows, 1);
  while (!grid.covered.empty() && grid.covered.back() == 0) grid.covered.pop_back();
  grid.column = grid.written_column = 0;
  grid.row_is_header = true;
  grid.row_has_text = grid.in_cell = false;
  leave(Gap::Line);
}

void Layout::leave(Gap gap) {
  const bool in_row = !grids_.empty() && grids_.back().in_cell;
  gap_ = std::max(gap_, in_row ? Gap::Space : gap);
}

void Layout::write(std::string_view text) {
  const Role mode = open_.back().mode;
  if (mode == Role::Title && !has_title_) reading_.title += text;
  if (mode == Role::Title || mode == Role::Unseen) return;
  for (size_t at = 0; at < text.size();) {
    const char32_t character = next_character(text, at);
    if (is_space(character) && mode != Role::Preformatted) {
      leave(Gap::Space);
    } else if (kUnspoken.find(character) == kUnspoken.npos) {
      put(from_symbol_font(character));
    }
    if (unit_ == Unit::Line && character == '\n') ++position_;
  }
}

void Layout::put(char32_t character) {
  std::string& text = reading_.text;
  if (text.size() > kMaxFileBytes) {
    fail(ErrorKind::InvalidInput, "its text is over the limit of {}", format_size(kMaxFileBytes));
  }
  const Role style = open_.back().style;
  const bool restyled = style != written_style_ || gap_ > Gap::Space;
  if (restyled) end_style(character);
  put_gap(character);
  text += std::exchange(marks_, "");
  if (style != written_style_) {
    written_style_ = style;
    if (style == Role::Raised) text += '^';
    if (style == Role::Struck) text += "~~";
    if (style == Role::Lowered && !text.empty() && is_digit(text.back())) text += '_';
  }
  if (character == '\n') {
    start_line();
    if (unit_ == Unit::Line) reading_.origins.back() = {position_ + 1, position_ + 1};
    return;
  }
  if (character == '|' && !grids_.empty() && grids_.back().in_cell) text += '\\';
  append_character(text, character);
  reading_.origins.back().last = position_;
}

void Layout::end_style(char32_t next) {
  const Role style = std::exchange(written_style_, Role::Inline);
  if (style == Role::Struck) reading_.text += "~~";
  if ((style == Role::Raised && is_word_character(next)) ||
      (style == Role::Lowered && is_ascii_digit(next))) {
    leave(Gap::Space);
  }
}

void Layout::put_gap(char32_t next) {
  std::string& text = reading_.text;
  Grid* row = !grids_.empty() && grids_.back().in_cell ? &grids_.back() : nullptr;
  const bool starts_row = row != nullptr && !std::exchange(row->row_has_text, true);
  const bool starts_cell = row != nullptr && row->written_column < row->column;
  if (starts_row || starts_cell) end_style(next);
  const Gap gap = std::max(std::exchange(gap_, Gap::None), starts_row ? Gap::Line : Gap::None);

  if (reading_.origins.empty()) {
    reading_.origins.push_back({position_, position_});
  } else if (gap > Gap::Space) {
    if (unit_ == Unit::Paragraph) ++position_;
    if (gap == Gap::Paragraph) start_line();
    start_line();
  } else if (gap == Gap::Space && !starts_cell) {
    text += ' ';
  }
  if (!starts_cell) return;
  // As in Markdown, where a '|' that opens a line is no cell's border.
  if (starts_row) text += '|';
  for (; row->written_column < row->column; ++row->written_column) text += " |";
  text += ' ';
}

void Layout::start_line() {
  reading_.text += '\n';
  reading_.origins.push_back({position_, position_});
}

void Layout::at_line(size_t line) {
  if (unit_ == Unit::Line) position_ = line;
}

void Layout::note_unread(std::string_view cause) {
  reading_.unread = fmt::format("{} after {} {}", cause, reading_.unit, position_);
}

Reading Layout::finish() && {
  while (open_.size() > 1) close();
  end_style(' ');
  reading_.title = collapse_spaces(reading_.title);
  if (reading_.title.empty() && !reading_.headings.empty()) {
    reading_.title = reading_.headings.front().text;
  }
  return std::move(reading_);
}

}  // namespace kvgraft::knowledge::documents
