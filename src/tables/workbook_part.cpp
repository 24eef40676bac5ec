#include "tables/workbook_part.h"

#include <libxml/xmlreader.h>

#include "base/error.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

std::string_view view_of(const xmlChar* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

}  // namespace

WorkbookPart::WorkbookPart(std::string name, std::string bytes)
    : name_(std::move(name)),
      bytes_(std::move(bytes)),
      reader_(xmlReaderForMemory(bytes_.data(), static_cast<int>(bytes_.size()), nullptr, nullptr,
                                 XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING),
              xmlFreeTextReader) {}

bool WorkbookPart::step() {
  const int status = reader_ && !bytes_.empty() ? xmlTextReaderRead(reader_.get()) : -1;
  if (status < 0 ||
      (status > 0 && xmlTextReaderNodeType(reader_.get()) == XML_READER_TYPE_DOCUMENT_TYPE))
    fail(ErrorKind::InvalidInput, "its part {} is missing or damaged", excerpt(name_));
  return status > 0;
}

bool WorkbookPart::has_ended(int within) const {
  return within >= 0 && depth() == within &&
         (xmlTextReaderIsEmptyElement(reader_.get()) == 1 ||
          xmlTextReaderNodeType(reader_.get()) == XML_READER_TYPE_END_ELEMENT);
}

bool WorkbookPart::next(int within) {
  while (!has_ended(within) && step()) {
    if (xmlTextReaderNodeType(reader_.get()) == XML_READER_TYPE_ELEMENT) return true;
  }
  return false;
}

bool WorkbookPart::is(std::string_view name) const {
  return view_of(xmlTextReaderConstLocalName(reader_.get())) == name;
}

int WorkbookPart::depth() const { return xmlTextReaderDepth(reader_.get()); }

std::string WorkbookPart::attribute(std::string_view name) const {
  const xmlNode* element = xmlTextReaderCurrentNode(reader_.get());
  for (const xmlAttr* one = element->properties; one != nullptr; one = one->next) {
    if (view_of(one->name) == name && one->children != nullptr)
      return std::string(view_of(one->children->content));
  }
  return "";
}

std::string WorkbookPart::text() {
  std::string all;
  for (const int own = depth(); !has_ended(own) && step();) {
    if (xmlTextReaderNodeType(reader_.get()) != XML_READER_TYPE_COMMENT)
      all += view_of(xmlTextReaderConstValue(reader_.get()));
  }
  return all;
}

}  // namespace kvgraft::knowledge::tables
