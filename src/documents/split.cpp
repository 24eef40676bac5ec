#include "documents/split.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <iterator>
#include <tuple>
#include <utility>

#include "base/hash.h"
#include "base/text.h"
#include "documents/tables.h"

namespace kvgraft::knowledge::documents {
namespace {

/// Prose has about 4.5. Longer text is cut without asking the tokenizer.
constexpr size_t kMostBytesPerToken = 5;
/// A section with less text under its headings joins the next.
constexpr size_t kLeastSectionBytes = 40;
constexpr size_t kMaxHeadingBytes = 120;
constexpr size_t kMaxTitleBytes = 240;
/// How much of the text after a break decides between equally strong breaks.
constexpr size_t kLotBytes = 64;
constexpr size_t kParagraphBytes = 400;
constexpr size_t kNoHeading = SIZE_MAX;

enum class Break { None, Word, Sentence, Line, SentenceAndLine, IndentedBlock, Block };

bool ends_sentence(std::string_view text) {
  if (text.ends_with('"') || text.ends_with(')')) text.remove_suffix(1);
  return text.ends_with('.') || text.ends_with('?') || text.ends_with('!') || text.ends_with("。");
}

/// What parts the text before `at` from the rest.
Break break_at(std::string_view text, size_t at) {
  const char previous = text[at - 1];
  if (previous != ' ' && previous != '\n') {
    return text.substr(0, at).ends_with("。") ? Break::Sentence : Break::None;
  }
  // Only the last of a run of blanks is a break, so that each run is looked back over once.
  const bool in_run = previous == ' ' && (text[at] == ' ' || text[at] == '\t');
  if (text[at] == '\n' || in_run) return Break::None;
  std::string_view before = text.substr(0, at - 1);
  before = before.substr(0, before.find_last_not_of(" \t") + 1);
  if (previous == ' ') return ends_sentence(before) ? Break::Sentence : Break::Word;
  if (!before.ends_with('\n')) return ends_sentence(before) ? Break::SentenceAndLine : Break::Line;
  return text[at] == ' ' || text[at] == '\t' ? Break::IndentedBlock : Break::Block;
}

/// The strongest break at least `margin` from both ends, or else the middle.
size_t best_cut(std::string_view text, size_t margin) {
  const size_t middle = text.size() / 2;
  size_t cut = truncate_utf8(text, middle).size();
  std::tuple<Break, Checksum, size_t> best{Break::Word, {}, 0};
  for (size_t at = std::max<size_t>(margin, 1); at + margin < text.size(); ++at) {
    const Break strength = break_at(text, at);
    if (strength < std::get<Break>(best)) continue;
    const std::tuple candidate(strength, checksum(bytes_of(text.substr(at, kLotBytes))),
                               std::min(at, text.size() - at));
    if (candidate > best) std::tie(best, cut) = std::pair(candidate, at);
  }
  return cut;
}

/// Without blank lines before it and white space after it. The first line keeps its indent.
std::string_view without_margins(std::string_view text) {
  const std::string_view core = trim(text);
  if (core.empty()) return {};
  const size_t first = core.data() - text.data();
  const size_t line = text.rfind('\n', first) + 1;
  return text.substr(line, first + core.size() - line);
}

class Splitter {
 public:
  Splitter(const Reading& reading, size_t max_tokens, const TokenCounter& count)
      : reading_(reading),
        text_(reading.text),
        headings_(reading.headings),
        max_tokens_(max_tokens),
        count_(count) {
    for (size_t i = 0; i < headings_.size(); ++i) {
      size_t parent = i == 0 ? kNoHeading : i - 1;
      while (parent != kNoHeading && headings_[parent].level >= headings_[i].level) {
        parent = parents_[parent];
      }
      parents_.push_back(parent);
    }
    // A header that takes half of a passage would leave too little room for the rows.
    std::ranges::copy_if(reading.tables, std::back_inserter(tables_), [&](const Table& table) {
      const std::string_view header = between(table.begin, table.body);
      return header.size() <= max_tokens * kMostBytesPerToken && count(header) <= max_tokens / 2;
    });
  }

  std::vector<Piece> run() && {
    size_t begin = 0;
    for (const size_t end : reading_.pages.empty() ? section_starts() : reading_.pages) {
      divide(between(std::exchange(begin, end), end));
    }
    divide(text_.substr(begin));
    return std::move(pieces_);
  }

 private:
  std::string_view between(size_t begin, size_t end) const {
    return text_.substr(begin, end - begin);
  }

  std::vector<size_t> section_starts() const {
    std::vector<size_t> starts;
    size_t body_begin = 0;
    size_t body_bytes = 0;
    for (const Heading& heading : headings_) {
      body_bytes += trim(between(std::exchange(body_begin, heading.end), heading.begin)).size();
      if (body_bytes < kLeastSectionBytes) continue;
      starts.push_back(heading.begin);
      body_bytes = 0;
    }
    return starts;
  }

  void divide(std::string_view part) {
    part = without_margins(part);
    if (part.empty()) return;
    const size_t begin = part.data() - text_.data();
    if (part.size() <= max_tokens_ * kMostBytesPerToken) {
      Piece piece{.title = title_of(begin, begin + part.size()),
                  .text = std::string(header_before(text_, tables_, begin)).append(part)};
      const bool is_indivisible = truncate_utf8(part, part.size() / 2).empty();
      if (is_indivisible || count_(piece.shown()) <= max_tokens_) {
        piece.location = location_of(begin, begin + part.size());
        return pieces_.push_back(std::move(piece));
      }
    }
    // The first bound avoids scraps. The second keeps the recursion shallow on any input.
    const size_t margin = std::max(std::min(max_tokens_ / 2, part.size() / 4), part.size() / 16);
    const size_t cut = best_cut(part, margin);
    divide(part.substr(0, cut));
    divide(part.substr(cut));
  }

  /// The headings above the first text of a part that is not itself a heading.
  std::string title_of(size_t begin, size_t end) const {
    auto next = std::ranges::upper_bound(headings_, begin, {}, &Heading::begin);
    while (next != headings_.begin() && next != headings_.end() && next->begin < end &&
           trim(between(next[-1].end, next->begin)).empty()) {
      ++next;
    }
    std::string path;
    size_t index = next == headings_.begin() ? kNoHeading : next - headings_.begin() - 1;
    for (; index != kNoHeading; index = parents_[index]) {
      if (headings_[index].text == reading_.title) continue;
      path.insert(0, " > " + excerpt(headings_[index].text, kMaxHeadingBytes));
    }
    return excerpt(excerpt(reading_.title, kMaxHeadingBytes) + path,
                   std::min(kMaxTitleBytes, max_tokens_ / 4));
  }

  /// Parts are located in order, so each line end is counted once.
  std::string location_of(size_t begin, size_t end) {
    const std::vector<size_t>& pages = reading_.pages;
    if (!pages.empty()) {
      return fmt::format("{} {}", reading_.unit,
                         std::ranges::upper_bound(pages, begin) - pages.begin());
    }
    const auto lines_at = [this](size_t offset) {
      line_ += std::ranges::count(between(std::exchange(counted_, offset), offset), '\n');
      return reading_.origins.empty() ? Lines{line_ + 1, line_ + 1} : reading_.origins[line_];
    };
    const size_t first = lines_at(begin).first;
    const size_t last = lines_at(end).last;
    if (first >= last) return fmt::format("{} {}", reading_.unit, first);
    return fmt::format("{}s {}-{}", reading_.unit, first, last);
  }

  const Reading& reading_;
  std::string_view text_;
  const std::vector<Heading>& headings_;
  std::vector<size_t> parents_;  ///< For each heading, the one that it stands under.
  std::vector<Table> tables_;
  size_t max_tokens_;
  const TokenCounter& count_;
  size_t counted_ = 0;
  size_t line_ = 0;  ///< Line ends before `counted_`.
  std::vector<Piece> pieces_;
};

}  // namespace

std::string Piece::shown() const {
  std::string_view first_line = std::string_view(text).substr(0, text.find('\n'));
  first_line.remove_prefix(std::min(first_line.find_first_not_of('#'), first_line.size()));
  return trim(first_line) == title ? text : title + "\n\n" + text;
}

std::vector<Piece> split(const Reading& reading, size_t max_tokens, const TokenCounter& count) {
  return Splitter(reading, max_tokens, count).run();
}

std::vector<std::string_view> paragraphs_of(std::string_view text, std::span<const Table> tables) {
  std::vector<std::string_view> paragraphs;
  size_t begin = 0;
  for (size_t at = kParagraphBytes; at + kParagraphBytes / 2 < text.size(); ++at) {
    // The longer it grows, the weaker a break will do.
    const size_t length = at - begin;
    if (length < kParagraphBytes) continue;
    const Break enough = length < 2 * kParagraphBytes && table_across(tables, at) ? Break::Line
                         : length < 2 * kParagraphBytes ? Break::IndentedBlock
                         : length < 3 * kParagraphBytes ? Break::Sentence
                                                        : Break::Word;
    if (break_at(text, at) < enough) continue;
    paragraphs.push_back(text.substr(std::exchange(begin, at), length));
  }
  paragraphs.push_back(text.substr(begin));
  return paragraphs;
}

}  // namespace kvgraft::knowledge::documents
