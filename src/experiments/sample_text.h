#pragma once

#include <string_view>

namespace kvgraft::experiments {

/// Plain prose, of about 400 tokens: more than one block in any vocabulary.
inline constexpr std::string_view kSampleText =
    "A canal lock lifts a boat without a pump. It is a chamber with a gate at each end, set "
    "between two stretches of water that lie at different heights. A boat that is going uphill "
    "enters through the lower gate, which is then shut behind it. Small sluices are opened in the "
    "upper gate, and water runs in until the chamber is level with the stretch above. Only then "
    "can the upper gate be moved, because even a few centimetres of difference press it shut with "
    "the weight of several people. The boat leaves, and the lock stands full for the next one.\n\n"
    "Each passage sends one chamber of water downhill, whether the boat rises or falls. The "
    "highest stretch of a canal therefore loses water at both of its ends, and must be fed from "
    "reservoirs in the hills. In a dry summer the keepers make boats wait for one another, so that "
    "two narrow boats share a filling, or so that one going down uses the water that has just "
    "lifted another. Some locks have side ponds, which take the upper half of the water when the "
    "chamber is emptied and give it back for the lower half of the next filling.\n\n"
    "The gates are usually a pair of oak leaves that meet at an angle and point upstream. The "
    "water itself closes the joint: the harder it pushes, the tighter the leaves bear on each "
    "other and on the stone behind their hinges. A long beam on each leaf balances its weight and "
    "gives one person the leverage to swing it. Such gates last about twenty-five years, and since "
    "no two chambers have settled in quite the same way, each new pair is measured and built for "
    "its own lock.\n\n"
    "Where the ground is steep, locks are built in a flight, with short pounds between them, or "
    "in a staircase, where the upper gate of one chamber is the lower gate of the next. A crew "
    "that knows its work sends one person ahead to set the next lock while the boat is still "
    "rising in the last. To sum up, the main things to know about a canal lock are";

}  // namespace kvgraft::experiments
