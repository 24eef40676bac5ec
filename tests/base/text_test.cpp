#include "base/text.h"

#include <fmt/format.h>
#include <gtest/gtest.h>
#include <unicode/unistr.h>

#include <random>

#include "kvgraft/error.h"

namespace kvgraft {
namespace {

std::string encoded(std::string_view text, const char* encoding) {
  const auto wide = icu::UnicodeString::fromUTF8(text);
  std::string bytes(4 * text.size() + 8, '\0');
  bytes.resize(wide.extract(0, wide.length(), bytes.data(), bytes.size(), encoding));
  return bytes;
}

TEST(Decoding, ReadsTheUsualEncodings) {
  const std::vector<std::pair<std::string, std::vector<const char*>>> samples = {
      {"It’s 5 € for the café’s “best” cake.", {"windows-1252", "UTF-16", "UTF-16BE", "UTF-32"}},
      {"question,answer\nWhat is 1 + 1?,2\n", {"UTF-16LE"}},
      {"Паром отходит от пристани в девять часов утра.", {"windows-1251", "KOI8-R"}},
      {"Prom odpływa z przystani o dziewiątej, a kończy się późno.", {"cp1250", "ISO-8859-2"}},
      {"フェリーは九時に港を出発します。", {"Shift_JIS", "EUC-JP"}},
      {"锅炉手册\n\n锅炉 复位 代码 是 4471。\n", {"GBK"}},
      {"渡輪九點從碼頭出發，請準時到達。", {"Big5"}}};
  for (const auto& [text, encodings] : samples) {
    for (const char* encoding : encodings) {
      EXPECT_FALSE(looks_binary(encoded(text, encoding))) << encoding;
      EXPECT_EQ(decode_text(encoded(text, encoding)), text) << encoding;
    }
  }
}

TEST(Decoding, LeavesUtf8AsItIs) {
  std::string english;
  while (english.size() < 200'000) english += "What is the name of the thing that is in the tin? ";
  for (const std::string& text :
       {std::string("x"), std::string("BEEF"), std::string("😀"), english.substr(0, 50) + "café",
        fmt::format("{0}it’s{0}", english), "é" + english.substr(0, 65'533) + "é"}) {
    EXPECT_EQ(decode_text(text), text);
  }
}

TEST(Decoding, FindsAnAccentLateInAFile) {
  const std::string text = std::string(100'000, '\n') + "The café is shut, and it’s late.";
  EXPECT_EQ(decode_text(encoded(text, "windows-1252")), text);
}

TEST(Decoding, TakesTheEncodingThatItIsGiven) {
  EXPECT_EQ(decode_text("\x84\xA0\r\n", "cp866"), "Да\n");
  EXPECT_THROW(decode_text("a", "no-such-thing"), Error);
}

TEST(Decoding, TellsBinaryDataFromText) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  for (int round = 0; round < 100; ++round) {
    std::string bytes(1000, '\0');
    for (char& byte : bytes) byte = static_cast<char>(random());
    EXPECT_TRUE(looks_binary(bytes)) << round << guess_encoding(bytes);
  }
}

}  // namespace
}  // namespace kvgraft
