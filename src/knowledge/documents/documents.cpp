#include "knowledge/documents/documents.h"

#include <nlohmann/json.hpp>

#include "base/error.h"

namespace kvgraft::knowledge::documents {
namespace {

[[noreturn]] void refuse() { fail(ErrorKind::Unavailable, "this build holds no documents"); }

}  // namespace

std::string schema() { return ""; }
Json content(Library&, const StoredEntry&) { refuse(); }
std::vector<std::string> put_content(Library&, const StoredEntry&, const Json&) { refuse(); }
std::vector<std::string> owners(Library&, const StoredEntry&) { refuse(); }
void erase(Library&, const StoredEntry&) { refuse(); }
void reindex(Library&) {}
std::vector<Passage> search(Library&, std::string_view, size_t) { return {}; }
Request request(Runtime&, std::span<const Passage>, std::span<const Message>, std::string_view) {
  refuse();
}
void add(Session&, std::span<const std::filesystem::path>, const AddOptions&,
         const std::function<void(const Added&)>&) {
  refuse();
}
Added add(Session&, const Upload&, const AddOptions&) { refuse(); }

}  // namespace kvgraft::knowledge::documents
