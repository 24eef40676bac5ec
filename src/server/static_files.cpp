// The files of static/, compiled in.

#include <algorithm>
#include <filesystem>

#include "base/error.h"
#include "server/routes.h"

namespace kvgraft::server {
namespace {

using Pair = std::pair<std::string_view, std::string_view>;

constexpr Pair kFiles[] = {
#include "embedded/static.inc"
};

constexpr Pair kTypes[] = {{".html", "text/html"},
                           {".css", "text/css"},
                           {".js", "text/javascript"},
                           {".yaml", "text/yaml"}};

}  // namespace

HttpReply static_file(const Visit& visit) {
  const std::string name = visit.http.path == "/" ? "page.html" : visit.http.path.substr(1);
  const Pair* file = std::ranges::find(kFiles, name, &Pair::first);
  if (file == std::end(kFiles)) fail(ErrorKind::NotFound, "the page has no such file");
  const Pair* type =
      std::ranges::find(kTypes, std::filesystem::path(name).extension().native(), &Pair::first);
  return {.content_type = fmt::format("{}; charset=utf-8", type->second),
          .body = std::string(file->second)};
}

}  // namespace kvgraft::server
