#include "tables/name_list.h"

#include <optional>
#include <string>
#include <unordered_set>

#include "base/error.h"
#include "base/file.h"
#include "base/log.h"

namespace kvgraft::knowledge::tables {
namespace {

constexpr size_t kListChunkBytes = size_t{256} << 10;
/// Beyond these, a value may be listed twice, which costs less than looking for it.
constexpr size_t kMostRemembered = 100'000;

bool offer_stored(const std::filesystem::path& list, NameFinder& finder) try {
  File file = File::open(list);
  std::string chunk(kListChunkBytes, '\0');
  for (size_t kept = 0;;) {
    chunk.resize(std::max(chunk.size(), 2 * kept));
    const size_t read = file.read(std::as_writable_bytes(std::span(chunk)).subspan(kept));
    if (read == 0) return kept == 0;
    const std::string_view rest = finder.offer_list({chunk.data(), kept + read});
    kept = rest.size();
    std::char_traits<char>::move(chunk.data(), rest.data(), kept);
  }
} catch (const Error&) {
  return false;
}

/// Gives up at its first failure, since the list only saves time.
class ListWriter {
 public:
  explicit ListWriter(const std::filesystem::path& list) {
    if (!list.empty()) attempt([&] { file_.emplace(list); });
  }

  void write(std::string_view entries, bool are_the_last) {
    if (file_) attempt([&] { file_->write(bytes_of(entries)); });
    if (file_ && are_the_last) attempt([&] { file_->commit(); });
  }

 private:
  void attempt(const std::function<void()>& step) try { step(); } catch (const Error& error) {
    log::debug("{}", error.what());
    file_.reset();
  }

  std::optional<AtomicFile> file_;
};

}  // namespace

void offer_names(const std::filesystem::path& list,
                 const std::function<void(const Visit&)>& for_each_value, NameFinder& finder) {
  if (!list.empty() && offer_stored(list, finder)) return;
  ListWriter writer(list);
  std::unordered_set<std::string> seen;
  std::string entries;
  const auto flush = [&](bool are_the_last) {
    finder.offer_list(entries);
    writer.write(entries, are_the_last);
    entries.clear();
  };
  for_each_value([&](std::string_view value) {
    if (seen.size() < kMostRemembered && !seen.emplace(value).second) return;
    NameFinder::append_to_list(entries, value);
    if (entries.size() >= kListChunkBytes) flush(false);
  });
  flush(true);
}

}  // namespace kvgraft::knowledge::tables
