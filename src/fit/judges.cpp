#include "fit/judges.h"

#include <cmath>

#include "base/cancel.h"
#include "base/error.h"
#include "base/file.h"
#include "base/hash.h"
#include "base/log.h"
#include "fit/exam.h"
#include "kvgraft/hub.h"
#include "values/numbers.h"

namespace kvgraft::knowledge {

const std::string& ModelJudge::name() const {
  const Options& options = session_.options();
  return options.judge.empty() ? options.model.name : options.judge;
}

const Judge* ModelJudge::get() {
  if (!judge_) {
    const std::optional<double> passed = threshold();
    judge_ = Judge{passed ? static_cast<Reader*>(this) : nullptr, passed.value_or(0)};
  }
  return judge_->reader != nullptr ? &*judge_ : nullptr;
}

void ModelJudge::tell_user(std::string_view why) {
  const std::scoped_lock lock(shared_.mutex_);
  if (!std::exchange(shared_.has_told_user_, true))
    log::warn("questions in other words are declined and passages go unjudged, since {}", why);
}

std::optional<double> ModelJudge::threshold() {
  if (name() == "none") return std::nullopt;
  const bool is_named = !session_.options().judge.empty();
  const std::string best = ModelOptions().name;
  const std::scoped_lock lock(shared_.exam_mutex_);
  if (shared_.is_examined_) return shared_.threshold_;
  if (!is_named && !may_pull_ && name() == best &&
      std::ranges::count(pulled_models(), best, &PulledModel::name) == 0) {
    tell_user("there is no judge; `kvgraft pull` gets one");
    return std::nullopt;
  }
  try {
    shared_.threshold_ = exam_result();
    if (!shared_.threshold_)
      tell_user(fmt::format("{} fails the judge's exam; try --judge {}", name(), best));
  } catch (const Error& error) {
    throw_if_cancelled(base_.cancel);
    if (is_named) throw;
    tell_user(fmt::format("there is no judge ({}); see --judge", error.what()));
    return std::nullopt;
  }
  shared_.is_examined_ = true;
  return shared_.threshold_;
}

std::optional<double> ModelJudge::exam_result() {
  const std::filesystem::path file =
      default_cache_dir() / "judges" /
      fmt::format("{}-{}", session_.teacher(name()).model().identity, exam_hash().substr(0, 16));
  if (size_of_file(file)) return parse_number(read_file(file, 1024));
  is_in_exam_ = true;
  const std::optional<double> result = take_exam(*this);
  is_in_exam_ = false;
  usage_ = {};
  try {
    create_private_dir(file.parent_path());
    write_file(file, bytes_of(result ? fmt::format("{}\n", *result) : "failed\n"));
  } catch (const Error& error) {
    log::warn("the judge's exam will be taken again: {}", error.what());
  }
  return result;
}

std::string ModelJudge::reply_to(const Dialogue& dialogue,
                                 const std::function<std::string(Runtime&, Request&)>& read) {
  constexpr size_t kMostReplies = 4096;
  Sha256 hash;
  hash.field(base_.tenant.value_or(""))
      .field(base_.cache_salt)
      .field(dialogue.opening)
      .field(dialogue.grammar);
  for (const Message& message : dialogue.messages) hash.field(message.content);
  const std::string key = to_hex(hash.finish());
  if (const std::scoped_lock lock(shared_.mutex_);
      base_.use_cache && shared_.replies_.contains(key))
    return shared_.replies_.at(key);

  Runtime& runtime = session_.teacher(name());
  Request request = request_for(runtime, dialogue, base_);
  if (request.prompt.tokens.size() >= runtime.model().context) {
    if (!is_in_exam_) return "";
    fail(ErrorKind::ContextOverflow, "the judge's prompt does not fit the context (see -c)");
  }
  // Only what comes before the question is stored: the rest would quote a deposit beyond its
  // removal.
  const size_t lasting = request.owner                 ? request.owner->tokens
                         : dialogue.shared_opening > 0 ? request.prompt.boundaries.back()
                                                       : 0;
  request.most_captured = is_in_exam_ ? 0 : lasting;
  if (pastes_ && request.owner) request.use_cache = false;
  request.use_cache |= is_in_exam_;  // Nothing of it is stored, and it has nobody's words.
  std::string reply = read(runtime, request);
  throw_if_cancelled(base_.cancel);

  const std::scoped_lock lock(shared_.mutex_);
  if (shared_.replies_.size() == kMostReplies) shared_.replies_.clear();
  if (base_.use_cache) shared_.replies_[key] = reply;
  return reply;
}

double ModelJudge::odds_of_yes(const Dialogue& dialogue) {
  const std::string odds = reply_to(dialogue, [&](Runtime& runtime, Request& request) {
    // Some vocabularies have the space as a token of its own.
    const std::vector<Token> yes = runtime.tokenize(": yes");
    const std::vector<Token> no = runtime.tokenize(": no");
    const auto [first_of_yes, first_of_no] = std::ranges::mismatch(yes, no);
    std::vector<Token>& prompt = request.prompt.tokens;
    prompt.insert(prompt.end(), yes.begin() + std::ssize(runtime.tokenize(":")), first_of_yes);
    float difference = -INFINITY;
    request.max_tokens = 1;
    request.keep_logits = true;
    request.on_step = [&](const Step& step) {
      difference = step.logits[*first_of_yes] - step.logits[*first_of_no];
    };
    usage_ += runtime.generate(request).usage;
    return fmt::format("{}", difference);
  });
  return parse_number(odds).value_or(-HUGE_VAL);
}

std::string ModelJudge::next_line(const Dialogue& dialogue) {
  return reply_to(dialogue, [&](Runtime& runtime, Request& request) {
    constexpr int kMostTokens = 96;
    const bool may_be_cut = dialogue.enough_tokens > 0;
    request.max_tokens = may_be_cut ? dialogue.enough_tokens : kMostTokens;
    request.stop = {"\n"};
    const Completion completion = runtime.generate(request);
    usage_ += completion.usage;
    return completion.finish == Finish::Length && !may_be_cut ? "" : completion.text;
  });
}

}  // namespace kvgraft::knowledge
