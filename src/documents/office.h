#pragma once

#include <string_view>

#include "documents/reading.h"

namespace kvgraft::knowledge::documents {

// Documents that are zip files of XML. They are cited by paragraph, since they have no fixed pages.

Reading read_docx(std::string_view bytes);
Reading read_odt(std::string_view bytes);
Reading read_epub(std::string_view bytes);

}  // namespace kvgraft::knowledge::documents
