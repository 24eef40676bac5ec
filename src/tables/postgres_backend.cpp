#include "tables/postgres_backend.h"

#include <algorithm>

#include "base/edits.h"
#include "base/error.h"
#include "base/text.h"
#include "library/words.h"
#include "tables/postgres_session.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::tables {
namespace {

/// Other tables' columns are searched for a value only where that reads at most 8 MB each.
constexpr std::string_view kCatalogQuery = R"sql(
SELECT c.oid::regclass::text, c.relname, a.attname, quote_ident(a.attname),
       format_type(a.atttypid, NULL),
       t.typcategory IN ('S', 'E') AND c.relkind IN ('r', 'm') AND c.relpages <= 1000
FROM pg_catalog.pg_class c JOIN pg_catalog.pg_namespace n ON n.oid = c.relnamespace
JOIN pg_catalog.pg_attribute a ON a.attrelid = c.oid JOIN pg_catalog.pg_type t ON t.oid = a.atttypid
WHERE c.relkind IN ('r', 'p', 'v', 'm', 'f') AND NOT c.relispartition AND a.attnum > 0
  AND NOT a.attisdropped AND n.nspname !~ '^(pg_|information_schema$)'
  AND has_schema_privilege(n.oid, 'USAGE') AND has_column_privilege(c.oid, a.attnum, 'SELECT')
ORDER BY 1, a.attnum)sql";

/// A read-only transaction still lets functions end sessions, write the server's files or reach
/// other servers. All that can are marked volatile.
constexpr std::string_view kVolatileQuery = R"sql(
SELECT DISTINCT proname FROM pg_catalog.pg_proc
WHERE provolatile = 'v' AND prorettype NOT IN ('trigger'::regtype, 'tsm_handler'::regtype)
  AND NOT (pronamespace = 'pg_catalog'::regnamespace AND proname IN
    ('random', 'random_normal', 'gen_random_uuid', 'clock_timestamp', 'timeofday', 'pg_sleep')))sql";

bool is_a_name_byte(char byte) { return is_lower(byte) || byte == '_' || (byte & 0x80) != 0; }

/// Whether the text may call the function, as `f(x)` or as `x.f`. It looks into strings too, so
/// that no way of quoting can hide a call.
bool may_call(std::string_view sql, std::string_view function) {
  constexpr std::string_view kFiller = " \t\n\v\f\r\"";
  const bool has_comments = sql.find("--") != sql.npos || sql.find("/*") != sql.npos;
  for (size_t at = sql.find(function); at != sql.npos; at = sql.find(function, at + 1)) {
    const std::string_view before = sql.substr(0, at);
    const std::string_view after = sql.substr(at + function.size());
    if ((at > 0 && is_a_name_byte(before.back())) || (!after.empty() && is_a_name_byte(after[0])))
      continue;
    const size_t next = after.find_first_not_of(kFiller);
    if (has_comments || (next != sql.npos && after[next] == '(') ||
        before.substr(0, before.find_last_not_of(kFiller) + 1).ends_with('.'))
      return true;
  }
  return false;
}

class PostgresBackend : public Backend {
 public:
  PostgresBackend(const std::string& url, const Limits& limits) : session_(url, limits) {
    session_.run(std::string(kVolatileQuery), {}, [&](std::vector<Cell> row) {
      volatile_functions_.push_back(fold_case(std::get<std::string>(row[0])));
    });
    session_.run(std::string(kCatalogQuery), {}, [&](std::vector<Cell> row) {
      const auto text = [&](size_t column) { return std::get<std::string>(row[column]); };
      bare_tables_.push_back(text(1));
      columns_.push_back({Column{text(0), text(3)}, text(2), text(4), row[5] == Cell(int64_t{1})});
    });
  }

  Dialect dialect() const override { return Dialect::Postgres; }
  std::vector<Listed> columns() override { return columns_; }

  QueryShape run(std::string_view sql, const Bindings& values, const Take& take) override {
    const std::vector<std::string_view> tokens = tokens_of(sql, Dialect::Postgres);
    require_one_select(tokens);
    refuse_effects(sql);
    QueryShape shape = named_in(tokens);
    std::vector<std::string_view> placeholders;
    std::vector<Cell> numbered;
    std::vector<Edit> edits;
    for (size_t i = 1; i < tokens.size(); ++i) {
      const std::string_view token = tokens[i];
      if (token.size() < 2 || token[0] != ':' || token[1] == ':' || is_digit(token[1])) continue;
      const size_t index = std::ranges::find(placeholders, token) - placeholders.begin();
      if (index == placeholders.size()) {
        placeholders.push_back(token);
        numbered.push_back(value_for(token, values));
      }
      // DATE '2026-01-31' has no form with a parameter, but a cast says the same.
      const std::string before = fold_case(tokens[i - 1]);
      const bool is_typed =
          is_one_of(before, "date time timestamp timestamptz interval") &&
          (i + 1 == tokens.size() ||
           !is_one_of(fold_case(tokens[i + 1]), "year month day hour minute second"));
      edits.push_back({Span{static_cast<size_t>(tokens[i - is_typed].data() - sql.data()),
                            static_cast<size_t>(token.end() - sql.begin())},
                       fmt::format(" ${}{} ", index + 1, is_typed ? "::" + before : "")});
    }
    shape.names = session_.run(edited(sql, std::move(edits)), numbered, take);
    return shape;
  }

 private:
  void refuse_effects(std::string_view sql) const {
    const std::string lowered = fold_case(sql);
    if (lowered.find("u&\"") != lowered.npos || sql.find('\0') != sql.npos)
      fail(ErrorKind::InvalidInput, "a name with escapes is not allowed");
    for (const std::string& function : volatile_functions_) {
      if (!may_call(lowered, function)) continue;
      fail(ErrorKind::InvalidInput,
           "only one SELECT is allowed, and {}() may change something, as it is volatile",
           excerpt(function));
    }
  }

  /// The server does not tell which columns a query reads, so they are found by their names.
  QueryShape named_in(std::span<const std::string_view> tokens) const {
    std::set<std::string> names;
    for (const std::string_view token : tokens) {
      std::string name(token);
      for (char& byte : name) byte = is_upper(byte) ? static_cast<char>(byte | ' ') : byte;
      names.insert(token[0] == '"' ? unquoted(token) : name);
    }
    QueryShape shape;
    for (size_t i = 0; i < columns_.size(); ++i) {
      if (!names.contains(bare_tables_[i])) continue;
      shape.reads_a_table = true;
      if (names.contains(columns_[i].name)) shape.read.insert(columns_[i].column);
    }
    return shape;
  }

  PostgresSession session_;
  std::vector<std::string> volatile_functions_;
  std::vector<Listed> columns_;
  std::vector<std::string> bare_tables_;  // For each column, without a schema or quotes.
};

}  // namespace

std::unique_ptr<Backend> open_postgres(const std::string& url, const Limits& limits) {
  return std::make_unique<PostgresBackend>(url, limits);
}

}  // namespace kvgraft::knowledge::tables
