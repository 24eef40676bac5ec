#include "upkeep/sync.h"

namespace kvgraft {

TransferReport sync_bucket(const Options& options, std::string_view url,
                           const TransferOptions& choices) {
  store::Bucket bucket(url, {.cancel = choices.cancel});
  knowledge::Transfer transfer(options, choices);
  transfer.open();
  knowledge::StateSync state(transfer, bucket);
  sync_knowledge(transfer, bucket);
  state.run();
  return transfer.report();
}

}  // namespace kvgraft
