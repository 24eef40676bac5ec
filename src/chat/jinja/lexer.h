#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace kvgraft::chat::jinja {

struct Lexeme {
  enum class Kind {
    Data,           ///< Text between tags, after white space control.
    OpenOutput,     ///< `{{`
    OpenStatement,  ///< `{%`
    Close,          ///< `}}` or `%}`
    Name,
    Number,
    String,  ///< With its escapes decoded.
    Symbol,
    End,
  };

  Kind kind = Kind::End;
  std::string text;
  int line = 0;
};

/// Cuts a template up as Jinja does with `trim_blocks` and `lstrip_blocks`. The last lexeme is End.
std::vector<Lexeme> lex(std::string_view source);

}  // namespace kvgraft::chat::jinja
