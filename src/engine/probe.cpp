#include "engine/probe.h"

#include <dlfcn.h>
#include <link.h>
#include <llama.h>
#include <sys/utsname.h>

#include <array>

#include "base/error.h"
#include "base/log.h"
#include "engine/backend.h"
#include "engine/cached_bytes.h"
#include "engine/model.h"
#include "engine/sampler.h"
#include "kernels/isa.h"

namespace kvgraft::engine {
namespace {

constexpr size_t kProbeTokens = 8;

/// The stamp of the program or library that holds `code`.
std::string stamp_of_code(const void* code) {
  Dl_info info{};
  link_map* object = nullptr;
  ::dladdr1(code, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP);
  const bool is_library = object != nullptr && object->l_name[0] != '\0';
  return to_string(FileStamp::of(is_library ? object->l_name : "/proc/self/exe"));
}

/// Taken as the code is loaded, since an upgrade may replace its files under a running process.
const std::array kBuild = {stamp_of_code(reinterpret_cast<const void*>(&stamp_of_code)),
                           stamp_of_code(reinterpret_cast<const void*>(&llama_decode)),
                           stamp_of_code(reinterpret_cast<const void*>(&ggml_get_type_traits))};

void add_build_and_machine(Sha256& key) {
  for (const std::string& stamp : kBuild) key.field(stamp);
  utsname machine{};
  ::uname(&machine);
  key.field(machine.nodename).field(describe_cpu()).field(kernels::current_isa());
}

/// A graph of several tokens, and then a graph of one.
class Probe {
 public:
  Probe(const Model& model, Context& context) : model_(model), context_(context) {
    for (size_t i = 0; i < tokens_.size(); ++i) {
      tokens_[i] = static_cast<Token>((1000 + 997 * i) % model.vocabulary_size());
    }
  }

  /// Learns how state lies without computing any. Returns a key for the findings.
  Digest rehearse() {
    Sha256 key;
    key.field("probe").update(model_.hash_files(context_.shape().threads));
    add_build_and_machine(key);
    context_.rehearse(std::array{prefix()}, key);
    cache().mark_planes(kProbeTokens);
    cache().learn_layout(kProbeTokens, model_.is_recurrent());
    context_.rehearse(std::array{last()}, key);
    cache().truncate(0, 0);
    return key.finish();
  }

  /// Computes both graphs, and then repeats the second on grafted state.
  Findings run() {
    log::debug("probing {}", model_.path().string());
    const Digest after_prefix = hash_logits(prefix());
    std::vector<std::byte> rows;
    std::vector<std::byte> snapshot;
    const bool understood =
        cache().knows_layout() || cache().learn_layout(kProbeTokens, model_.is_recurrent());
    if (understood) {
      rows = cache().save_rows(0, kProbeTokens);
      snapshot = cache().snapshot(0);
    }
    const Digest after_last = hash_logits(last());

    const auto grafts_exactly = [&](Cache::Adoption adoption) {
      cache().set_adoption(adoption);
      cache().restore_rows(0, kProbeTokens, rows);
      return cache().adopt(0, kProbeTokens, snapshot) && hash_logits(last()) == after_last;
    };
    Findings findings{.logits = Sha256().update(after_prefix).update(after_last).finish()};
    findings.needs_whole_blobs = understood && !grafts_exactly(Cache::Adoption::CellsOnly);
    findings.can_graft =
        understood && (!findings.needs_whole_blobs || grafts_exactly(Cache::Adoption::WholeBlob));
    cache().truncate(0, 0);
    return findings;
  }

 private:
  Cache& cache() { return context_.cache(); }
  Part prefix() const { return {.tokens = std::span(tokens_).first<kProbeTokens>(), .outputs = 1}; }
  Part last() const {
    return {.position = kProbeTokens, .tokens = std::span(tokens_).last<1>(), .outputs = 1};
  }

  Digest hash_logits(const Part& part) {
    context_.compute(std::array{part});
    const std::span<const float> logits = context_.logits(part.tokens.size() - 1);
    if (!are_numbers(logits)) fail(ErrorKind::InvalidInput, "its logits are not numbers");
    return sha256(std::as_bytes(logits));
  }

  const Model& model_;
  Context& context_;
  std::array<Token, kProbeTokens + 1> tokens_{};
};

}  // namespace

Findings probe(const Model& model, Context& context) try {
  Probe probe(model, context);
  const Context::Shape& shape = context.shape();
  if (shape.level == Exactness::Pinned || shape.device != DeviceKind::Cpu) return probe.run();
  const Digest key = probe.rehearse();
  if (!context.cache().knows_layout()) return probe.run();
  const auto findings = remembered<Findings>(key, [&] { return probe.run(); });
  // A passing fault must not turn the store off for good.
  if (!findings.can_graft) return probe.run();
  context.cache().set_adoption(findings.needs_whole_blobs ? Cache::Adoption::WholeBlob
                                                          : Cache::Adoption::CellsOnly);
  return findings;
} catch (const Error& error) {
  if (!error.is_bad_input()) throw;
  fail(error.kind(), "the model {} is damaged or unsupported: {}", model.path().string(),
       error.what());
}

}  // namespace kvgraft::engine
