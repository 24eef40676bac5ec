#include <fmt/format.h>

#include <algorithm>
#include <fstream>
#include <nlohmann/json.hpp>
#include <numeric>
#include <ranges>

#include "answering/kinds.h"
#include "base/temp_dir.h"
#include "deposits/edits.h"
#include "documents/documents.h"
#include "library/records.h"
#include "target.h"
#include "upkeep/bundle.h"

namespace kvgraft::fuzz {
namespace {

using knowledge::Library;

/// An input that starts with this lists members, each as this mark, a name, a line end and the
/// contents. It is packed with a right manifest. Any other input is a tar file.
constexpr std::string_view kMember = "@member ";

const std::filesystem::path& bundle_path() {
  static const TempDir dir;
  static const std::filesystem::path path = dir / "bundle.tar";
  return path;
}

Library& empty_library() {
  static const TempDir dir;
  static Library library(dir.path(), "", knowledge::all_kinds());
  return library;
}

void write_members(std::string_view input) {
  store::ArchiveWriter archive(bundle_path());
  for (const auto range : std::views::split(input.substr(kMember.size()), kMember)) {
    const std::string_view member(range.begin(), range.end());
    const size_t name_end = member.find('\n');
    archive.add(std::string(member.substr(0, name_end)), member.substr(name_end + 1));
  }
  archive.commit();
}

/// Corrects the checksum of each header, so that mutations get past it.
void write_tar(std::string bytes) {
  for (size_t at = 0; at + 512 <= bytes.size(); at += 512) {
    if (bytes.compare(at + 257, 5, "ustar") != 0) continue;
    bytes.replace(at + 148, 8, 8, ' ');
    const auto* header = reinterpret_cast<const unsigned char*>(&bytes[at]);
    bytes.replace(at + 148, 6, fmt::format("{:06o}", std::accumulate(header, header + 512, 0)));
  }
  std::ofstream(bundle_path(), std::ios::binary) << bytes;
}

void parse_bundle(std::string_view input) {
  input.starts_with(kMember) ? write_members(input) : write_tar(std::string(input));
  const knowledge::Bundle bundle(bundle_path());
  std::vector<store::BlockId> seen;
  for (const auto& [id, header, owners] : bundle.blocks()) {
    require(bundle.read(id).header().id() == id, "a block is what its name says");
    require(header.start == 0 || std::ranges::count(seen, header.parent) == 1,
            "parents come first");
    seen.push_back(id);
  }

  Library& library = empty_library();
  const sqlite::Transaction undone(library.database());
  knowledge::Merged merged;
  for (const knowledge::Tombstone& removal : bundle.removals())
    merge_removal(library, removal, merged);
  for (const Json& record : bundle.records())
    merge_record(library, read_record(library, record), merged);
  for (const knowledge::StoredEntry& entry : library.list()) {
    require(record_of(library, entry).at("key") == entry.key, "an entry that came in can go out");
  }
}

void write_sample() {
  Library& library = empty_library();
  const sqlite::Transaction undone(library.database());
  knowledge::Deposit solution =
      knowledge::Deposit::of({.question = "1 + 1?", .answer = "2", .program = "print(2)"}, "2");
  knowledge::deposits::put(library, solution, {"ann"});
  const std::string key = knowledge::entry_key(EntryKind::Document, "owls.txt");
  const knowledge::StoredEntry owls = library.put(EntryKind::Document, key, "", "owls.txt");
  library.record(owls, knowledge::documents::event_of("", {"ann", "added"}));
  knowledge::documents::put(library, owls, {}, {{"Owls", "line 1", "Owls hunt at night."}});

  knowledge::BundleWriter bundle(bundle_path());
  for (knowledge::StoredEntry& entry : library.list()) {
    entry.updated_ms = 1;
    bundle.add_entry(entry.key, record_of(library, entry));
  }
  bundle.add_removal({std::string(knowledge::kKeyDigits, '0'), 1, "ann"});
  const auto scope = store::Scope::of("model", "");
  const store::Block first({scope, scope.root(), 0, {1, 2}});
  bundle.add_block(first, std::array{solution.owner()});
  bundle.add_block(store::Block({scope, first.header().id(), 2, {3}}), {});
  bundle.commit();
}

}  // namespace

Target bundles() {
  constexpr uint64_t kMaxBytes = 1 << 20;
  write_sample();
  const store::ArchiveReader archive(bundle_path());
  std::string members;
  for (const std::string& name : archive.names()) {
    members += fmt::format("{}{}\n{}", kMember, name, archive.read(name, kMaxBytes));
  }
  return {{read_file(bundle_path(), kMaxBytes), members}, parse_bundle};
}

}  // namespace kvgraft::fuzz
