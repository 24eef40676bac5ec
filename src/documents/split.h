#pragma once

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

/// A part of a document that can be read alone.
struct Piece {
  std::string title;     ///< The document's, then the headings above it: "Guide > Install".
  std::string location;  ///< As in Source.
  std::string text;

  /// What a model and the user see: the text, under the title unless it opens with it.
  std::string shown() const;

  bool operator==(const Piece&) const = default;
};

using TokenCounter = std::function<size_t(std::string_view)>;

/// Cuts at every page and heading, and then at the strongest breaks until each piece is shown in
/// at most `max_tokens`. Only white space is lost, and a table repeats its header. Which break is
/// taken depends on the text at the break, not on how much precedes it, so an edit changes only the
/// pieces near it.
std::vector<Piece> split(const Reading& reading, size_t max_tokens, const TokenCounter& count);

/// Cuts all of a piece's text into paragraphs, with short ones joined and very long ones divided.
std::vector<std::string_view> paragraphs_of(std::string_view text,
                                            std::span<const Table> tables = {});

}  // namespace kvgraft::knowledge::documents
