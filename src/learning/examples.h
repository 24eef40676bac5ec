#pragma once

#include <optional>
#include <span>
#include <string_view>
#include <vector>

#include "deposits/deposit.h"
#include "library/session.h"

/// The deposits that a model is shown before it writes code of its own.
namespace kvgraft::knowledge {

/// Whether it is a program that needs no file.
bool is_a_worked_example(const Deposit& deposit);

/// Such a deposit that has a third of the question's words, and was not rejected for it.
std::optional<Deposit> find_example(Session& session, std::string_view question);

/// A few different queries on this file, of deposits that come nearest first. The nearest is last.
std::vector<Task> example_queries(std::span<const Deposit> near, const std::filesystem::path& file);

/// Computes and stores the deposit's state, unless there is no room for it.
Usage capture(Session& session, const Deposit& deposit, Request base);

}  // namespace kvgraft::knowledge
