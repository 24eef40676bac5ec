#pragma once

#include <gtest/gtest.h>

#include <stdexcept>

#include "answering/kinds.h"
#include "kvgraft/host.h"
#include "library/session.h"
#include "support/paths.h"

namespace kvgraft::knowledge {

/// A library of its own, with no embedder. A language model is loaded only as a judge.
class BareSession : public Session {
 public:
  const Options& options() const override { return options_; }
  Library& library() override { return library_; }
  Runtime& runtime() override { throw std::logic_error("no model may answer"); }
  Runtime& teacher(const std::string& name) override { return *host_.model(name); }
  runtime::Resources& resources() override { return host_.resources(); }
  const engine::Encoder* embedder() override { return nullptr; }
  VectorCache& vectors() override { return vectors_; }
  std::string by() const override { return "tester"; }
  Request request() const override { return {.tenant = ""}; }
  bool has_room(size_t /*tokens*/) override { return false; }
  void forget(std::span<const std::string> /*owners*/) override {}

  const test::TempDir dir;

 private:
  Options options_{.store = StoreOptions{.dir = dir.path()}};
  Host host_{options_};
  Library library_{dir.path(), "", all_kinds()};
  VectorCache vectors_;
};

}  // namespace kvgraft::knowledge
