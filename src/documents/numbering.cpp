#include "documents/numbering.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <set>

#include "base/text.h"

namespace kvgraft::knowledge::documents {

std::string list_number(int number, char style) {
  constexpr std::pair<int, std::string_view> kRoman[] = {{100, "C"}, {90, "XC"}, {50, "L"},
                                                         {40, "XL"}, {10, "X"},  {9, "IX"},
                                                         {5, "V"},   {4, "IV"},  {1, "I"}};
  constexpr int kLetters = 26;
  if (number < 1 || number >= 400 || std::string_view("aAiI").find(style) == std::string_view::npos)
    return std::to_string(number);
  if (style == 'a' || style == 'A')
    return std::string((number - 1) / kLetters + 1,
                       static_cast<char>(style + (number - 1) % kLetters));
  std::string roman;
  for (const auto& [value, letters] : kRoman) {
    for (; number >= value; number -= value) roman += letters;
  }
  return style == 'i' ? fold_case(roman) : roman;
}

void write_run(Xml& word, Xml::Node next, const std::string& text) {
  word.set_text(word.insert(next, "<w:r><w:t xml:space='preserve'/></w:r>"), text);
}

void write_numbers(Xml& word, const Xml& numbering, const Xml& styles) {
  constexpr int kLevels = 9;
  const std::map<std::string, char> formats = {
      {"lowerLetter", 'a'}, {"upperLetter", 'A'}, {"lowerRoman", 'i'}, {"upperRoman", 'I'}};
  std::map<std::string, Xml::Node> style_by_id;
  for (Xml::Node style : styles.all("w:style"))
    style_by_id[styles.text("@w:styleId", style)] = style;
  std::map<int, std::array<std::optional<int>, kLevels>> counters;  // Lists may share them.
  std::set<std::pair<int, int>> begun;

  for (Xml::Node properties : word.all("//w:p/w:pPr[not(w:rPr/w:del)]")) {
    const auto inherited = [&](const std::string& path) {
      int value = word.number(path, properties, -1);
      std::string id = word.text("w:pStyle/@w:val", properties);
      for (int step = 0; value < 0 && step < kLevels && style_by_id.contains(id); ++step) {
        value = styles.number("w:pPr/" + path, style_by_id[id], -1);
        id = styles.text("w:basedOn/@w:val", style_by_id[id]);
      }
      return std::max(value, 0);
    };
    const int id = inherited("w:numPr/w:numId/@w:val");
    if (id == 0) continue;
    const int depth = std::min(inherited("w:numPr/w:ilvl/@w:val"), kLevels - 1);
    const std::string list = fmt::format("w:num[@w:numId = {}]", id);
    const int kind = numbering.number(list + "/w:abstractNumId/@w:val", nullptr, 0);
    const std::string own = fmt::format("w:abstractNum[@w:abstractNumId = {}]", kind);
    // A list overrides its kind, which may in turn be that of a style.
    const auto of_level = [&](int level, std::string_view name) {
      return fmt::format(
          "(({0}/w:lvlOverride | {1} | w:abstractNum[w:styleLink/@w:val = "
          "../{1}/w:numStyleLink/@w:val])/w:lvl[@w:ilvl = {2}]/w:{3}/@w:val)[last()]",
          list, own, level, name);
    };

    auto& counts = counters[kind];
    const auto start = [&](int level) {
      return numbering.number(of_level(level, "start"), nullptr, 0);
    };
    for (int level = 0; level < depth; ++level)
      counts[level] = counts[level].value_or(start(level));
    counts[depth] = counts[depth] ? std::min(*counts[depth], 1 << 30) + 1 : start(depth);
    if (begun.emplace(id, depth).second) {
      counts[depth] = numbering.number(
          fmt::format("{}/w:lvlOverride[@w:ilvl = {}]/w:startOverride/@w:val", list, depth),
          nullptr, *counts[depth]);
    }
    std::fill(counts.begin() + depth + 1, counts.end(), std::nullopt);

    std::string label = numbering.text(of_level(depth, "lvlText"));
    if (label.find('%') == label.npos || properties->next == nullptr) continue;
    for (int level = 0; level <= depth; ++level) {
      const auto format = formats.find(numbering.text(of_level(level, "numFmt")));
      if (const size_t at = label.find(fmt::format("%{}", level + 1)); at != label.npos)
        label.replace(at, 2,
                      list_number(*counts[level], format == formats.end() ? '1' : format->second));
    }
    write_run(word, properties->next, label + ' ');
  }
}

}  // namespace kvgraft::knowledge::documents
