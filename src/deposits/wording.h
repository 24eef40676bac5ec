#pragma once

#include <string>
#include <string_view>

/// When two questions are the same.
namespace kvgraft::knowledge {

/// A question without the differences that seldom change its answer: Unicode form, and for plain
/// prose also spacing and most letter case. It can never change; see `question_hash`.
std::string canonical_question(std::string_view question);

/// Whether nothing is meant by how the spacing and case of `asked` differ from those of `known`.
/// Typing all in one case is a style, unless `known` has a code like "AABB". Changing the case of
/// some words is not. If the `program` that answers `known` has its words in a string, only the
/// first letter and the question mark may differ.
bool differs_in_style_alone(std::string_view asked, std::string_view known,
                            std::string_view program);

/// Questions have the same key only if they have the same bytes, but for their line ends and the
/// space around them.
std::string deposit_key(std::string_view question);

/// The same for all questions that differ in style alone. Stores and buckets keep it without its
/// question, so it can never be derived anew: changing it would void their rejections.
std::string question_hash(std::string_view question);

}  // namespace kvgraft::knowledge
