#include "learning/solver.h"

#include <future>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/json.h"

namespace kvgraft::knowledge {
namespace {

namespace fs = std::filesystem;

constexpr std::chrono::milliseconds kReportInterval{200};
constexpr uint64_t kLargestDraft = uint64_t{128} << 20;

void keep_in_journal(const fs::path& path, const Draft& draft) {
  const Usage& usage = draft.usage;
  const Json json = {draft.reply,          draft.boxed,           draft.failure,
                     draft.ran_out,        draft.logits_sha256,   usage.prompt_tokens,
                     usage.grafted_tokens, usage.computed_tokens, usage.decoded_tokens};
  write_file(path, bytes_of(dump_json(json)));
}

std::optional<Draft> kept_in_journal(const fs::path& path) try {
  if (path.empty() || !fs::exists(path)) return std::nullopt;
  const Json json = Json::parse(read_file(path, kLargestDraft));
  return Draft{.reply = json.at(0),
               .boxed = json.at(1),
               .failure = json.at(2),
               .ran_out = json.at(3),
               .usage = {json.at(5), json.at(6), json.at(7), json.at(8)},
               .logits_sha256 = json.at(4)};
} catch (const Json::exception&) {
  return std::nullopt;
}

}  // namespace

Usage Solver::write(std::span<const Order> orders, const std::function<bool(size_t, Draft)>& take) {
  std::vector<fs::path> places;
  std::vector<std::optional<Draft>> kept;
  std::vector<const Order*> wanted;
  for (const Order& order : orders) {
    kept.push_back(kept_in_journal(places.emplace_back(place_in_journal(order))));
    if (!kept.back()) wanted.push_back(&order);
  }
  Usage usage = wanted.empty() ? Usage() : prepare(wanted);

  std::stop_source end;
  const std::stop_token cancel = session_.request().cancel;
  const std::stop_callback on_cancel(cancel, [&] { end.request_stop(); });
  std::atomic<size_t> decoded = 0;
  const auto compose_and_keep = [&](size_t i) {
    if (kept[i]) return *kept[i];
    Draft draft = compose(orders[i], end.get_token(), decoded);
    if (!places[i].empty() && !draft.is_lost && !end.stop_requested())
      keep_in_journal(places[i], draft);
    return draft;
  };
  std::vector<std::future<Draft>> drafts;
  try {
    for (size_t i = 0; i < orders.size(); ++i)
      drafts.push_back(std::async(std::launch::async, compose_and_keep, i));
    for (size_t i = 0; i < orders.size(); ++i) {
      for (bool is_ready = false; !is_ready;) {
        is_ready = drafts[i].wait_for(kReportInterval) == std::future_status::ready;
        if (watch_.on_tokens) watch_.on_tokens(decoded.exchange(0));
      }
      Draft draft = drafts[i].get();
      usage += draft.usage;
      if (!end.stop_requested() && !take(i, std::move(draft))) end.request_stop();
    }
  } catch (...) {
    end.request_stop();  // Or the others would be waited for.
    throw;
  }
  throw_if_cancelled(cancel);
  return usage;
}

Draft Solver::write(const Order& order) {
  Draft only;
  const Usage usage = write({&order, 1}, [&](size_t /*place*/, Draft draft) {
    only = std::move(draft);
    return true;
  });
  only.usage = usage;
  return only;
}

fs::path Solver::place_in_journal(const Order& order) {
  if (watch_.journal.empty()) return {};
  create_private_dir(watch_.journal);
  const Dialogue& dialogue = order.dialogue;
  Sha256 hash;
  hash.field(version()).field(model()).field(dialogue.opening).field(dialogue.grammar);
  hash.field(fmt::format("{} {} {}", order.seed, order.max_tokens, to_string(order.reasoning)));
  for (const Message& message : dialogue.messages) hash.field(message.role).field(message.content);
  return watch_.journal / (to_hex(hash.finish()) + ".json");
}

Sampling sampling_for(uint32_t seed) {
  if (seed == 0) return {};
  return {.temperature = 0.75F, .seed = seed, .top_k = 40, .top_p = 0.95F};
}

}  // namespace kvgraft::knowledge
