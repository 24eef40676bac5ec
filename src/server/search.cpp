#include <nlohmann/json.hpp>

#include "base/fields.h"
#include "server/routes.h"

namespace kvgraft::server {

HttpReply search(const Visit& visit) {
  constexpr int kMostResults = 100;
  const Json body = visit.json();
  Fields fields(body);
  const std::string query = fields.required_string("query");
  SearchOptions options{.within = fields.string("in").value_or("")};
  options.limit = fields.integer("k", 1, kMostResults).value_or(options.limit);
  fields.refuse_the_rest();
  return json_reply({{"results", visit.service.knowledge.search(query, options, visit.call())}});
}

}  // namespace kvgraft::server
