#include <gtest/gtest.h>

#include "base/hash.h"
#include "base/size.h"
#include "kvgraft/error.h"

namespace kvgraft {
namespace {

TEST(Hash, MatchesPublishedVectors) {
  EXPECT_EQ(to_hex(sha256(bytes_of("abc"))),
            "ba7816bf8f01cfea414140de5dae2223b00361a396177a9cb410ff61f20015ad");
  EXPECT_EQ(to_hex(checksum({})), "99aa06d3014798d86001c324468d497f");
}

TEST(Hash, FieldsDoNotRunTogether) {
  EXPECT_NE(Sha256().field("ab").field("c").finish(), Sha256().field("a").field("bc").finish());
}

TEST(Size, ReadsUnits) {
  EXPECT_EQ(parse_size("4096"), 4096U);
  EXPECT_EQ(parse_size("500M"), 500U << 20);
  EXPECT_EQ(parse_size("1.5 gib"), 3U << 29);
  EXPECT_EQ(format_size(3U << 29), "1.5 GiB");
}

TEST(Size, RefusesNonsense) {
  for (const char* text : {"", "G", "-1G", "10X", "10GG", "nan", "99999999999T"}) {
    EXPECT_THROW(parse_size(text), Error) << text;
  }
}

}  // namespace
}  // namespace kvgraft
