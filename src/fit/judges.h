#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <optional>
#include <string>

#include "fit/judge.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// What all calls of one process know of their judge: how its exam went, and its latest replies.
/// Thread-safe.
class Judges {
 private:
  friend class ModelJudge;

  std::mutex exam_mutex_;
  bool is_examined_ = false;
  std::optional<double> threshold_;  // Nothing if it failed, or cannot be loaded.

  std::mutex mutex_;
  bool has_told_user_ = false;
  std::map<std::string, std::string> replies_;  // By the hash of their request.
};

/// The judge of one call: the model of `Options::judge`, loaded and examined on first use.
class ModelJudge : private Reader {
 public:
  /// Its requests are like `base`. Unless it `may_pull`, the default model is used only if it is
  /// here. If it `pastes`, it grafts no entry's state.
  ModelJudge(Session& session, Judges& shared, Request base, bool may_pull, bool pastes = false)
      : session_(session),
        shared_(shared),
        base_(std::move(base)),
        may_pull_(may_pull),
        pastes_(pastes) {}

  /// Null if there is none, of which the user is told once.
  const Judge* get();
  const Usage& usage() const { return usage_; }

 private:
  double odds_of_yes(const Dialogue& dialogue) override;
  std::string next_line(const Dialogue& dialogue) override;

  const std::string& name() const;
  std::optional<double> threshold();
  std::optional<double> exam_result();
  void tell_user(std::string_view why);
  /// Has `read` turn the request into a reply, unless that is remembered.
  std::string reply_to(const Dialogue& dialogue,
                       const std::function<std::string(Runtime&, Request&)>& read);

  Session& session_;
  Judges& shared_;
  Request base_;
  bool may_pull_;
  bool pastes_;
  bool is_in_exam_ = false;
  std::optional<Judge> judge_;
  Usage usage_;
};

}  // namespace kvgraft::knowledge
