// encode MODEL: for each line of JSON on standard input, prints what the encoder makes of it. A
// string gives its tokens' byte spans and its vector as a query; [query, passage] gives a score.

#include <iostream>
#include <nlohmann/json.hpp>

#include "engine/encoder/encoder.h"

int main(int argc, char** argv) try {
  using kvgraft::engine::Encoder;
  kvgraft::kernels::ThreadPool pool(1);
  const Encoder encoder(argc > 1 ? argv[1] : "", pool);
  for (std::string line; std::getline(std::cin, line);) {
    const nlohmann::json input = nlohmann::json::parse(line);
    const auto view = [](const nlohmann::json& text) -> std::string_view {
      return text.get_ref<const std::string&>();
    };
    nlohmann::json output;
    if (input.is_array()) {
      output["score"] = encoder.score({{{view(input[0]), view(input[1])}}})[0];
    } else {
      output["vector"] = encoder.embed({{view(input)}}, Encoder::Role::Query)[0];
      output["spans"] = nlohmann::json::array();
      for (const auto& span : encoder.tokenize(view(input))) {
        output["spans"].push_back({span.begin, span.end});
      }
    }
    std::cout << output << '\n';
  }
} catch (const std::exception& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
