// A server's side of this is in tests/e2e/test_overwritten_models.py.

#include <gmock/gmock.h>
#include <llama.h>
#include <sys/mman.h>

#include <fstream>

#include "engine/encoder/encoder.h"
#include "engine/model.h"
#include "kvgraft/error.h"
#include "support/paths.h"

namespace kvgraft::engine {
namespace {

class Overwriting : public testing::Test {
 protected:
  const std::filesystem::path& copy_of(std::string_view model) const {
    copy_file(test::tiny_model(model), path_, std::filesystem::copy_options::overwrite_existing);
    return path_;
  }

  static auto fails_with(const char* cause) {
    return testing::ThrowsMessage<Error>(testing::HasSubstr(cause));
  }

  test::TempDir dir_;
  const std::filesystem::path path_ = dir_ / "model.gguf";
};

TEST_F(Overwriting, AFileThatIsCutDuringAGraphVoidsItAndRaisesNoSignal) {
  const Model model(copy_of("llama"), 0);
  model.hash_files(1);
  llama_context_params params = llama_context_default_params();
  params.n_threads = 2;
  const std::unique_ptr<llama_context, void (*)(llama_context*)> context(
      llama_init_from_model(model.handle(), params), llama_free);
  const auto compute = [&] {
    resize_file(path_, 0);
    llama_token token = 7;
    EXPECT_EQ(llama_decode(context.get(), llama_batch_get_one(&token, 1)), 0);
    copy_of("llama");
  };
  EXPECT_THAT([&] { model.read_weights(compute); }, fails_with("was overwritten"));
}

TEST_F(Overwriting, AWriteThatIsUndoneDuringAGraphVoidsThatGraphAlone) {
  const Model model(copy_of("llama"), 0);
  model.hash_files(1);
  const auto there_and_back = [&] {
    copy_of("qwen3");
    copy_of("llama");
  };
  EXPECT_THAT([&] { model.read_weights(there_and_back); }, fails_with("try again"));
  EXPECT_NO_THROW(model.read_weights([&] { rename(path_, dir_ / "moved.gguf"); }));
}

TEST_F(Overwriting, AnEncoderGivesNoResultFromOtherWeights) {
  kernels::ThreadPool pool(1);
  for (const char* name : {"embedder", "reranker"}) {
    const Encoder encoder(copy_of(name), pool);
    const auto run = [&] {
      return encoder.scores_pairs() ? encoder.score({{{"jars", "crates"}}})
                                    : encoder.embed({{"jars"}}, Encoder::Role::Query)[0];
    };
    const std::vector<float> expected = run();
    const auto date = last_write_time(path_);
    std::fstream(path_).seekp(-4, std::ios::end) << "junk";
    last_write_time(path_, date);
    EXPECT_THAT(run, fails_with("was overwritten"));
    resize_file(path_, 100);
    EXPECT_THAT(run, fails_with("was overwritten"));
    copy_of(name);
    EXPECT_EQ(run(), expected);
  }
}

TEST_F(Overwriting, AnotherFilesSignalStillEndsTheProcess) {
  const WatchedFile watched(test::tiny_model());
  const Descriptor other(copy_of("llama"), O_RDONLY);
  void* page = mmap(nullptr, 1, PROT_READ, MAP_SHARED, other.get(), 0);
  resize_file(path_, 0);
  EXPECT_DEATH(static_cast<void>(*static_cast<volatile char*>(page) + 0), "");
  munmap(page, 1);
}

}  // namespace
}  // namespace kvgraft::engine
