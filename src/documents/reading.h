#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <stop_token>
#include <string>
#include <string_view>
#include <vector>

/// From a file's bytes to its text and structure. What cannot be read is an Error that says why.
namespace kvgraft::knowledge::documents {

inline constexpr uint64_t kMaxFileBytes = uint64_t{256} << 20;
/// A longer line is data or minified code. HTML and PDF have no such limit.
inline constexpr size_t kMaxLineBytes = size_t{4} << 20;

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

struct Reading {
  std::string text;
  std::string title;
  std::vector<Heading> headings;
  std::vector<size_t> pages;   ///< Where each page begins in `text`. Empty but for PDF.
  std::vector<Lines> origins;  ///< For each line of `text`. Empty if its lines are the file's own.
  std::string unread;          ///< Which parts are missing from `text`, and why.
};

/// A file's bytes. It stops reading as soon as they turn out to be no document.
std::string load_document(const std::filesystem::path& path);

/// The extension of `name` and the first bytes give the format. The result has words and a title.
Reading read_document(std::string_view name, std::string_view bytes, const std::stop_token& cancel);

// One for each format.
Reading read_plain(std::string text);
Reading read_markdown(std::string text);
Reading read_html(std::string_view text);
Reading read_pdf(std::string_view bytes, const std::stop_token& cancel);

/// The first line of `text`, if it is short enough for a title.
std::string title_line(std::string_view text);

}  // namespace kvgraft::knowledge::documents
