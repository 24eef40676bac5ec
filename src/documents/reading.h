#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::knowledge::documents {

/// Of a file, of what it unpacks to, and of the text that is read from it.
inline constexpr uint64_t kMaxFileBytes = uint64_t{256} << 20;

struct Heading {
  size_t begin = 0;  ///< Its lines in `Reading::text`.
  size_t end = 0;
  int level = 1;
  std::string text;
};

struct Lines {
  size_t first = 0;  ///< Counted from 1.
  size_t last = 0;
};

/// A table in some text, as offsets. Its header is [begin, body), with the line end.
struct Table {
  size_t begin = 0;
  size_t body = 0;
  size_t end = 0;
};

/// A document's text and structure, whatever its format.
struct Reading {
  std::string text;
  std::string title;
  std::vector<Heading> headings;
  std::vector<Table> tables;
  std::vector<size_t> pages;   ///< Where each page or slide begins in `text`, if it has any.
  std::vector<Lines> origins;  ///< For each line of `text`. Empty if its lines are the file's own.
  std::string_view unit = "line";  ///< What `pages` or `origins` count.
  std::string unread;              ///< Which parts are missing from `text`, and why.
  std::string encoding = "UTF-8";  ///< That the text was decoded from.
};

}  // namespace kvgraft::knowledge::documents
