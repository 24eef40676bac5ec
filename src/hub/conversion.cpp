#include "hub/conversion.h"

#include <cmath>

namespace kvgraft::hub {

void Conversion::add_linear(const std::string& source, const std::string& name, uint64_t rows,
                            uint64_t columns, uint64_t rotated_head) {
  tensors.push_back({source + ".weight", name + ".weight", {rows, columns}, rotated_head});
  tensors.push_back({source + ".bias", name + ".bias", {rows}, rotated_head, /*optional=*/true});
}

void refuse_model(std::string_view with) {
  fail(
      ErrorKind::InvalidInput,
      "cannot convert a model with {}: only plain Llama, SmolLM3 and BERT checkpoints convert; use "
      "a GGUF of it instead, as owner/name-GGUF:Q4_K_M",
      with);
}

double setting(const HubJson& object, const char* key, double fallback) {
  const HubJson& value = member(object, key);
  if (value.is_null() && fallback > 0) return fallback;
  if (!value.is_number() || value <= 0 || value > 1e30) {
    fail(ErrorKind::InvalidInput, "config.json has no valid {}", key);
  }
  return value;
}

uint32_t count_setting(const HubJson& object, const char* key, uint32_t fallback) {
  const double value = setting(object, key, fallback);
  if (value > 1 << 24 || value != std::floor(value)) {
    fail(ErrorKind::InvalidInput, "config.json has no valid {}", key);
  }
  return static_cast<uint32_t>(value);
}

}  // namespace kvgraft::hub
