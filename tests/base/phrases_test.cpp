#include "base/phrases.h"

#include <gtest/gtest.h>

namespace kvgraft {
namespace {

TEST(Phrases, AShortTextIsFoundAsWholeWords) {
  Phrases phrases;
  phrases.add(" 18 kg\n");
  phrases.add("");
  EXPECT_EQ(phrases.find_in("318 kg, 18 kgs, (18 kg)"), 17);
  EXPECT_EQ(phrases.find_in("重18 kg的"), 3);
  EXPECT_EQ(phrases.find_in("18 kg", 1), std::nullopt);
}

TEST(Phrases, ALongTextIsFoundByItsOpeningAndItsLongLines) {
  Phrases phrases;
  phrases.add("Boiler\n}\n  The reset code of the boiler is on its back.\n");
  EXPECT_EQ(phrases.find_in(R"("a\nThe reset code of the boiler is on a label")"), 4);
  EXPECT_EQ(phrases.find_in("Boiler } The reset code"), std::nullopt);
}

}  // namespace
}  // namespace kvgraft
