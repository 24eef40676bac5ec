#include "base/xml.h"

#include <libxml/parser.h>
#include <libxml/xpathInternals.h>

#include <charconv>
#include <new>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft {
namespace {

constexpr int kQuietAndOffline = XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING;

const xmlChar* xml_chars(const std::string& text) {
  return reinterpret_cast<const xmlChar*>(text.c_str());
}

std::string taken_from_libxml(xmlChar* text) {
  const std::unique_ptr<xmlChar, void (*)(void*)> owned(text, xmlFree);
  if (!owned) throw std::bad_alloc();
  return reinterpret_cast<const char*>(text);
}

}  // namespace

Xml::Xml(std::string_view bytes, std::string_view name)
    : document_(xmlReadMemory(bytes.data(), static_cast<int>(bytes.size()), nullptr, nullptr,
                              kQuietAndOffline),
                xmlFreeDoc),
      context_(xmlXPathNewContext(document_.get()), xmlXPathFreeContext) {
  if (!document_ || document_->intSubset != nullptr)
    fail(ErrorKind::InvalidInput, "its part {} is missing or damaged", excerpt(name));
  if (!context_) throw std::bad_alloc();
  context_->error = [](void*, const xmlError*) {};
  for (const xmlNs* space = xmlDocGetRootElement(document_.get())->nsDef; space != nullptr;
       space = space->next) {
    xmlXPathRegisterNs(context_.get(), space->prefix, space->href);
  }
}

Xml::Result Xml::evaluate(const std::string& path, Node from) const {
  Node start = from != nullptr ? from : xmlDocGetRootElement(document_.get());
  return {xmlXPathNodeEval(start, xml_chars(path), context_.get()), xmlXPathFreeObject};
}

std::vector<Xml::Node> Xml::all(const std::string& path, Node from) const {
  const Result found = evaluate(path, from);
  if (!found || xmlXPathNodeSetIsEmpty(found->nodesetval)) return {};
  return {found->nodesetval->nodeTab, found->nodesetval->nodeTab + found->nodesetval->nodeNr};
}

std::string Xml::text(const std::string& path, Node from) const {
  const Result found = evaluate(path, from);
  return found ? taken_from_libxml(xmlXPathCastToString(found.get())) : "";
}

int Xml::number(const std::string& path, Node from, int otherwise) const {
  const std::string digits = text(path, from);
  std::from_chars(digits.data(), digits.data() + digits.size(), otherwise);
  return otherwise;
}

void Xml::rename(Node node, const std::string& prefix, const std::string& name) {
  xmlSetNs(node, xmlSearchNs(document_.get(), node, xml_chars(prefix)));
  xmlNodeSetName(node, xml_chars(name));
}

void Xml::set_text(Node node, const std::string& text) {
  while (node->children != nullptr) remove(node->children);
  xmlNodeAddContent(node, xml_chars(text));
}

void Xml::remove(Node node) {
  if (node->parent == nullptr) return;
  xmlUnlinkNode(node);
  removed_.emplace_back(node, xmlFreeNode);
}

Xml::Node Xml::insert(Node next, std::string_view markup) {
  Node node = nullptr;
  xmlParseInNodeContext(next->parent, markup.data(), static_cast<int>(markup.size()),
                        kQuietAndOffline, &node);
  if (node == nullptr) throw std::bad_alloc();
  xmlAddPrevSibling(next, node);
  while (node->children != nullptr) node = node->children;
  return node;
}

void Xml::move_after(Node previous, Node node) { xmlAddNextSibling(previous, node); }

void Xml::append_copy(Node parent, Node node) {
  xmlAddChild(parent, xmlDocCopyNode(node, document_.get(), 1));
}

std::string Xml::bytes() const {
  xmlChar* text = nullptr;
  int size = 0;
  xmlDocDumpMemoryEnc(document_.get(), &text, &size, "UTF-8");
  return taken_from_libxml(text);
}

}  // namespace kvgraft
