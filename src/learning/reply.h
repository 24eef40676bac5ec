#pragma once

#include <string>
#include <string_view>
#include <vector>

/// Reading what a model wrote.
namespace kvgraft::knowledge {

enum class Language { Python, Sql };

/// `reply` from the end of any thoughts that stand in it between tags.
std::string_view without_thoughts(std::string_view reply);

/// The code that a reply may mean as its solution, the last first: its fenced blocks in that
/// language; or else those that name none; or else what it has without a fence.
std::vector<std::string> code_in(std::string_view reply, Language language);

/// The code of a reply that we opened with a fence.
std::string opened_code(std::string_view reply);

std::string fenced(std::string_view program, std::string_view language = "python");

}  // namespace kvgraft::knowledge
