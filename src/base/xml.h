#pragma once

#include <libxml/tree.h>
#include <libxml/xpath.h>

#include <memory>
#include <string>
#include <string_view>
#include <vector>

namespace kvgraft {

/// An XML document that is searched by XPath and changed in place. Paths and names use the prefixes
/// that its root declares; a path with any other finds nothing. It expands no entity, and fetches
/// nothing. A node lasts as long as its document, even once it is removed.
class Xml {
 public:
  using Node = xmlNode*;

  /// Throws InvalidInput, with `name` in the message.
  Xml(std::string_view bytes, std::string_view name);

  /// In the document's order. A relative path starts at `from`.
  std::vector<Node> all(const std::string& path, Node from = nullptr) const;
  /// The string value of an expression, which is empty if it finds nothing.
  std::string text(const std::string& path, Node from = nullptr) const;
  int number(const std::string& path, Node from, int otherwise) const;

  void rename(Node node, const std::string& prefix, const std::string& name);
  void set_text(Node node, const std::string& text);
  void remove(Node node);
  /// Puts `markup` before `next`, and returns its innermost element.
  Node insert(Node next, std::string_view markup);
  static void move_after(Node previous, Node node);
  /// `node` may be another document's.
  void append_copy(Node parent, Node node);

  std::string bytes() const;

 private:
  using Result = std::unique_ptr<xmlXPathObject, void (*)(xmlXPathObject*)>;
  Result evaluate(const std::string& path, Node from) const;

  std::unique_ptr<xmlDoc, void (*)(xmlDoc*)> document_;
  std::unique_ptr<xmlXPathContext, void (*)(xmlXPathContext*)> context_;
  std::vector<std::unique_ptr<xmlNode, void (*)(xmlNode*)>> removed_;
};

}  // namespace kvgraft
