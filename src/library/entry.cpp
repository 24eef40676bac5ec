#include "library/entry.h"

#include <fmt/format.h>
#include <pwd.h>
#include <unistd.h>

#include <algorithm>
#include <array>

#include "base/error.h"
#include "base/hash.h"
#include "base/text.h"

namespace kvgraft {

constexpr std::array<std::string_view, 5> kAttesters = {"import", "agent", "teacher", "check",
                                                        "person"};

std::string_view to_string(Attester attester) {
  return kAttesters.at(static_cast<size_t>(attester));
}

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

std::string hash_of_id(std::string_view id) {
  return to_hex(sha256(bytes_of(id))).substr(0, kKeyDigits);
}

std::string owner_of(std::string_view key, std::string_view digest) {
  return fmt::format("{}-{}", key, digest);
}

std::string_view key_of_owner(std::string_view owner) { return owner.substr(0, kKeyDigits); }

Attester attester_called(std::string_view name) {
  const auto* found = std::ranges::find(kAttesters, name);
  if (found == kAttesters.end()) fail(ErrorKind::Corrupt, "'{}' attests nothing", excerpt(name));
  return static_cast<Attester>(found - kAttesters.begin());
}

std::string author_called(std::string_view name) {
  if (name.empty()) {
    std::array<char, 4096> buffer{};
    passwd entry{};
    passwd* found = nullptr;
    ::getpwuid_r(::geteuid(), &entry, buffer.data(), buffer.size(), &found);
    return found != nullptr ? excerpt(found->pw_name) : fmt::format("user {}", ::geteuid());
  }
  std::string shown = excerpt(name, kMaxAuthorBytes);
  if (shown.empty() || !is_utf8(name) || shown != collapse_spaces(name) ||
      trim(name).find('\n') != name.npos) {
    fail(ErrorKind::InvalidInput, "a name is one line of at most {} bytes, not {:?}",
         kMaxAuthorBytes, truncate_utf8(name, kMaxAuthorBytes));
  }
  return shown;
}

}  // namespace knowledge
}  // namespace kvgraft
