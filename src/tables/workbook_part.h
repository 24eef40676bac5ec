#pragma once

#include <memory>
#include <string>
#include <string_view>

struct _xmlTextReader;

namespace kvgraft::knowledge::tables {

/// Walks through one XML file of a workbook, which as a tree would take ten times its size. It
/// expands no entity and fetches nothing. Elements and attributes go by their names without the
/// prefix. Throws InvalidInput.
class WorkbookPart {
 public:
  WorkbookPart(std::string name, std::string bytes);
  WorkbookPart(const WorkbookPart&) = delete;
  WorkbookPart& operator=(const WorkbookPart&) = delete;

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
  std::string bytes_;
  std::unique_ptr<_xmlTextReader, void (*)(_xmlTextReader*)> reader_;
};

}  // namespace kvgraft::knowledge::tables
