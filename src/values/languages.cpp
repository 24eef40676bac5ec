#include "values/languages.h"

#include <unicode/resbund.h>

#include <set>

#include "base/text.h"
#include "values/folded.h"

namespace kvgraft::knowledge {
namespace {

void visit_texts(const icu::ResourceBundle& bundle, std::vector<std::string_view>& keys,
                 const OnText& visit) {
  UErrorCode status = U_ZERO_ERROR;
  if (bundle.getType() == URES_STRING) {
    std::string text;
    return visit(keys, std::move(bundle.getString(status).toUTF8String(text)));
  }
  for (int32_t i = 0; bundle.getType() == URES_TABLE && i < bundle.getSize(); ++i) {
    const icu::ResourceBundle item = bundle.get(i, status);
    if (U_FAILURE(status)) return;
    keys.emplace_back(item.getKey());
    visit_texts(item, keys, visit);
    keys.pop_back();
  }
}

}  // namespace

void for_each_text(const char* package, const char* locale, std::initializer_list<const char*> path,
                   const OnText& visit) {
  UErrorCode status = U_ZERO_ERROR;
  icu::ResourceBundle bundle(package, icu::Locale(locale), status);
  for (const char* key : path) bundle = bundle.get(key, status);
  std::vector<std::string_view> keys;
  if (U_SUCCESS(status)) visit_texts(bundle, keys, visit);
}

bool is_a_conjunction(std::string_view word) {
  static const auto kWords = [] {
    std::set<std::string, std::less<>> words;
    for (const char* language : kLanguages) {
      for_each_text(nullptr, language, {"listPattern", "standard", "2"},
                    [&](auto /*keys*/, const std::string& pattern) {  // As "{0} and {1}".
                      words.insert(fold(trim(pattern.substr(3, pattern.size() - 6))));
                    });
    }
    return words;
  }();
  return kWords.contains(word);
}

}  // namespace kvgraft::knowledge
