// The files of static/, compiled in.

#include "server/routes.h"

namespace kvgraft::server {

HttpReply page(const Visit& /*visit*/) {
  return {.content_type = "text/html; charset=utf-8", .body =
#include "embedded/page.html.inc"
  };
}

HttpReply page_style(const Visit& /*visit*/) {
  return {.content_type = "text/css; charset=utf-8", .body =
#include "embedded/page.css.inc"
  };
}

HttpReply page_script(const Visit& /*visit*/) {
  return {.content_type = "text/javascript; charset=utf-8", .body =
#include "embedded/page.js.inc"
  };
}

HttpReply openapi(const Visit& /*visit*/) {
  return {.content_type = "text/yaml; charset=utf-8", .body =
#include "embedded/openapi.yaml.inc"
  };
}

}  // namespace kvgraft::server
