#include "tables/workbook_part.h"

#include <archive.h>
#include <archive_entry.h>
#include <libxml/xmlreader.h>

#include <new>

#include "base/error.h"
#include "base/size.h"
#include "base/text.h"

namespace kvgraft::knowledge::tables {
namespace {

std::string_view view_of(const xmlChar* text) {
  return text == nullptr ? "" : reinterpret_cast<const char*>(text);
}

/// Null if there is no such member.
archive_entry* seek_member(archive* zip, std::string_view bytes, std::string_view name) {
  constexpr int kMostMembers = 10'000;
  archive_read_support_format_zip_seekable(zip);
  int status = archive_read_open_memory(zip, bytes.data(), bytes.size());
  for (int count = 0; status >= ARCHIVE_WARN && count < kMostMembers; ++count) {
    archive_entry* member = nullptr;
    status = archive_read_next_header(zip, &member);
    if (status == ARCHIVE_EOF) return nullptr;
    const char* path = status < ARCHIVE_WARN ? nullptr : archive_entry_pathname(member);
    if (path != nullptr && fold_case(path) == fold_case(name)) return member;
  }
  fail(ErrorKind::InvalidInput, "it is damaged or cut off, or has over {} parts", kMostMembers);
}

}  // namespace

WorkbookPart::WorkbookPart(std::string_view workbook, std::string name, uint64_t& allowance)
    : name_(std::move(name)),
      archive_(archive_read_new(), archive_read_free),
      reader_(nullptr, xmlFreeTextReader) {
  if (!archive_) throw std::bad_alloc();
  archive_entry* member = seek_member(archive_.get(), workbook, name_);
  if (member == nullptr) return;
  // Each part costs a search, however small it is.
  const uint64_t size = std::max<uint64_t>(archive_entry_size(member), uint64_t{1} << 19);
  if (size > allowance) {
    fail(ErrorKind::InvalidInput, "it unpacks to more than the limit of {}",
         format_size(kMaxUnpackedBytes));
  }
  allowance -= size;
  left_ = size;
  const auto read = [](void* self, char* buffer, int room) {
    auto& part = *static_cast<WorkbookPart*>(self);
    const la_ssize_t count = archive_read_data(part.archive_.get(), buffer, room);
    part.is_damaged_ |= count < 0 || static_cast<uint64_t>(count) > part.left_;
    part.left_ -= count;
    return part.is_damaged_ ? -1 : static_cast<int>(count);
  };
  reader_.reset(xmlReaderForIO(read, nullptr, this, nullptr, nullptr,
                               XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING));
  if (!reader_) throw std::bad_alloc();
}

bool WorkbookPart::step() {
  const int status = reader_ ? xmlTextReaderRead(reader_.get()) : 0;
  if (status < 0 || is_damaged_ ||
      (status > 0 && xmlTextReaderNodeType(reader_.get()) == XML_READER_TYPE_DOCUMENT_TYPE))
    fail(ErrorKind::InvalidInput, "its part {} is damaged", excerpt(name_));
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
