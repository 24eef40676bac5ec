#pragma once

#include <filesystem>
#include <functional>
#include <span>

#include "library/session.h"

/// Ingestion; see `Knowledge::add`.
namespace kvgraft::knowledge::documents {

void add(Session& session, std::span<const std::filesystem::path> paths, const AddOptions& options,
         const std::function<void(const Added&)>& report);

Added add(Session& session, const Upload& upload, const AddOptions& options);

}  // namespace kvgraft::knowledge::documents
