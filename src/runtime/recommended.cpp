#include "runtime/recommended.h"

#include "base/log.h"

namespace kvgraft::runtime {

Sampling with_recommended(Sampling given, const ModelInfo& model) {
  const auto fill = [&](auto... settings) {
    ((given.*settings = given.*settings == Sampling().*settings
                            ? model.recommended_sampling.*settings
                            : given.*settings),
     ...);
  };
  fill(&Sampling::temperature, &Sampling::top_k, &Sampling::top_p, &Sampling::min_p,
       &Sampling::repeat_penalty, &Sampling::repeat_last_n);
  given.seed_from_prompt = true;
  return given;
}

void warn_if_greedy(const Sampling& sampling, const ModelInfo& model) {
  const float advised = model.recommended_sampling.temperature;
  if (sampling.temperature > 0 || advised == 0) return;
  log::warn(
      "this model recommends a temperature of {}, and greedy replies may loop; see --sampling "
      "recommended",
      advised);
}

}  // namespace kvgraft::runtime
