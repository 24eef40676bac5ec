#include "library/entry.h"

#include <fmt/format.h>

#include <array>

#include "base/hash.h"

namespace kvgraft {

std::string_view to_string(EntryKind kind) {
  return std::array{"solution", "document"}.at(static_cast<size_t>(kind));
}

namespace knowledge {

std::string entry_key(EntryKind kind, std::string_view identity) {
  return to_hex(Sha256().field(to_string(kind)).field(identity).finish()).substr(0, kKeyDigits);
}

std::string default_id(std::string_view key) {
  constexpr size_t kIdDigits = 12;
  return std::string(key.substr(0, kIdDigits));
}

std::string owner_of(std::string_view key, std::string_view digest) {
  return fmt::format("{}-{}", key, digest);
}

std::string_view key_of_owner(std::string_view owner) { return owner.substr(0, kKeyDigits); }

}  // namespace knowledge
}  // namespace kvgraft
