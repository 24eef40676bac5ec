#pragma once

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

/// What an element of a markup language does to the text in it.
enum class Role {
  Inline,
  Spaced,  ///< It stands apart from its neighbours, as a button does.
  Line,
  Block,
  Heading,
  Preformatted,
  Table,
  Row,
  Cell,
  Raised,
  Lowered,
  Struck,
  Title,  ///< Of the document.
  Unseen,
};

struct Element {
  Role role = Role::Inline;
  int level = 1;       ///< Of a heading.
  size_t columns = 1;  ///< That a cell spans.
  size_t rows = 1;
  bool is_header = false;  ///< Whether a cell is.
  std::string mark;        ///< Stands before its first text, on the same line.
};

/// Turns nested elements and their text into plain lines.
///
/// No number may change on the way. So a table's row is one line, with " | " between its cells,
/// empty ones too; raised text follows '^'; and struck text stands between "~~".
/// Throws InvalidInput past the limits on nesting and size.
class Layout {
 public:
  /// What `Reading::origins` count: the lines that `at_line` tells of, or else paragraphs.
  enum class Unit { Line, Paragraph };

  explicit Layout(Unit unit);

  void open(const Element& element);
  void close();
  void write(std::string_view text);
  /// Takes back the text of the innermost open element, if it has at most `max_bytes`.
  void retract(size_t max_bytes);

  void at_line(size_t line);
  void note_unread(std::string_view cause);
  Reading finish() &&;

 private:
  /// What must stand before the next character. A wider gap replaces a narrower one.
  enum class Gap { None, Space, Line, Paragraph };

  struct Open {
    Element element;
    size_t text_before = 0;
    // These come from the elements around it too.
    Role style = Role::Inline;  // Raised, Lowered or Struck.
    Role mode = Role::Inline;   // Preformatted, Title or Unseen.
  };

  struct Grid {
    size_t column = 0;
    size_t written_column = 0;
    std::vector<size_t> covered;  // For each column, how many more rows a cell above spans.
    size_t header_rows = 0;       // Until the first other row.
    bool in_header = true;
    bool row_is_header = true;
    bool row_has_text = false;
    bool in_cell = false;  // False as well once a cell holds more than a line can.
  };

  void begin_cell(Grid& grid);
  void end_row(Grid& grid);
  void leave(Gap gap);
  void put(char32_t character);
  void put_gap(char32_t next);
  void end_style(char32_t next);
  void start_line();

  Unit unit_;
  Reading reading_;
  std::vector<Open> open_{1};
  std::vector<Grid> grids_;  // Of the open tables.
  Gap gap_ = Gap::None;
  std::string marks_;  // That wait for text.
  Role written_style_ = Role::Inline;
  size_t position_ = 1;  // In `unit_`.
  bool has_title_ = false;
};

}  // namespace kvgraft::knowledge::documents
