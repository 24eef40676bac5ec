#pragma once

#include <cstddef>
#include <nlohmann/json.hpp>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/json.h"

namespace kvgraft::chat {

/// A JSON Schema. Everything that reads one goes through `alternatives`, so only this class follows
/// `$ref`, `allOf`, `anyOf` and `oneOf`. It throws InvalidInput, naming the keyword, for a schema
/// that is malformed or uses one that we cannot check.
class Schema {
 public:
  /// `root` must outlive this.
  explicit Schema(const Json& root) : root_(root) {}

  const Json& root() const { return root_; }

  /// What `node`, a part of the schema, allows, as flat schemas: each has one `type`, `enum` in
  /// place of `const`, and no reference or union at its top.
  std::vector<Json> alternatives(const Json& node) const;

  /// The keyword that `value` breaks, if any. Where an integer is wanted, 3.0 becomes 3.
  std::optional<std::string> violation(Json& value, const Json& node) const;

 private:
  /// As `alternatives`, but a `type` may be a list or absent. Throws once `copied_` passes `limit`.
  std::vector<Json> expand(const Json& node, size_t depth, size_t limit) const;
  const Json& resolve(const Json& reference) const;
  std::optional<std::string> flat_violation(Json& value, const Json& flat) const;
  std::optional<std::string> inner_violation(Json& value, const Json& flat) const;

  const Json& root_;
  mutable size_t copied_ = 0;  ///< In bytes, by all calls so far.
};

/// The schemas of an array's item and of an object's member, within a flat schema.
const Json& item_schema(const Json& flat, size_t index);
const Json& member_schema(const Json& flat, const std::string& key);

[[noreturn]] void refuse_keyword(std::string_view keyword, std::string_view problem);

}  // namespace kvgraft::chat
