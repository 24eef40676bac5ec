#include "tables/postgres_url.h"

#include <libpq-fe.h>

#include <algorithm>
#include <map>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/text.h"
#include "values/numerals.h"

namespace kvgraft::knowledge::tables {
namespace {

using Settings = std::map<std::string, std::string>;

struct ParsedUrl {
  Settings open;
  Settings secret;
};

ParsedUrl parse_url(const std::string& url) {
  const std::unique_ptr<PQconninfoOption, void (*)(PQconninfoOption*)> options(
      PQconninfoParse(url.c_str(), nullptr), PQconninfoFree);
  ParsedUrl parsed;
  for (const auto* one = options.get(); one != nullptr && one->keyword != nullptr; ++one) {
    if (one->val == nullptr) continue;
    const bool is_secret =
        *one->dispchar == '*' || std::string_view(one->keyword).ends_with("_key");
    (is_secret ? parsed.secret : parsed.open)[one->keyword] = one->val;
  }
  // A bare '@' or '/' in a password would pass the rest of it off as a host, a port or a name.
  Settings open = parsed.open;
  if (!options || open["port"].find_first_not_of("0123456789,") != std::string::npos ||
      (open["host"] + open["dbname"]).find('@', 1) != std::string::npos || open["dbname"].empty()) {
    fail(ErrorKind::InvalidInput,
         "the URL must be like postgresql://USER:PASSWORD@HOST:PORT/DATABASE, with any '@', '/', "
         "'?' or '%' in the password written as %40, %2F, %3F or %25");
  }
  return parsed;
}

std::string percent_encoded(std::string_view text) {
  std::string encoded;
  for (const char byte : text) {
    const bool is_safe = is_digit(byte) || is_upper(byte) || is_lower(byte) || byte == '.' ||
                         byte == '-' || byte == '_';
    encoded += is_safe ? std::string(1, byte) : fmt::format("%{:02X}", static_cast<uint8_t>(byte));
  }
  return encoded;
}

/// The secrets of the URLs that this process has attached.
class Secrets {
 public:
  static void keep(const std::string& url, Settings secrets) {
    const std::scoped_lock lock(mutex);
    if (!secrets.empty()) by_url[url] = std::move(secrets);
  }
  static Settings of(const std::string& url) {
    const std::scoped_lock lock(mutex);
    return by_url.contains(url) ? by_url[url] : Settings();
  }

 private:
  static inline std::mutex mutex;
  static inline std::map<std::string, Settings> by_url;
};

}  // namespace

bool is_a_server(const std::filesystem::path& attached) {
  return attached.native().starts_with("postgresql://") ||
         attached.native().starts_with("postgres://");
}

std::string without_secrets(const std::string& url) {
  auto [open, secret] = parse_url(url);
  std::string plain = "postgresql:///" + percent_encoded(open.extract("dbname").mapped());
  char joint = '?';
  for (const auto& [keyword, value] : open)
    plain += fmt::format("{}{}={}", std::exchange(joint, '&'), keyword, percent_encoded(value));
  Secrets::keep(plain, std::move(secret));
  return plain;
}

std::vector<std::pair<std::string, std::string>> settings_of(const std::string& url) {
  Settings settings = parse_url(url).open;
  settings.merge(Secrets::of(url));
  return {settings.begin(), settings.end()};
}

bool has_secrets(const std::string& url) { return !Secrets::of(url).empty(); }

std::string name_of(const std::filesystem::path& attached) {
  return repair_utf8(is_a_server(attached) ? parse_url(attached).open.at("dbname")
                                           : attached.filename().string());
}

}  // namespace kvgraft::knowledge::tables
