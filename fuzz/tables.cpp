#include <set>

#include "base/archive.h"
#include "base/text.h"
#include "tables/table_file.h"
#include "tables/typing.h"
#include "tables/uses.h"
#include "target.h"

namespace kvgraft::fuzz {
namespace {

/// A mutated zip file would only fail its checksums, so markup is taken for a workbook's sheet.
std::string file_of(std::string_view input) {
  if (!input.starts_with('<')) return std::string(input);
  return zip(
      {{"xl/workbook.xml", R"(<a><sheet name="t" id="1"/><calcPr fullCalcOnLoad="1"/></a>)"},
       {"xl/_rels/workbook.xml.rels",
        R"(<a><r Id="1" Type="/worksheet" Target="s.xml"/><r Type="/styles" Target="f.xml"/></a>)"},
       {"xl/f.xml", R"(<cellXfs><xf/><xf numFmtId="22"/><xf numFmtId="9"/></cellXfs>)"},
       {"xl/s.xml", std::string(input)}});
}

void parse_table_file(std::string_view input) {
  using namespace knowledge::tables;
  for (const Grid& grid : read_grids(file_of(input), "t")) {
    const DataRows data = find_data_rows(grid);
    const TypedTable table = type_columns(grid, data);
    std::set<std::string> names;
    std::vector<const TypedColumn*> columns;
    for (size_t i = 0; i < table.columns.size(); ++i) {
      const TypedColumn& column = *columns.emplace_back(&table.columns[i]);
      require(!column.name.empty() && names.insert(fold_case(column.name)).second,
              "each column has a name of its own");
      for (const size_t row : data.rows) {
        const size_t place = data.headings[i].column;
        const std::string_view text = grid.text(row, place);
        require(text.empty() || column.read(grid.at(row, place)) != Cell() ||
                    (is_missing(text) && !column.notes.empty()),
                "a cell becomes null only if it stands for nothing, and with a note");
      }
    }
    adapted(repair_utf8(input.substr(input.rfind('\n') + 1)), {}, columns);
  }
}

}  // namespace

Target tables() {
  return {
      {("Report\n\nday;n;price;ok\n;;[EUR];\n31.01.2026;1.200;(2,50);ja\n3 Feb 26;-;7;nein\n"
        "Total;1.200;4,50;\nSELECT sum(t.n) FROM t WHERE ok IN ('ja') ORDER BY 1"),
       "a,\"b \"\"c\"\"\",a\r\n007,\"$1,200.00\",1/13/2026 2:05 PM\r\n1e5,12 kg,N/A\r\n",
       R"(<s><row r="2"><c r="B2" t="str"><v>a</v></c><c t="inlineStr"><is><t>b</t></is></c></row>
              <row><c s="1"><v>46034.5</v></c><c s="2"><v>0.5</v></c><c><f>A1</f><v>0</v></c></row>
              <mergeCell ref="B2:B3"/></s>)",
       R"([{"a": 1.5, "b": "1'200"}, {"a": NaN, "c": [1], "d": true}])",
       R"({"x": [1, 2], "y": [{"t": "2026-01-31T10:00:00+01:00"}]})"},
      parse_table_file};
}

}  // namespace kvgraft::fuzz
