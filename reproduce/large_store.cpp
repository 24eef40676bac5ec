// Row 9: far more tokens than the context holds, one passage at a time.

#include <fmt/format.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <random>

#include "base/cancel.h"
#include "reproduce/flywheel.h"

namespace kvgraft::experiments {
namespace {

constexpr const char* kTenant = "haystack";
constexpr size_t kMostNeedles = 7;
constexpr size_t kPassageTokens = 400;
constexpr size_t kMostBytesInDocument = size_t{64} << 10;

/// Documents about vaults. Each section holds one vault's code, so all others are its decoys.
class Haystack {
 public:
  struct Vault {
    std::string name;
    std::string code;
  };

  explicit Haystack(Lab& lab) : lab_(lab) {}

  size_t tokens() const { return tokens_; }
  /// The vault at a depth between 0 and 1.
  const Vault& vault_at(double depth) const { return vaults_[depth * (vaults_.size() - 1)]; }

  void grow_to(size_t tokens) {
    while (tokens_ < tokens) {
      throw_if_cancelled(lab_.options().cancel);
      Upload document{fmt::format("vaults-{}.md", vaults_.size())};
      while (tokens_ < tokens && document.bytes.size() < kMostBytesInDocument) {
        const std::string text = section();
        tokens_ += lab_.runtime().tokenize(text).size();
        document.bytes += text;
      }
      lab_.knowledge().add(document, {.passage_tokens = kPassageTokens}, lab_.call(kTenant));
    }
  }

 private:
  std::string_view pick(std::initializer_list<std::string_view> words) {
    return words.begin()[random_() % words.size()];
  }

  static std::string name_of(size_t number) {
    constexpr std::string_view kConsonants = "bdfgklmnprtvz";
    std::string name = "Ta";
    for (size_t digits = 0; digits < 3 || number > 0; ++digits, number /= 2 * kConsonants.size()) {
      name += {kConsonants[number / 2 % kConsonants.size()], number % 2 == 0 ? 'a' : 'o'};
    }
    return name + "k";
  }

  // The draws stand in braces, which fix their order.
  std::string sentence() {
    const std::array words = {pick({"spring", "summer", "autumn", "winter"}),
                              pick({"surveyor", "mason", "keeper", "clerk", "smith", "warden"}),
                              pick({"repaired", "measured", "painted", "inspected", "cleared"}),
                              pick({"north", "south", "inner", "outer", "upper", "lower"}),
                              pick({"stair", "gate", "drain", "gallery", "arch", "cistern"})};
    return fmt::format("In the {} of {} the {} {} the {} {}. ", words[0], 1700 + random_() % 300,
                       words[1], words[2], words[3], words[4]);
  }

  std::string section() {
    constexpr size_t kSentences = 12;
    const Vault& vault =
        vaults_.emplace_back(name_of(vaults_.size()), std::to_string(10000 + random_() % 90000));
    std::string text = fmt::format("## The {} vault\n\n", vault.name);
    const size_t place = random_() % kSentences;
    for (size_t i = 0; i < kSentences; ++i) {
      if (i == place)
        text += fmt::format("The access code of the {} vault is {}. ", vault.name, vault.code);
      text += sentence();
    }
    return text + "\n\n";
  }

  Lab& lab_;
  std::mt19937 random_{9};
  std::vector<Vault> vaults_;
  size_t tokens_ = 0;
};

double resident_mib() {
  size_t size = 0;
  size_t resident = 0;
  std::ifstream("/proc/self/statm") >> size >> resident;
  return resident * sysconf(_SC_PAGESIZE) >> 20;
}

void seek(Lab& lab, const Haystack& haystack, size_t needles) {
  for (size_t needle = 0; needle < needles; ++needle) {
    const Haystack::Vault& vault = haystack.vault_at(needles > 1 ? needle / (needles - 1.0) : 0.5);
    const Question question{fmt::format("{}@{}", needle + 1, haystack.tokens()),
                            fmt::format("What is the access code of the {} vault?", vault.name),
                            vault.code};
    if (lab.has(kPaste, question.id)) continue;
    // Another question makes the passage's state, so that this one is unseen.
    lab.knowledge().ask(fmt::format("The {} vault?", vault.name), {.max_tokens = 1},
                        lab.call(kTenant));
    const Route route = lab.knowledge().route(question.question, lab.call(kTenant));
    for (const char* arm : {kGraft, kPaste}) {
      Record record = ask(lab, question, {.via = parse_via(arm)}, kTenant);
      record.arm = arm;
      record.numbers["routed"] =
          route.source && route.source->text.find(vault.code) != std::string::npos;
      record.numbers["store_tokens"] = haystack.tokens();
      record.numbers["resident_mib"] = resident_mib();
      lab.record(record);
    }
  }
}

void run_large_store(Lab& lab) {
  const size_t needles = std::min(kMostNeedles, lab.sizes().samples);
  Haystack haystack(lab);
  haystack.grow_to(lab.sizes().store_tokens / 10 + 1);
  seek(lab, haystack, 1);
  haystack.grow_to(std::max(lab.sizes().store_tokens, haystack.tokens() + 1));
  seek(lab, haystack, needles);
  lab.note(fmt::format("The context holds {} tokens.", format_number(lab.model().context)));
}

void score_large_store(const Records& records, Score& score) {
  const auto holds_code = [](const Record& record) {
    return record.text.find(record.expected) != std::string::npos;
  };
  score.table("tokens in the store");
  for (const double size : levels_of(records, "store_tokens")) {
    const Records all = where(records, number_is("store_tokens", size));
    const Records grafted = in_arm(all, kGraft);
    score.row(format_number(size))
        .share("routed", grafted, number_is("routed", 1))
        .share("answered", grafted, holds_code)
        .share(paste_equals_graft().column, in_arm(all, kPaste), same_logits_as(grafted))
        .mean("tokens grafted", grafted, "grafted_tokens")
        .mean("resident MiB", grafted, "resident_mib");
  }
}

}  // namespace

Experiment large_store() {
  return {.row = 9,
          .name = "large-store",
          .method =
              "Add generated documents in which every section holds the code of one vault, and "
              "ask for codes at evenly spaced depths, at a tenth of the size and in full. All "
              "text is indexed; a passage's state is computed when it is first used.",
          .paper =
              "2,854,766 tokens behind a window of 32,768, with no more accelerator memory; 7 of "
              "7 needles†.",
          .criteria = {paste_equals_graft(),
                       {"Every needle is routed to its passage", "", "routed", "=", 1},
                       {"The model reads every needle", "", "answered", "=", 1}},
          .run = run_large_store,
          .score = score_large_store};
}

}  // namespace kvgraft::experiments
