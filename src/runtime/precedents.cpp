#include "runtime/precedents.h"

#include <algorithm>
#include <cwchar>
#include <functional>

namespace kvgraft::runtime {
namespace {

constexpr size_t kMostPlaces = 32;
constexpr size_t kLongestMatch = 128;

// These two were fitted on one half of a set of agents' conversations; see docs/figures.md.

/// A place's vote counts far more for a longer match.
double weight_of(size_t length) {
  const auto square = static_cast<double>(length * length);
  return square * square;
}

/// The weight of a vote for something new, beside a match of this length.
double doubt_beside(size_t length) { return 4 * weight_of(length) / static_cast<double>(length); }

/// The C library's search runs on vectors.
const Token* find_token(const Token* first, const Token* end, Token token) {
  static_assert(sizeof(wchar_t) == sizeof(Token));
  const wchar_t* found = std::wmemchr(reinterpret_cast<const wchar_t*>(first),
                                      static_cast<wchar_t>(token), end - first);
  return found != nullptr ? reinterpret_cast<const Token*>(found) : end;
}

}  // namespace

Precedents::Precedents(std::span<const Token> text, std::span<const Token> earlier) : text_(text) {
  search(text, 1);
  search(earlier, 2);
}

// `places_` is kept in order of length. Of equally long ones, those that were found first stay.
void Precedents::search(std::span<const Token> within, size_t least) {
  if (within.size() < 2) return;
  const Token* last = &within.back();
  for (const Token* at = within.data(); (at = find_token(at, last, text_.back())) != last; ++at) {
    if (places_.size() == kMostPlaces) least = std::max(least, places_.back().length + 1);
    if (least > kLongestMatch) return;
    const size_t most =
        std::min({kLongestMatch, text_.size(), static_cast<size_t>(at + 1 - within.data())});
    const auto agrees = [&](size_t back) { return *(at - back) == text_[text_.size() - 1 - back]; };
    if (most < least || at[1] < 0 || !agrees(least - 1)) continue;
    size_t length = 1;
    while (length < most && agrees(length)) ++length;
    if (length < least) continue;
    places_.insert(std::ranges::upper_bound(places_, length, std::greater(), &Place::length),
                   {at + 1, last + 1, length});
    if (places_.size() > kMostPlaces) places_.pop_back();
  }
}

std::optional<Precedents::Vote> Precedents::next() {
  // A place close behind runs on into the votes themselves, as a repeating text does.
  const auto token_of = [&](const Place& place) {
    const auto ahead = static_cast<size_t>(place.end - place.next);
    return voted_.size() < ahead ? place.next[voted_.size()] : voted_[voted_.size() - ahead];
  };
  std::erase_if(places_, [&](const Place& place) { return token_of(place) < 0; });
  if (places_.empty()) return std::nullopt;

  const auto length_of = [&](const Place& place) { return place.length + voted_.size(); };
  const Place* winner = places_.data();
  double best = 0;
  double total = 0;
  for (const Place& place : places_) {
    total += weight_of(length_of(place));
    double votes = 0;
    for (const Place& other : places_) {
      if (token_of(other) == token_of(place)) votes += weight_of(length_of(other));
    }
    if (votes <= best) continue;
    best = votes;
    winner = &place;
  }
  const Vote vote{token_of(*winner), best / (total - best + doubt_beside(length_of(*winner)))};
  std::erase_if(places_, [&](const Place& place) { return token_of(place) != vote.token; });
  voted_.push_back(vote.token);
  return vote;
}

}  // namespace kvgraft::runtime
