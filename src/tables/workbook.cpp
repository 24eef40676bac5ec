#include "tables/workbook.h"

#include <algorithm>
#include <charconv>
#include <cmath>
#include <filesystem>
#include <map>
#include <ranges>

#include "base/archive.h"
#include "base/cancel.h"
#include "base/error.h"
#include "base/size.h"
#include "base/text.h"
#include "tables/amounts.h"
#include "tables/workbook_part.h"
#include "values/dates.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr std::string_view kZipMagic = "PK\3\4";
/// Of .xls files, and of .xlsx files that have a password.
constexpr std::string_view kCompoundMagic = "\xD0\xCF\x11\xE0";

/// What a number format makes of a number.
struct Style {
  enum class Shows { Number, Decimals, Percentage, Date, Time };

  Shows shows = Shows::Number;
  size_t least_digits = 0;  ///< Of a format such as "00000", which pads a code.
};

Style style_of_code(std::string_view code) {
  using enum Style::Shows;
  std::string marks;  // Without literal text, colours and locales.
  for (size_t at = 0; at < code.size() && code[at] != ';'; ++at) {
    if (code[at] == '"' || code[at] == '[') {
      const size_t end = std::min(code.find(code[at] == '[' ? ']' : '"', at + 1), code.size());
      // "[h]:mm" is a duration, which stays a number of days.
      if (code[at] == '[' && code.find_first_not_of("hms", at + 1) == end) return {Decimals};
      at = end;
    } else if (std::string_view("\\_*").find(code[at]) != code.npos) {
      ++at;
    } else {
      marks += is_upper(code[at]) ? static_cast<char>(code[at] | ' ') : code[at];
    }
  }
  const auto has = [&](const char* any) { return marks.find_first_of(any) != marks.npos; };
  if (has("yd") || (has("m") && !has("hs0#"))) return {Date};
  if (has("hs")) return {Time};
  if (has("%")) return {Percentage};
  if (has(".")) return {Decimals};
  return {Number, marks.find_first_not_of('0') == marks.npos ? marks.size() : 0};
}

/// The formats that a workbook need not define.
Style built_in_style(uint64_t id) {
  using enum Style::Shows;
  const auto is_in = [&](uint64_t first, uint64_t last) { return id >= first && id <= last; };
  if (is_in(18, 21) || is_in(32, 33) || id == 45 || id == 47) return {Time};
  if (is_in(14, 22) || is_in(27, 36) || is_in(50, 58)) return {Date};
  if (is_in(9, 10)) return {Percentage};
  return {id == 2 || id == 4 || is_in(7, 8) || is_in(39, 40) || is_in(43, 44) ? Decimals : Number};
}

/// Undoes the "_x000D_" by which a workbook writes a control character.
std::string unescaped(std::string text) {
  if (text.find("_x") == text.npos) return text;
  std::string plain;
  for (size_t at = 0; at < text.size(); ++at) {
    const std::string_view escape = std::string_view(text).substr(at, 7);
    unsigned code = 0;
    if (escape.size() == 7 && escape.starts_with("_x00") && escape.back() == '_' &&
        std::from_chars(&escape[2], &escape[6], code, 16).ptr == &escape[6]) {
      if (code != '\r') append_character(plain, code);
      at += 6;
    } else {
      plain += text[at];
    }
  }
  return plain;
}

/// The runs of a string, without their phonetic readings.
std::string string_in(WorkbookPart& xml) {
  std::string text;
  for (const int depth = xml.depth(); xml.next(depth);) {
    if (xml.is("t")) {
      text += xml.text();
    } else if (xml.is("rPh")) {
      xml.text();
    }
  }
  return unescaped(std::move(text));
}

struct Address {
  size_t column = 0;  ///< From 0.
  size_t row = 0;     ///< From 1.
};

Address address_of(std::string_view name) {
  constexpr size_t kMostLetters = 3;
  Address address;
  size_t at = 0;
  for (; at < std::min(name.size(), kMostLetters) && is_upper(name[at]); ++at)
    address.column = 26 * address.column + (name[at] - 'A' + 1);
  const std::optional<uint64_t> row = parse_count(name.substr(at));
  if (at == 0 || !row) fail(ErrorKind::InvalidInput, "it has a cell called '{}'", excerpt(name));
  return {address.column - 1, *row};
}

class Workbook {
 public:
  Workbook(std::string_view bytes, std::stop_token cancel) : cancel_(std::move(cancel)) {
    const auto is_markup = [](std::string_view name) {
      return name.ends_with(".xml") || name.ends_with(".rels");
    };
    for (auto& [name, content] : unzip(bytes, kMaxTableBytes, is_markup))
      parts_[fold_case(name)] = std::move(content);
  }

  std::vector<Grid> read() && {
    if (!parts_.contains("xl/workbook.xml"))
      fail(ErrorKind::InvalidInput, "it is not an .xlsx workbook; save it as one");
    std::map<std::string, std::string> worksheets;
    for (WorkbookPart xml = part("xl/_rels/workbook.xml.rels"); xml.next();) {
      const std::string type = xml.attribute("Type");
      const std::string target = (std::filesystem::path("/xl") / xml.attribute("Target"))
                                     .lexically_normal()
                                     .relative_path();
      if (type.ends_with("/worksheet")) worksheets[xml.attribute("Id")] = target;
      if (!parts_.contains(fold_case(target))) continue;
      if (type.ends_with("/sharedStrings")) read_strings(target);
      if (type.ends_with("/styles")) read_styles(target);
    }
    WorkbookPart xml = part("xl/workbook.xml");
    std::vector<std::pair<Grid, std::string>> sheets;
    while (xml.next()) {
      const auto is_set = [&](const char* flag) {
        return xml.attribute(flag) == "1" || xml.attribute(flag) == "true";
      };
      counts_from_1904_ |= xml.is("workbookPr") && is_set("date1904");
      awaits_calculation_ |= xml.is("calcPr") && is_set("fullCalcOnLoad");
      const auto target = worksheets.extract(xml.is("sheet") ? xml.attribute("id") : "");
      if (!target) continue;
      Grid& grid = sheets.emplace_back(Grid(Grid::Format::Sheet), target.mapped()).first;
      grid.name = unescaped(xml.attribute("name"));
      grid.is_hidden = xml.attribute("state").ends_with("idden");
    }
    std::vector<Grid> grids;
    for (auto& [grid, target] : sheets) {
      read_sheet(target, grid);
      check_cell_count(cells_ += grid.cells());
      if (grid.size() > 0) grids.push_back(std::move(grid));
    }
    return grids;
  }

 private:
  /// Each can be had once.
  WorkbookPart part(const std::string& name) {
    return {name, std::exchange(parts_[fold_case(name)], {})};
  }

  void read_strings(const std::string& name) {
    for (WorkbookPart xml = part(name); xml.next();) {
      if (xml.is("si")) strings_.push_back(string_in(xml));
      throw_if_cancelled(cancel_);
    }
  }

  void read_styles(const std::string& name) {
    std::map<std::string, Style> defined;
    for (WorkbookPart xml = part(name); xml.next();) {
      const bool is_used = xml.is("cellXfs");
      if (!is_used && !xml.is("numFmts")) continue;
      for (const int depth = xml.depth(); xml.next(depth);) {
        const std::string id = xml.attribute("numFmtId");
        if (xml.is("numFmt")) defined[id] = style_of_code(xml.attribute("formatCode"));
        if (!is_used || !xml.is("xf")) continue;
        styles_.push_back(defined.contains(id) ? defined[id]
                                               : built_in_style(parse_count(id).value_or(0)));
      }
    }
  }

  /// Many cells may share one long string, so each is counted.
  Grid::Slot keep(Grid& grid, std::string_view text, Grid::Kind kind = Grid::Kind::Written) {
    text_bytes_ += text.size();
    if (text_bytes_ > kMaxTableBytes)
      fail(ErrorKind::InvalidInput, "its cells hold more than {}", format_size(kMaxTableBytes));
    return grid.keep(text, kind);
  }

  void read_sheet(const std::string& name, Grid& grid) {
    WorkbookPart xml = part(name);
    formulas_.clear();
    has_a_result_ = false;
    std::vector<Grid::Slot> cells;
    for (size_t number = 0; xml.next();) {
      if (xml.is("mergeCell")) fill_merged(xml.attribute("ref"), grid);
      if (!xml.is("row")) continue;
      throw_if_cancelled(cancel_);
      const size_t expected = number + 1;
      number = parse_count(xml.attribute("r")).value_or(expected);
      if (number != expected) grid.add_row(expected, {});
      cells.clear();
      size_t column = 0;
      for (const int depth = xml.depth(); xml.next(depth); ++column) {
        if (const std::string at = xml.attribute("r"); !at.empty()) column = address_of(at).column;
        const Grid::Slot cell = read_cell(xml, grid, {column, grid.size()});
        if (cell.size == 0) continue;
        cells.resize(std::max(cells.size(), column + 1));
        cells[column] = cell;
      }
      grid.add_row(number, cells);
    }
    // A program that cannot calculate saves 0 for each formula, and asks Excel to do so later.
    for (const auto& [at, formula] : has_a_result_ ? decltype(formulas_)() : std::move(formulas_))
      grid.set(at.row, at.column, keep(grid, formula, Grid::Kind::Formula));
  }

  /// `at` has the row's place in the grid.
  Grid::Slot read_cell(WorkbookPart& xml, Grid& grid, Address at) {
    const std::string type = xml.attribute("t");
    const uint64_t style = parse_count(xml.attribute("s")).value_or(0);
    std::string value;
    std::string formula;
    for (const int depth = xml.depth(); xml.next(depth);) {
      if (xml.is("f")) {
        formula = '=' + xml.text();
      } else if (xml.is("v")) {
        value = xml.text();
      } else if (xml.is("is")) {
        value = string_in(xml);
      }
    }
    if (!formula.empty() && value.empty() && type != "str")
      return keep(grid, formula, Grid::Kind::Formula);
    if (!formula.empty() && value == "0" && awaits_calculation_) {
      formulas_.emplace_back(at, formula);
    } else {
      has_a_result_ |= !formula.empty();
    }
    if (value.empty()) return {};
    if (type == "s") {
      const uint64_t index = parse_count(value).value_or(strings_.size());
      if (index >= strings_.size()) fail(ErrorKind::InvalidInput, "it lacks some of its strings");
      return keep(grid, strings_[index]);
    }
    if (type == "b") return keep(grid, value == "0" || value == "false" ? "FALSE" : "TRUE");
    if (!type.empty() && type != "n") return keep(grid, value);
    return keep_number(grid, value, style < styles_.size() ? styles_[style] : Style());
  }

  Grid::Slot keep_number(Grid& grid, std::string text, Style style) {
    using enum Style::Shows;
    const std::optional<Amount> number = read_amount({text, Grid::Kind::Number});
    if (!number) return keep(grid, text);
    constexpr double kDaysTo9999 = 2'957'000;
    if (style.shows >= Date && number->value >= 0 && number->value < kDaysTo9999)
      return keep(grid, moment_of(number->value, style.shows == Date));
    // A spreadsheet keeps 15 digits, and shows none of the noise that it saves after them.
    if (!number->whole) text = fmt::format("{:.15g}", number->value);
    const bool is_digits = text.find_first_of(".e") == text.npos;
    if (is_digits && style.shows == Decimals) text += ".0";
    if (is_digits && number->value >= 0 && text.size() < style.least_digits)
      return keep(grid, std::string(style.least_digits - text.size(), '0') + text);
    return keep(grid, text, style.shows == Percentage ? Grid::Kind::Fraction : Grid::Kind::Number);
  }

  std::string moment_of(double days, bool has_a_date) const {
    using std::chrono::year;
    constexpr int64_t kDay = 86'400;
    const int64_t seconds = std::llround(days * kDay);
    const auto day = static_cast<int>(seconds / kDay);
    std::string time =
        fmt::format("{:02}:{:02}:{:02}", seconds % kDay / 3600, seconds / 60 % 60, seconds % 60);
    if (!has_a_date && day == 0) return time;
    // Excel takes 1900 for a leap year.
    const Day epoch =
        counts_from_1904_ ? year(1904) / 1 / 1 : year(1899) / 12 / (day < 60 ? 31 : 30);
    return to_string(days_after(epoch, day)) + (seconds % kDay == 0 ? "" : ' ' + time);
  }

  /// A label stands for each row that it spans. A number must not, or sums would count it twice.
  void fill_merged(std::string_view range, Grid& grid) {
    const size_t colon = range.find(':');
    if (colon == range.npos) return;
    const Address first = address_of(range.substr(0, colon));
    const Address last = address_of(range.substr(colon + 1));
    const auto rows = std::views::iota(size_t{0}, grid.size());
    const auto top =
        std::ranges::lower_bound(rows, first.row, {}, [&](size_t row) { return grid.number(row); });
    if (top == rows.end() || grid.number(*top) != first.row) return;
    const Grid::Field label = grid.at(*top, first.column);
    if (label.kind != Grid::Kind::Written || label.text.empty()) return;
    const std::string text(label.text);
    for (size_t row = *top + 1; row < grid.size() && grid.number(row) <= last.row; ++row)
      grid.set(row, first.column, keep(grid, text));
  }

  Members parts_;
  std::stop_token cancel_;
  uint64_t text_bytes_ = 0;
  size_t cells_ = 0;
  std::vector<std::string> strings_;
  std::vector<Style> styles_;
  bool counts_from_1904_ = false;
  bool awaits_calculation_ = false;
  std::vector<std::pair<Address, std::string>> formulas_;  // Of this sheet, whose result is 0.
  bool has_a_result_ = false;                              // Any other has one.
};

}  // namespace

bool looks_like_a_workbook(std::string_view bytes) {
  return bytes.starts_with(kZipMagic) || bytes.starts_with(kCompoundMagic);
}

std::vector<Grid> read_workbook(std::string_view bytes, const std::stop_token& cancel) {
  if (bytes.starts_with(kCompoundMagic)) {
    fail(ErrorKind::InvalidInput,
         "it is an .xls file, or has a password; save it as .xlsx without one");
  }
  return Workbook(bytes, cancel).read();
}

}  // namespace kvgraft::knowledge::tables
