#pragma once

#include <functional>
#include <map>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "chat/gbnf.h"
#include "chat/schema.h"

namespace kvgraft::chat {

/// Makes expressions for the values that a JSON schema allows, with properties in its order. What a
/// grammar cannot hold, such as most cases of `uniqueItems`, is for `Schema::violation` to find.
/// Throws InvalidInput for a schema that we cannot read, or that allows no value.
class ValueGrammar {
 public:
  /// With `own_quote`, strings stand unescaped between two of it, and keys have no quotes.
  ValueGrammar(Gbnf& rules, const Schema& schema, std::string own_quote = "");

  /// Any value that `node`, a part of the schema, allows.
  std::string value(const Json& node);

  /// The same for one of a node's alternatives. Nothing if it allows no value.
  std::optional<std::string> flat_value(const Json& flat);

  /// The unescaped text of a string that `flat` allows, then `end`.
  std::optional<std::string> raw_text(const Json& flat, const std::string& end);

  /// The strings that `flat` allows, in Python's single quotes. It has none for a pattern or a
  /// format, which only JSON's quotes can hold.
  std::string single_quoted(const Json& flat) const;

  /// The members of a flat object, with `separator` between them. `member` makes one from its key,
  /// or nothing for any key, and its schema.
  using Member =
      std::function<std::string(const std::optional<std::string>& key, const Json& node)>;
  std::string members(const Json& flat, const Member& member, const std::string& separator);

 private:
  std::optional<std::string> listed(const Json& flat);
  std::string written(const Json& value) const;
  std::string string(const Json& flat);
  std::string array(const Json& flat);
  std::optional<std::string> distinct_items(const Json& flat, Count count);
  std::string object(const Json& flat);

  Gbnf& rules_;
  const Schema& schema_;
  std::string own_quote_;
  std::map<std::string, std::string> names_;  ///< Of the rules for nodes, by their text.
  std::vector<std::pair<std::string, Json>> undefined_;
  bool is_defining_ = false;
};

/// A grammar for JSON that fits a schema.
std::string json_grammar(const Json& schema);

/// Throws InvalidInput if a reply that followed a schema's grammar still breaks the schema.
void check_reply(const Json& schema, std::string_view text);

}  // namespace kvgraft::chat
