#pragma once

#include <cstddef>
#include <span>

/// Advice to the kernel about memory that something else owns. It may be ignored.
namespace kvgraft::pages {

/// Takes the whole pages within `range` out of resident memory. They then read as their file does,
/// or as zeros if they have none.
void release(std::span<const std::byte> range);

/// Asks for huge pages when `range` is first touched.
void prefer_huge(std::span<const std::byte> range);

/// Makes the pages of `range` resident, by writing to them.
void populate(std::span<std::byte> range);

}  // namespace kvgraft::pages
