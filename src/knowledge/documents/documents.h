#pragma once

#include <filesystem>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "knowledge/session.h"

/// Documents and their passages: what the rest of the layer needs of them.
namespace kvgraft::knowledge::documents {

struct Passage {
  Source source;
  double coverage = 0;  ///< See Hit.
};

std::string schema();
Json content(Library& library, const StoredEntry& entry);
/// Replaces the entry's passages, and returns the owners of state that is now stale.
std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
void reindex(Library& library);

/// Best first; empty to abstain.
std::vector<Passage> search(Library& library, std::string_view question, size_t limit);

/// A request whose prompt and owner are set.
Request request(Runtime& runtime, std::span<const Passage> passages,
                std::span<const Message> history, std::string_view question);

void add(Session& session, std::span<const std::filesystem::path> paths, const AddOptions& options,
         const std::function<void(const Added&)>& report);
Added add(Session& session, const Upload& upload, const AddOptions& options);

}  // namespace kvgraft::knowledge::documents
