#include "deposits/attachment.h"

#include <map>
#include <set>

#include "base/error.h"
#include "base/hash.h"
#include "base/log.h"
#include "base/text.h"
#include "deposits/body.h"
#include "deposits/declared.h"
#include "tables/postgres_url.h"
#include "values/answers.h"

namespace kvgraft::knowledge::deposits {
namespace {

std::string mark_of(const std::filesystem::path& path) {
  constexpr size_t kMarkDigits = 8;
  return to_hex(sha256(bytes_of(path.native()))).substr(0, kMarkDigits);
}

/// The same for deposits that were written for one file. An earlier release kept no mark.
std::string origin_of(const Deposit& deposit) {
  if (!deposit.file_mark.empty()) return deposit.file_mark;
  return deposit.path.empty() ? deposit.key : deposit.path.string();
}

}  // namespace

std::filesystem::path attachable(const std::filesystem::path& file) {
  if (tables::is_a_server(file)) return tables::without_secrets(file);
  if (std::error_code error; !std::filesystem::is_regular_file(file, error)) {
    // What is meant for a server may hold a password, and so is not repeated.
    if (file.native().find(":/") != std::string::npos ||
        file.native().find("password=") != std::string::npos)
      fail(ErrorKind::InvalidInput, "only a file or a postgresql:// URL can be attached");
    fail(ErrorKind::NotFound, "there is no file {} to attach", file.string());
  }
  return std::filesystem::absolute(file).lexically_normal();
}

void write_for(Deposit& deposit, const std::filesystem::path& path) {
  deposit.path = path;
  deposit.file = tables::name_of(path);
  deposit.file_mark = mark_of(path);
}

bool is_borne_out(Deposit deposit, const std::filesystem::path& path, const Limits& limits) {
  deposit.path = path;
  deposit.drop_correction();
  const Signature signature = deposit.declared ? declared_signature(*deposit.declared)
                                               : Signature{.question = Template{deposit.question}};
  const Result result = run(deposit, signature, signature.example(), limits, true);
  return result.answer && same_answer(deposit.answer, *result.answer);
}

size_t attach(Library& library, const std::filesystem::path& path, std::string_view as,
              const Limits& limits) {
  const std::vector<Deposit> readers = reading(library, tables::name_of(path));
  std::map<std::string, std::vector<Deposit>> lacking;
  std::set<std::string> files;  // That are known to differ.
  for (const Deposit& deposit : readers) {
    if (deposit.lack_of_file()) lacking[origin_of(deposit)].push_back(deposit);
    files.insert(origin_of(deposit) == deposit.key ? "" : origin_of(deposit));
  }
  std::vector<Deposit> chosen;
  const bool is_named = !as.empty() && as != "*";
  if (is_named) {
    const Deposit named = called(library, as);
    if (named.file != tables::name_of(path))
      fail(ErrorKind::InvalidInput, "{} reads no file called {}", named.id, tables::name_of(path));
    std::ranges::copy_if(readers, std::back_inserter(chosen),
                         [&](const Deposit& one) { return origin_of(one) == origin_of(named); });
    lacking.clear();
  }
  const auto bears_out = [&](const Deposit& one) { return is_borne_out(one, path, limits); };
  for (const auto& [origin, group] : lacking) {
    if (std::ranges::all_of(group, bears_out))
      chosen.insert(chosen.end(), group.begin(), group.end());
  }
  const bool is_the_only_one =
      files.size() == 1 && std::ranges::all_of(readers, [](const Deposit& one) {
        return one.lack_of_file().has_value();
      });
  for (Deposit& deposit : chosen) {
    deposit.is_its_file = true;
    deposit.knows_types = !is_named || bears_out(deposit);
  }
  if (as == "*" && chosen.empty() && is_the_only_one) {
    chosen = readers;
    // Only a mark can show that it lies elsewhere than theirs did, as well as giving other results.
    for (Deposit& deposit : chosen) {
      deposit.is_its_file = deposit.file_mark.empty() || deposit.file_mark == mark_of(path);
      deposit.knows_types = bears_out(deposit);
    }
  }

  sqlite::Transaction transaction(library.database());
  for (Deposit& deposit : chosen) {
    deposit.path = path;
    keep_path(library, deposit);
    lacking.erase(origin_of(deposit));
  }
  transaction.commit();
  if (as == "*" && !lacking.empty()) {
    log::info("{0} was written for another {1}, as far as its result shows; if not, add --as {0}",
              lacking.begin()->second.front().id, tables::name_of(path));
  }
  return chosen.size();
}

}  // namespace kvgraft::knowledge::deposits
