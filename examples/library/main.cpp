// Deposits a verified solution, then answers a variant from its grafted state and again cold.
// Usage: deposit_and_graft STORE [MODEL]

#include <kvgraft/error.h>
#include <kvgraft/knowledge.h>

#include <iostream>

int main(int argc, char** argv) try {
  kvgraft::Options options;
  options.store.dir = argc > 1 ? argv[1] : "example-store";
  if (argc > 2) options.model.name = argv[2];
  kvgraft::Knowledge knowledge(options);

  const kvgraft::Learned learned =
      knowledge.learn({.question = "A box holds 12 pens. How many pens are in 5 boxes?",
                       .answer = "60",
                       .program = "pens = 12\nboxes = 5\nprint(pens * boxes)\n"});
  std::cout << to_string(learned.status) << '\n';

  for (const kvgraft::Via via : {kvgraft::Via::Graft, kvgraft::Via::Paste}) {
    const kvgraft::Answer answer =
        knowledge.ask("A box holds 14 pens. How many pens are in 9 boxes?", {.via = via});
    std::cout << answer.answer.value_or("-") << ": " << answer.completion.usage.grafted_tokens
              << " tokens grafted, logits " << answer.completion.logits_sha256.value_or("-")
              << '\n';
  }
} catch (const kvgraft::Error& error) {
  std::cerr << error.what() << '\n';
  return 1;
}
