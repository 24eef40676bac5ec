#include "solutions/comparison.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <map>
#include <set>
#include <utility>

#include "base/text.h"
#include "library/words.h"
#include "solutions/english.h"

namespace kvgraft::knowledge {
namespace {

using Terms = std::vector<const Term*>;

/// Below this, related words such as "revenue" and "profit" are still found.
constexpr double kSynonym = 0.8;
/// Above this, a word in a rewording may stand for the other, as "tank" for "aquarium".
constexpr double kRelated = 0.6;
/// The least mean similarity of a problem's words to their nearest in its rewording.
constexpr double kMinCoverage = 0.62;
/// With no more words than this, each one carries the question.
constexpr size_t kShortQuestion = 6;
constexpr size_t kMaxStrayWords = 2;

template <class Keep>
Terms terms_where(const Question& question, const Keep& keep) {
  Terms terms = question.significant();
  std::erase_if(terms, [&](const Term* term) { return !std::invoke(keep, *term); });
  return terms;
}

bool has_key(const Terms& terms, std::string_view key) {
  return std::ranges::any_of(terms, [&](const Term* term) { return term->key == key; });
}

std::string quoted(const Terms& terms) {
  constexpr size_t kMostShown = 6;
  std::string text;
  for (size_t i = 0; i < std::min(terms.size(), kMostShown); ++i) text += " " + terms[i]->word;
  return fmt::format("'{}{}'", excerpt(text), terms.size() > kMostShown ? " ..." : "");
}

std::string describe_difference(const Terms& removed, const Terms& added) {
  if (added.empty()) return "the question lacks " + quoted(removed);
  if (removed.empty()) return "the question adds " + quoted(added);
  return fmt::format("the question has {} for {}", quoted(added), quoted(removed));
}

/// Whether two long words differ by a slip that leaves their starts alike, as "lolipop" does.
bool is_a_misspelling(std::string_view one, std::string_view other) {
  if (one.size() > other.size()) std::swap(one, other);
  if (one.size() < 6 || other.size() > std::min<size_t>(one.size() + 1, 32) || one[0] != other[0] ||
      one.back() != other.back() || std::ranges::any_of(one, is_digit)) {
    return false;
  }
  const auto partners =
      align(one.size(), other.size(), [&](size_t i, size_t j) { return one[i] == other[j]; });
  const bool may_replace_a_letter = other.size() >= 8;
  return std::ranges::count(partners, -1) <= (may_replace_a_letter ? 1 : 0);
}

/// Whether the terms of `question` that are among `keys` come in that order. "The largest state
/// capital" is not "the capital of the largest state".
bool keeps_order_of(const std::vector<std::string>& keys, const Question& question) {
  auto next = keys.begin();
  return std::ranges::all_of(question.significant(), [&](const Term* term) {
    if (term->kind == Term::Kind::Parameter || std::ranges::count(keys, term->key) == 0)
      return true;
    next = std::find(next, keys.end(), term->key);
    return next != keys.end();
  });
}

bool is_in_the_past(const Question& question) {
  return std::ranges::any_of(question.terms, [](const Term& term) {
    return term.is_asked && is_one_of(term.word, "did had was were");
  });
}

}  // namespace

double Comparison::similarity(const Term& one, const Term& other) const {
  if (one.key == other.key) return 1;
  // An embedder that ignores case would take "mW" for "MW".
  if (one.word == other.word || english::are_opposites(one.key, other.key)) return 0;
  return meanings_.similarity(one.vector, other.vector);
}

bool Comparison::are_synonyms(const Term& one, const Term& other) const {
  const bool same_direction =
      one.preposition.empty() || other.preposition.empty() || one.preposition == other.preposition;
  if (one.key == other.key) return same_direction;
  if (one.kind != Term::Kind::Content || other.kind != Term::Kind::Content) return false;
  // Two words that one question uses side by side are not the same to it.
  if (known_.has(other.key) && asked_.has(one.key)) return false;
  return same_direction &&
         (is_a_misspelling(one.key, other.key) ||
          (!one.is_name && !known_.has(other.key) && similarity(one, other) >= kSynonym));
}

double Comparison::best_match(const Term& term, const Question& question) const {
  double best = 0;
  for (const Term* other : question.significant()) best = std::max(best, similarity(term, *other));
  return best;
}

std::vector<Comparison::Difference> Comparison::differences(const Terms& ours,
                                                            const Terms& theirs) const {
  std::vector<int> partners = align(ours.size(), theirs.size(), [&](size_t i, size_t j) {
    return are_synonyms(*ours[i], *theirs[j]);
  });
  partners.push_back(static_cast<int>(theirs.size()));
  std::vector<Difference> found;
  Difference open;
  int next = 0;
  for (size_t i = 0; i < partners.size(); ++i) {
    if (partners[i] < 0) {
      open.removed.push_back(ours[i]);
      continue;
    }
    open.added.assign(theirs.begin() + next, theirs.begin() + partners[i]);
    next = partners[i] + 1;
    if (!open.removed.empty() || !open.added.empty()) found.push_back(std::exchange(open, {}));
  }
  return found;
}

/// Whether one name or counted thing has given way to another throughout.
bool Comparison::is_renaming(const Difference& difference) const {
  if (difference.removed.size() != 1 || difference.added.size() != 1) return false;
  const Term& old = *difference.removed.front();
  const Term& now = *difference.added.front();
  if (old.kind != Term::Kind::Content || now.kind != Term::Kind::Content || old.word == now.word ||
      asked_.has(old.key) || known_.has(now.key) || english::are_opposites(old.key, now.key)) {
    return false;
  }
  for (size_t i = 1; i < known_.terms.size(); ++i) {
    const Term& term = known_.terms[i];
    const Term& before = known_.terms[i - 1];
    const bool is_counted = (before.key == "#" || before.word == "many") &&
                            before.end + 1 == term.begin && term.word.ends_with('s') &&
                            now.word.ends_with('s');
    if (term.key == old.key && (term.is_name || is_counted)) return true;
  }
  return false;
}

double Comparison::share_kept() const {
  const auto& ours = known_.terms;
  const auto& theirs = asked_.terms;
  if (std::ranges::is_permutation(ours, theirs, {}, &Term::key, &Term::key)) return 1;
  const auto partners = align(ours.size(), theirs.size(),
                              [&](size_t i, size_t j) { return ours[i].key == theirs[j].key; });
  return 1 - static_cast<double>(std::ranges::count(partners, -1)) /
                 static_cast<double>(std::max<size_t>(ours.size(), 1));
}

double Comparison::share_of_common_terms() const {
  const auto common =
      terms_where(known_, [&](const Term& term) { return asked_.has(term.key); }).size();
  const auto all = known_.significant().size() + asked_.significant().size();
  return all == 0 ? 0 : 2 * static_cast<double>(common) / static_cast<double>(all);
}

std::string Comparison::objection_as_edit(const Tolerance& tolerance) const {
  // A lone parameter may move, as in "the largest Texas city", if nothing gives it a direction.
  const auto direction = [](const Question& question) {
    const auto found = std::ranges::find(question.terms, Term::Kind::Parameter, &Term::kind);
    return found->preposition;
  };
  const bool may_move = known_.parameters.size() == 1 && direction(known_) == direction(asked_);
  const auto stays = [&](const Term& term) {
    return !(may_move && term.kind == Term::Kind::Parameter) &&
           !(tolerance.is_story && term.key == "total");
  };
  const Terms ours = terms_where(known_, stays);
  if (ours.empty()) return "it has too few words to compare";
  std::vector<Difference> found = differences(ours, terms_where(asked_, stays));

  std::map<std::string, std::string> renamed;
  std::set<std::string> new_names;
  size_t strays = 0;
  std::erase_if(found, [&](const Difference& difference) {
    if (tolerance.may_rename && is_renaming(difference)) {
      const std::string& now = difference.added.front()->key;
      const auto [name, is_new] = renamed.try_emplace(difference.removed.front()->key, now);
      return is_new ? new_names.insert(now).second : name->second == now;
    }
    const auto is_stray = [&](const Term* term) {
      const bool by_a_number =
          term != &asked_.terms.front() && (term - 1)->kind == Term::Kind::Number;
      return term->kind == Term::Kind::Content && !term->is_asked && !term->is_name &&
             !by_a_number && !known_.has(term->key);
    };
    return tolerance.is_story && ours.size() > 2 * kShortQuestion && difference.removed.empty() &&
           std::ranges::all_of(difference.added, is_stray) &&
           (strays += difference.added.size()) <= kMaxStrayWords;
  });
  if (found.empty()) {
    const bool other_time = tolerance.is_story && is_in_the_past(known_) != is_in_the_past(asked_);
    return other_time ? "the question asks about another time" : "";
  }

  // Another wording of the same deposit may show that these very changes make no difference.
  const auto shows_no_difference = [&](const std::vector<std::string>& sibling) {
    const auto has = [&](const Term* term) { return std::ranges::count(sibling, term->key) > 0; };
    const auto is_plain = [](const Term* term) { return term->is_word() || term->key == "count"; };
    bool adds = false;
    for (const auto& [removed, added] : found) {
      for (const Term* term : removed) {
        if (!is_plain(term) || has(term)) return false;
      }
      for (const Term* term : added) {
        if (!is_plain(term) || !has(term) || known_.has(term->key)) return false;
      }
      adds = adds || !added.empty();
    }
    if (adds) return keeps_order_of(sibling, asked_);
    return std::ranges::all_of(sibling, [&](const std::string& key) { return known_.has(key); });
  };
  if (std::ranges::any_of(tolerance.siblings, shows_no_difference)) return "";
  return describe_difference(found.front().removed, found.front().added);
}

/// A term of one question that the other has lost, and whose opposite it has gained.
std::string Comparison::contradiction() const {
  const auto lacking = [&](const Question& one, const Question& other) {
    return terms_where(one, [&](const Term& term) {
      return term.kind == Term::Kind::Content ? best_match(term, other) < kRelated
                                              : !other.has(term.key);
    });
  };
  const Terms lost = lacking(known_, asked_);
  const Terms gained = lacking(asked_, known_);
  for (const Term* old : lost) {
    for (const Term* now : gained) {
      const bool other_unit = old->kind == Term::Kind::Unit && now->kind == Term::Kind::Unit;
      if (other_unit || english::are_opposites(old->key, now->key))
        return describe_difference({old}, {now});
    }
  }
  return "";
}

std::string Comparison::one_word_replaced(const Terms& ours, const Terms& theirs,
                                          double enough) const {
  const std::vector<Difference> found = differences(ours, theirs);
  if (found.size() != 1) return "";
  const auto& [removed, added] = found.front();
  const bool is_replaced =
      removed.size() == 1 && added.size() == 1 && similarity(*removed[0], *added[0]) < enough;
  const bool is_negated =
      removed.size() + added.size() == 1 && (has_key(removed, "not") || has_key(added, "not"));
  return is_replaced || is_negated ? describe_difference(removed, added) : "";
}

/// Whether what one question asks for is something that the other gives, and the other way round.
std::string Comparison::other_unknown() const {
  constexpr size_t kLeadingWords = 2;
  const auto is_asked = [](const Term& term) { return term.is_asked && term.is_word(); };
  const Terms ours = terms_where(known_, is_asked);
  const Terms theirs = terms_where(asked_, is_asked);
  const auto given_by = [&](const Terms& leading, const Question& other,
                            const Terms& its_asked) -> const Term* {
    for (size_t i = 0; i < std::min(leading.size(), kLeadingWords); ++i) {
      if (other.has(leading[i]->key) && !has_key(its_asked, leading[i]->key)) return leading[i];
    }
    return nullptr;
  };
  const Term* old = given_by(ours, asked_, theirs);
  const Term* now = given_by(theirs, known_, ours);
  const auto after_than = [](const Terms& terms) {
    const auto found = std::ranges::find(terms, "than", &Term::preposition);
    return found == terms.end() ? nullptr : *found;
  };
  if (old == nullptr || now == nullptr || (!old->is_name && similarity(*old, *now) >= kRelated)) {
    old = after_than(ours);
    now = after_than(theirs);
    if (old == nullptr || now == nullptr || old->key == now->key || !known_.has(now->key))
      return "";
  }
  return fmt::format("the question asks about {}, not {}", quoted({now}), quoted({old}));
}

std::string Comparison::objection_if_short() const {
  if (terms_where(known_, &Term::is_word).size() > kShortQuestion) return "";
  const auto lacking = [&](const Question& one, const Question& other) {
    return terms_where(one, [&](const Term& term) {
      const bool is_mere_phrasing =
          is_one_of(term.key, "# count total") || (term.key == "each" && !term.is_asked);
      return !is_mere_phrasing &&
             (term.is_word() ? best_match(term, other) < kSynonym : !other.has(term.key));
    });
  };
  const Terms lost = lacking(known_, asked_);
  const Terms gained = lacking(asked_, known_);
  const auto is_telling = [](const Term* term) {
    return term->is_asked || term->kind != Term::Kind::Content;
  };
  const bool is_same =
      lost.empty() && gained.size() <= kMaxStrayWords && std::ranges::none_of(gained, is_telling);
  if (!is_same) return describe_difference(lost, gained);
  // With next to no words, only their order says what each number is.
  return terms_where(known_, &Term::is_word).size() < 2 ? "it has too few words to compare" : "";
}

std::string Comparison::objection_as_rewording() const {
  const auto coverage = [&](const Question& one, const Question& other) {
    const Terms words = terms_where(one, &Term::is_word);
    double sum = 0;
    for (const Term* word : words) sum += best_match(*word, other);
    return words.empty() ? 1 : sum / static_cast<double>(words.size());
  };
  if (std::min(coverage(known_, asked_), coverage(asked_, known_)) < kMinCoverage) {
    return "the question tells of other things";
  }
  // Several values of one type are told apart by their order alone, which a rewording may change.
  for (const Value& value : known_.parameters) {
    const size_t index = &value - known_.parameters.data();
    if (std::ranges::count(known_.parameters, value.type, &Value::type) > 1 &&
        value.text != asked_.parameters[index].text) {
      return "it is not clear which of the question's values is which";
    }
  }
  const auto is_asked = [](const Term& term) {
    return term.is_asked && !is_one_of(term.key, "count total");
  };
  for (const std::string& objection :
       {contradiction(), other_unknown(), objection_if_short(),
        one_word_replaced(terms_where(known_, is_asked), terms_where(asked_, is_asked),
                          kRelated)}) {
    if (!objection.empty()) return objection;
  }
  return "";
}

std::string Comparison::objection_as_topic() const {
  const std::string objection = contradiction();
  return objection.empty() ? one_word_replaced(known_.significant(), asked_.significant(), 1)
                           : objection;
}

}  // namespace kvgraft::knowledge
