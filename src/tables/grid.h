#pragma once

#include <cstddef>
#include <cstdint>
#include <deque>
#include <span>
#include <string>
#include <string_view>

/// The one reader of tables. A file becomes grids (table_file.h), a grid gets a header (header.h)
/// and its rows of data (data_rows.h), and each column a type (typing.h).
namespace kvgraft::knowledge::tables {

/// Of a file, and of the text in its cells.
inline constexpr uint64_t kMaxTableBytes = uint64_t{256} << 20;
inline constexpr size_t kMaxColumns = 2000;
inline constexpr size_t kMaxCells = 100'000'000;

/// The cells of a CSV file, a sheet or a JSON list as they were saved, without the blank rows.
class Grid {
 public:
  enum class Format { Csv, Json, Sheet };
  enum class Kind {
    Written,   ///< Text, which may spell any value.
    Number,    ///< A number by the file's own word, as JSON writes it.
    Fraction,  ///< Such a number, which the sheet shows as a percentage.
    Formula,   ///< The text of one that was saved without its result.
  };
  struct Field {
    std::string_view text;
    Kind kind = Kind::Written;
  };
  /// Where the grid keeps a field.
  struct Slot {
    uint32_t begin = 0;
    uint32_t size : 30 = 0;
    uint32_t kind : 2 = 0;
  };

  /// Slots may lie in `source`.
  explicit Grid(Format format, std::string source = {})
      : format(format), source_(std::move(source)) {}

  std::string_view source() const { return source_; }
  static Slot slot_in_source(size_t begin, size_t size) {
    return {static_cast<uint32_t>(begin), static_cast<uint32_t>(size)};
  }
  // These three throw InvalidInput past the limits.
  Slot keep(std::string_view text, Kind kind = Kind::Written);
  /// `number` is the row's line or place in the file.
  void add_row(size_t number, std::span<const Slot> cells, bool is_unclosed = false);
  void set(size_t row, size_t column, Slot cell);

  size_t size() const { return rows_.size(); }
  size_t cells() const { return slots_.size(); }
  /// With any empty cells at its end.
  size_t width(size_t row) const { return rows_[row].width; }
  size_t number(size_t row) const { return rows_[row].number; }
  bool follows_a_blank(size_t row) const { return rows_[row].follows_a_blank; }
  /// Whether a quote is opened in it and never closed.
  bool is_unclosed(size_t row) const { return rows_[row].is_unclosed; }

  /// Empty beyond the row's end.
  Field at(size_t row, size_t column) const {
    return column < width(row) ? field(slots_[rows_[row].first + column]) : Field();
  }
  /// Without the white space around it.
  std::string_view text(size_t row, size_t column) const;
  /// How many cells have a text, and how far they reach.
  size_t filled(size_t row) const;
  size_t extent(size_t row) const;
  /// Whether two rows have the same texts.
  bool repeats(size_t row, size_t other) const;

  /// As "line 4" or "cell C4", for messages.
  std::string place(size_t row) const;
  std::string place(size_t row, size_t column) const;

  Format format;
  std::string name;
  char delimiter = 0;
  bool is_hidden = false;

 private:
  struct Row {
    uint32_t first = 0;
    uint32_t width = 0;
    uint32_t number = 0;
    bool follows_a_blank = false;
    bool is_unclosed = false;
  };

  Field field(Slot slot) const {
    const char* begin = slot.begin < source_.size() ? source_.data() + slot.begin
                                                    : kept_.data() + (slot.begin - source_.size());
    return {{begin, slot.size}, static_cast<Kind>(slot.kind)};
  }
  void append(std::span<const Slot> cells);

  std::string source_;
  std::string kept_;
  std::deque<Slot> slots_;
  std::deque<Row> rows_;
  bool is_after_a_blank_ = false;
};

/// `text` without white space and invisible marks of any script at its ends.
std::string_view trim_cell(std::string_view text);

/// Throws InvalidInput if `count` is over kMaxCells.
void check_cell_count(size_t count);

}  // namespace kvgraft::knowledge::tables
