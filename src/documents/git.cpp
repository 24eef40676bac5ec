#include "documents/git.h"

#include <unistd.h>

#include <optional>
#include <string>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/process.h"
#include "base/programs.h"
#include "base/text.h"

namespace kvgraft::knowledge::documents {
namespace {

/// Git's settings come from many files, which include others under conditions, so git is asked.
/// Nothing if it is not installed, or has no answer.
std::optional<std::string> ask_git(const std::filesystem::path& folder,
                                   std::initializer_list<std::string> question,
                                   const std::stop_token& cancel) {
  const auto git = find_program("git");
  if (!git) return std::nullopt;
  std::vector<std::string> command = {*git, "-C", folder};
  command.insert(command.end(), question);
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable)
    variables.emplace_back(*variable);

  Process process(command, variables);
  const auto keep_waiting = [&] { return !cancel.stop_requested(); };
  std::string last;
  while (const auto line = process.read_line(keep_waiting)) last = *line;
  const std::optional<int> status = process.wait(keep_waiting);
  throw_if_cancelled(cancel);
  if (status > 1) fail(ErrorKind::InvalidInput, "git says {:?}", excerpt(last, 200));
  return status == 0 ? std::optional(last) : std::nullopt;
}

}  // namespace

std::vector<std::filesystem::path> git_exclude_files(const std::filesystem::path& top,
                                                     const std::stop_token& cancel) {
  const std::string settings =
      environment("XDG_CONFIG_HOME").value_or(environment("HOME").value_or("") + "/.config");
  const auto users = ask_git(top, {"config", "--path", "--get", "core.excludesFile"}, cancel);
  std::error_code error;
  const bool is_linked = std::filesystem::is_regular_file(top / ".git", error);
  const auto own =
      is_linked ? ask_git(top, {"rev-parse", "--git-path", "info/exclude"}, cancel) : std::nullopt;
  return {top / users.value_or(settings + "/git/ignore"), top / own.value_or(".git/info/exclude")};
}

}  // namespace kvgraft::knowledge::documents
