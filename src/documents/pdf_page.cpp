#include "documents/pdf_page.h"

#include <unicode/uchar.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <span>
#include <vector>

#include "base/text.h"
#include "library/words.h"

namespace kvgraft::knowledge::documents {
namespace {

struct Box {
  double left = 0;
  double top = 0;
  double right = 0;
  double bottom = 0;
  std::string html;
  size_t block = 0;

  double height() const { return bottom - top; }
  bool is_level_with(const Box& other) const { return top < other.bottom && other.top < bottom; }
};

/// A row: lines that stand side by side, from the left.
using Band = std::vector<const Box*>;

Box box_of(std::string_view tag) {
  Box box;
  for (double* side : {&box.left, &box.top, &box.right, &box.bottom}) {
    tag.remove_prefix(std::min(tag.find("=\""), tag.size() - 2) + 2);
    std::from_chars(tag.data(), tag.data() + tag.size(), *side);
  }
  tag.remove_prefix(tag.find('>') + 1);
  box.html = tag.substr(0, tag.find('<'));
  return box;
}

/// In poppler's order of reading.
std::vector<Box> lines_of(std::string_view boxes) {
  std::vector<Box> lines;
  size_t block = 0;
  Box last;
  for (const std::string_view tag : split_lines(boxes)) {
    block += trim(tag).starts_with("<block ");
    if (trim(tag).starts_with("<line ")) lines.emplace_back(box_of(tag)).block = block;
    if (!trim(tag).starts_with("<word ") || lines.empty()) continue;
    Box word = box_of(tag);
    std::string& html = lines.back().html;
    const double shift = last.height() / 10;
    const bool touches = !html.empty() && std::abs(word.left - last.right) < shift;
    const bool is_small = touches && word.height() < last.height() - shift;
    html += !is_small
                ? (touches || html.empty() ? "" : " ") + word.html
                : fmt::format("<{0}>{1}</{0}>",
                              word.bottom < last.bottom - 2 * shift ? "sup" : "sub", word.html);
    last = std::move(word);
  }
  return lines;
}

bool starts_a_phrase(std::string_view text) {
  size_t at = 0;
  const auto first = static_cast<UChar32>(text.empty() ? 0 : next_character(text, at));
  return !u_isalpha(first) || u_isupper(first);
}

/// The blocks of running text, if the page is set in columns of them. Their lines are long, and
/// begin within a sentence, where the cells of a table's column each begin anew.
std::vector<Box> columns_of_prose(std::span<const Box> lines) {
  constexpr size_t kShortLineBytes = 25;
  std::vector<Box> blocks;
  for (size_t first = 0, end = 0; first < lines.size(); first = end) {
    Box block = lines[first];
    size_t running = 0;
    for (end = first + 1; end < lines.size() && lines[end].block == block.block; ++end) {
      running += lines[end - 1].html.size() > kShortLineBytes && !starts_a_phrase(lines[end].html);
      block.bottom = lines[end].bottom;
    }
    if (3 * running >= end - first) blocks.push_back(std::move(block));
  }
  for (size_t i = 0; i < blocks.size(); ++i) {
    for (size_t j = 0; j < i; ++j) {
      if (blocks[i].is_level_with(blocks[j])) return blocks;
    }
  }
  return {};
}

std::vector<Band> rows_of(std::span<const Box> lines) {
  const std::vector<Box> prose = columns_of_prose(lines);
  std::vector<Band> rows;
  Band loose;
  for (const Box& line : lines) {
    if (std::ranges::binary_search(prose, line.block, {}, &Box::block)) {
      rows.push_back({&line});
    } else {
      loose.push_back(&line);
    }
  }
  std::ranges::stable_sort(loose, {}, [](const Box* line) { return line->top + line->bottom; });
  for (const Box* first = nullptr; const Box* line : loose) {
    if (first == nullptr || line->top > first->top + first->height() / 2) {
      first = line;
      rows.emplace_back();
    }
    rows.back().insert(std::ranges::upper_bound(rows.back(), line->left, {}, &Box::left), line);
  }
  if (!prose.empty())
    std::ranges::stable_sort(rows, {}, [](const Band& row) { return row.front(); });
  return rows;
}

/// The mark of an item in a list stands apart too, and is no cell.
bool has_cells(const Band& row) {
  const std::string& first = row.front()->html;
  const bool is_a_mark = !has_words(first) || first.ends_with('.') || first.ends_with(')');
  return row.size() > 2 || (row.size() == 2 && !(is_a_mark && first.size() <= 5));
}

/// The fullest row shows where the columns are, and each cell goes to the nearest.
std::string table_of(std::span<const Band> rows) {
  const Band& columns = *std::ranges::max_element(rows, {}, &Band::size);
  std::string html = "<table>";
  for (const Band& row : rows) {
    html += "<tr>";
    auto cell = row.begin();
    for (auto column = columns.begin(); column != columns.end(); ++column) {
      const auto overlap = [&](const Box* other) {
        return std::min(other->right, (*cell)->right) - std::max(other->left, (*cell)->left);
      };
      const bool is_here = cell != row.end() && (row.end() - cell == columns.end() - column ||
                                                 overlap(column[0]) >= overlap(column[1]));
      html += "<td>" + (is_here ? (*cell++)->html : "");
    }
  }
  return html + "</table>";
}

}  // namespace

std::string html_of_page(std::string_view boxes) {
  const std::vector<Box> lines = lines_of(boxes);
  const std::vector<Band> rows = rows_of(lines);
  std::string html;
  for (size_t first = 0, end = 0; first < rows.size(); first = end) {
    const Box& line = *rows[first].back();
    end = first + 1;
    if (has_cells(rows[first])) {
      // A cell may go on for a line or two between the rows.
      for (size_t next = end; next < std::min(end + 3, rows.size()); ++next) {
        if (has_cells(rows[next])) end = next + 1;
      }
      html += table_of(std::span(rows).subspan(first, end - first));
      continue;
    }
    const bool goes_on = first > 0 && rows[first - 1].back()->block == line.block;
    if (!goes_on || rows[first].size() > 1 || html.size() < 2 || html.back() != '-' ||
        html.end()[-2] == ' ') {
      html += goes_on ? "<br>" : "<p>";
    } else if (!is_digit(html.end()[-2]) && !starts_a_phrase(line.html)) {
      html.pop_back();  // It only parted a word.
    }
    for (const Box* part : rows[first]) html += part->html + (part == &line ? "" : " ");
  }
  return html;
}

}  // namespace kvgraft::knowledge::documents
