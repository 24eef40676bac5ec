// Workbooks as other programs than Excel write them, and damaged ones. tests/e2e has real ones.

#include "base/archive.h"
#include "tables/fixture.h"

namespace kvgraft::knowledge {
namespace {

std::string workbook(std::string_view sheet, std::string_view prologue = "") {
  return zip(
      {{"xl/workbook.xml",
        R"(<x:workbook xmlns:x="x" xmlns:r="r"><x:sheets><x:sheet name="t" r:id="a"/>
                  <x:sheet name="chart" r:id="b"/></x:sheets></x:workbook>)"},
       {"xl/_rels/workbook.xml.rels",
        R"(<all><one Id="a" Type="/worksheet" Target="/xl/Sheet.xml"/>
                  <one Id="s" Type="/sharedStrings" Target="strings.xml"/>
                  <one Id="f" Type="/styles" Target="styles.xml"/></all>)"},
       {"xl/strings.xml", "<sst><si/><si><t>東京</t><rPh><t>とうきょう</t></rPh></si></sst>"},
       {"xl/styles.xml",
        R"(<all><numFmts><numFmt numFmtId="164" formatCode="[$-409]d\ mmm;@"/>
                  <numFmt numFmtId="165" formatCode="[h]:mm"/></numFmts>
                  <cellStyleXfs><xf numFmtId="14"/></cellStyleXfs>
                  <cellXfs><xf/><xf numFmtId="164"/><xf numFmtId="165"/></cellXfs></all>)"},
       {"xl/sheet.xml", fmt::format("{}<sheet>{}</sheet>", prologue, sheet)}});
}

std::string cell_read(std::string_view cell) {
  return answer(workbook(fmt::format(
                    R"(<row><c t="inlineStr"><is><t>v</t></is></c></row><row>{}</row>)", cell)),
                "SELECT v FROM t");
}

TEST(Workbook, HasCellsOfEachKind) {
  EXPECT_EQ(cell_read(R"(<c t="s"><v>1</v></c>)"), "東京");
  EXPECT_EQ(cell_read(R"(<c t="str"><f>A1</f><v>a &amp; b</v></c>)"), "a & b");
  EXPECT_EQ(cell_read(R"(<c><v>46034</v></c>)"), "46034");
  EXPECT_EQ(cell_read(R"(<c s="1"><v>46034</v></c>)"), "2026-01-12");
  EXPECT_EQ(cell_read(R"(<c s="1"><v>46034.999999999</v></c>)"), "2026-01-13");
  EXPECT_EQ(cell_read(R"(<c s="2"><v>1.5</v></c>)"), "1.5");
  EXPECT_EQ(cell_read(R"(<c t="d"><v>2026-01-12T10:00:00</v></c>)"), "2026-01-12 10:00:00");
  EXPECT_EQ(cell_read(R"(<c><v>1.2E-7</v></c>)"), "1.2e-07");
}

TEST(Workbook, CountsAMergedNumberOnce) {
  const std::string file = workbook(
      R"(<row><c t="str"><v>k</v></c><c t="str"><v>n</v></c></row>
         <row><c t="str"><v>a</v></c><c><v>5</v></c></row><row><c t="str"><v>b</v></c></row>
         <mergeCell ref="B2:B3"/>)");
  EXPECT_EQ(answer(file, "SELECT sum(n), count(*) FROM t"), "5, 2");
}

TEST(Workbook, IsRefusedIfItIsDamaged) {
  EXPECT_THAT(cell_read(R"(<c t="s"><v>2</v></c>)"), IsRefusedFor("lacks some of its strings"));
  EXPECT_THAT(cell_read(R"(<c r="ZZZZ2"><v>2</v></c>)"), IsRefusedFor("a cell called"));
  EXPECT_THAT(cell_read(R"(<c r="XFD2"><v>2</v></c>)"), IsRefusedFor("over 2000 columns"));
  EXPECT_THAT(cell_read("<c>"), IsRefusedFor("xl/Sheet.xml is missing or damaged"));
  EXPECT_THAT(answer(workbook("&e;", R"(<!DOCTYPE s [<!ENTITY e "x">]>)"), ""),
              IsRefusedFor("damaged"));
  EXPECT_THAT(answer(workbook(""), ""), IsRefusedFor("it is empty"));
  EXPECT_THAT(answer(zip({{"content.xml", "<a/>"}}), ""), IsRefusedFor("not an .xlsx workbook"));
}

}  // namespace
}  // namespace kvgraft::knowledge
