#pragma once

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

struct archive;
struct _xmlTextReader;

namespace kvgraft::knowledge::tables {

inline constexpr uint64_t kMaxUnpackedBytes = uint64_t{512} << 20;

/// Walks through one XML file in a workbook, as it is unpacked. It expands no entity and fetches
/// nothing. Elements and attributes go by their names without the prefix. Throws InvalidInput.
class WorkbookPart {
 public:
  /// A part that is missing has no elements. Its size is taken from `allowance`.
  WorkbookPart(std::string_view workbook, std::string name, uint64_t& allowance);
  WorkbookPart(const WorkbookPart&) = delete;
  WorkbookPart& operator=(const WorkbookPart&) = delete;

  bool exists() const { return reader_ != nullptr; }

  /// Moves to the start of the next element. False at the end of the part, or of the element at the
  /// depth `within`.
  bool next(int within = -1);

  bool is(std::string_view name) const;
  int depth() const;
  /// Empty if there is none.
  std::string attribute(std::string_view name) const;
  /// All the text in the element.
  std::string text();

 private:
  bool step();
  bool has_ended(int within) const;

  std::string name_;
  uint64_t left_ = 0;  // Of the size that the zip file states.
  bool is_damaged_ = false;
  std::unique_ptr<archive, int (*)(archive*)> archive_;
  std::unique_ptr<_xmlTextReader, void (*)(_xmlTextReader*)> reader_;
};

}  // namespace kvgraft::knowledge::tables
