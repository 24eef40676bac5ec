#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <rapidcheck/gtest.h>

#include <algorithm>

#include "hub/gguf_choice.h"
#include "hub/hub_json.h"
#include "hub/safetensors.h"

namespace kvgraft::hub {
namespace {

uint64_t bytes_in(const TensorInfo& info) {
  uint64_t bytes = info.dtype == Dtype::F32 ? 4 : 2;
  for (const uint64_t size : info.shape) bytes *= size;
  return bytes;
}

struct Sample {
  TensorTable table;
  std::string header;
  uint64_t data_size = 0;
};

Sample random_sample() {
  Sample sample;
  HubJson header = {{"__metadata__", {{"format", "pt"}}}};
  for (int left = *rc::gen::inRange(1, 6); left > 0; --left) {
    const int dtype = *rc::gen::inRange(0, 3);
    const auto rank = *rc::gen::inRange<size_t>(0, 4);
    const TensorInfo info{
        static_cast<Dtype>(dtype),
        *rc::gen::container<std::vector<uint64_t>>(rank, rc::gen::inRange<uint64_t>(1, 50)),
        sample.data_size};
    sample.data_size += bytes_in(info);
    const std::string name = "layer\"[" + std::to_string(left);
    header[name] = {{"dtype", std::array{"F32", "F16", "BF16"}[dtype]},
                    {"shape", info.shape},
                    {"data_offsets", {info.offset, sample.data_size}}};
    sample.table[name] = info;
  }
  sample.header = header.dump();
  return sample;
}

RC_GTEST_PROP(Safetensors, ReadsWhatWasWritten, ()) {
  const Sample sample = random_sample();
  RC_ASSERT(parse_safetensors_header(sample.header + "   ", sample.data_size) == sample.table);
}

RC_GTEST_PROP(Safetensors, RefusesAFileThatIsCutShort, ()) {
  const Sample sample = random_sample();
  const auto data_size = *rc::gen::inRange<uint64_t>(0, sample.data_size);
  RC_ASSERT_THROWS_AS(parse_safetensors_header(sample.header, data_size), Error);
  const auto header_size = *rc::gen::inRange<size_t>(0, sample.header.size());
  RC_ASSERT_THROWS_AS(
      parse_safetensors_header(sample.header.substr(0, header_size), sample.data_size), Error);
}

RC_GTEST_PROP(Safetensors, NeverPointsOutsideTheFile, ()) {
  const Sample sample = random_sample();
  const auto edit = *rc::gen::element<std::string>("", "9", "0", "-", ",", "[", "}", "\"", ".5",
                                                   "null", "18446744073709551615", "\xff");
  for (size_t position = 0; position < sample.header.size(); position += 3) {
    const std::string header = std::string(sample.header).replace(position, 1, edit);
    try {
      for (const auto& [name, info] : parse_safetensors_header(header, sample.data_size)) {
        RC_ASSERT(info.offset + bytes_in(info) <= sample.data_size);
      }
    } catch (const Error& error) {
      RC_ASSERT(error.is_bad_input());
    }
  }
}

TEST(Safetensors, RefusesOverlapOverflowAndDeepNesting) {
  for (const std::string& header : std::vector<std::string>{
           R"({"a": {"dtype": "F16", "shape": [2], "data_offsets": [0, 4]},
               "b": {"dtype": "F16", "shape": [2], "data_offsets": [2, 6]}})",
           R"({"a": {"dtype": "F16", "shape": [4294967296, 4294967296], "data_offsets": [0, 0]}})",
           R"({"a": {"dtype": "I64", "shape": [1], "data_offsets": [0, 8]}})",
           R"({"__metadata__":)" + std::string(100'000, '[') + std::string(100'000, ']') + "}"}) {
    EXPECT_THROW(parse_safetensors_header(header, 8), Error) << header.substr(0, 80);
  }
}

std::vector<std::string> chosen(const std::vector<std::string>& paths, std::string_view wanted) {
  std::vector<RemoteFile> files(paths.size());
  std::ranges::transform(paths, files.begin(), [](const auto& path) { return RemoteFile{path}; });
  const std::vector<GgufModel> models = gguf_models(files);
  const GgufModel* model = choose_gguf(models, wanted);
  if (model == nullptr) return {};
  std::vector<std::string> parts(model->parts.size());
  std::ranges::transform(model->parts, parts.begin(), &RemoteFile::path);
  return parts;
}

TEST(GgufChoice, MatchesWholeTypesOnly) {
  using ::testing::ElementsAre;
  const std::vector<std::string> paths = {"m-IQ4_K_M.gguf",    "m.Q4_K_M.gguf",    "m-Q6_K_L.gguf",
                                          "m-Q6_K.gguf",       "mmproj-Q8_0.gguf", "m-BF16.gguf",
                                          "m-UD-Q2_K_XL.gguf", "imatrix.gguf",     "README.md"};
  EXPECT_THAT(chosen(paths, ""), ElementsAre("m.Q4_K_M.gguf"));
  EXPECT_THAT(chosen(paths, "q6_k"), ElementsAre("m-Q6_K.gguf"));
  EXPECT_THAT(chosen(paths, "ud-q2_k_xl"), ElementsAre("m-UD-Q2_K_XL.gguf"));
  EXPECT_THAT(chosen(paths, "m-bf16.gguf"), ElementsAre("m-BF16.gguf"));
  for (const char* missing : {"f16", "q8_0", "q4_k", "imatrix"}) {
    EXPECT_THAT(chosen(paths, missing), ElementsAre()) << missing;
  }
}

TEST(GgufChoice, TakesADrafterOnlyByItsName) {
  using ::testing::ElementsAre;
  for (const std::string drafter : {"mtp-m-Q8_0.gguf", "eagle3-m-Q8_0.gguf", "MTP/m-Q8_0.gguf",
                                    "m-Q8_0-MTP.gguf", "m.draft.Q8_0.gguf"}) {
    SCOPED_TRACE(drafter);
    EXPECT_THAT(chosen({drafter, "model-it-Q8_0.gguf"}, "q8_0"), ElementsAre("model-it-Q8_0.gguf"));
    EXPECT_THAT(chosen({drafter, "m-Q4_K_M.gguf"}, ""), ElementsAre("m-Q4_K_M.gguf"));
    EXPECT_THAT(chosen({drafter, "m-Q4_0.gguf"}, ""), ElementsAre("m-Q4_0.gguf"));
    EXPECT_THAT(chosen({drafter, "m-Q4_0.gguf"}, "q8_0"), ElementsAre());
    EXPECT_THAT(chosen({drafter}, ""), ElementsAre(drafter));
  }
  const std::vector<std::string> paths = {"mtp-m-Q8_0.gguf", "big-MTP-Q8_0.gguf"};
  EXPECT_THAT(chosen(paths, ""), ElementsAre(paths[1]));
  EXPECT_THAT(chosen(paths, "mtp-m-q8_0.gguf"), ElementsAre(paths[0]));
}

TEST(GgufChoice, TakesASplitModelWholeOrNotAtAll) {
  const std::vector<std::string> paths = {"Q8_0/m-Q8_0-00002-of-00002.gguf",
                                          "Q8_0/m-Q8_0-00001-of-00002.gguf",
                                          "m-F16-00001-of-00003.gguf"};
  EXPECT_THAT(chosen(paths, "q8_0"), ::testing::ElementsAre(paths[1], paths[0]));
  EXPECT_THAT(chosen(paths, "f16"), ::testing::IsEmpty());
}

}  // namespace
}  // namespace kvgraft::hub
