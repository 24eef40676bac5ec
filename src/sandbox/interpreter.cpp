#include "sandbox/interpreter.h"

#include <algorithm>
#include <map>
#include <nlohmann/json.hpp>

#include "base/environment.h"
#include "base/json.h"
#include "base/programs.h"
#include "sandbox/refusal.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr std::pair<std::string_view, std::string_view> kGuestFiles[] = {
#include "embedded/guest.inc"
};
/// No other is offered, so that a deposit runs wherever kvgraft does.
constexpr std::string_view kPackages[] = {"numpy", "sympy", "mpmath", "antlr4"};

/// Where the packages of the Python under `prefix` lie.
fs::path packages_under(const fs::path& prefix) {
  std::error_code missing;
  for (const fs::path& folder : fs::directory_iterator(prefix / "lib", missing)) {
    if (folder.filename().string().starts_with("python3") && fs::exists(folder / "site-packages"))
      return folder / "site-packages";
  }
  return prefix / "lib/python3/dist-packages";
}

}  // namespace

Interpreter Interpreter::find() {
  const auto chosen = environment("KVGRAFT_PYTHON");
  const std::optional<fs::path> python = chosen ? as_program(*chosen) : find_program("python3");
  if (!python) {
    refuse_to_run(chosen ? fmt::format("KVGRAFT_PYTHON names {}, which is no program", *chosen)
                         : "python3 is not installed");
  }
  const fs::path prefix = python->parent_path().parent_path();
  Interpreter found;
  found.readable = {*python,    prefix / "lib",        prefix / "share/zoneinfo",
                    "/usr/lib", "/usr/lib64",          "/lib",
                    "/lib64",   "/usr/share/zoneinfo", "/etc/localtime"};
  // Without /proc, the loader cannot resolve a $ORIGIN in the interpreter's own search path.
  found.variables = {"LD_LIBRARY_PATH=" + (prefix / "lib").string(), "PYTHONHASHSEED=0", "TZ=UTC0"};

  // The Python of a virtual environment is a link, and has its packages beside that link.
  const fs::path home = chosen ? fs::absolute(*chosen).parent_path().parent_path() : prefix;
  std::vector<fs::path> folders = {packages_under(home)};
  // A wheel's lie beside it, wherever pip was told to put them.
  if (const fs::path ours = folder_of_dependencies(); ours.filename() == "kvgraft.libs")
    folders.push_back(ours / "..");
  Json packages = Json::object();
  for (std::error_code missing; const fs::path& folder : folders) {
    for (const fs::path& path : fs::directory_iterator(fs::canonical(folder, missing), missing)) {
      const std::string name = path.filename();  // Also "numpy.libs" and "numpy-2.0.dist-info".
      if (std::ranges::count(kPackages, name.substr(0, name.find_first_of("._-"))) == 0) continue;
      found.readable.push_back(path);
      packages.emplace(name, path);
    }
  }

  std::map<std::string, std::string_view> modules;
  for (const auto& [name, source] : kGuestFiles) modules[fs::path(name).stem()] = source;
  const std::string driver(modules.extract("driver").mapped());
  found.command = {*python, "-S", "-B",   "-X",
                   "utf8",  "-c", driver, dump_json(Json::array({modules, packages}))};
  return found;
}

}  // namespace kvgraft::knowledge
