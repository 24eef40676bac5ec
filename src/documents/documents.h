#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "documents/split.h"
#include "library/library.h"

/// The library's tables of documents and their passages.
namespace kvgraft::knowledge::documents {

/// What a document's passages were made from.
struct Origin {
  std::string sha256;  ///< Of the file's bytes.
  size_t passage_tokens = 0;
  std::string unread;  ///< As in Reading.
  /// As in Reading. Empty if the passages came from another store or an earlier release, whose
  /// readers may have differed.
  std::string encoding;
  /// Of the bytes that it was first added with; see `key_of`.
  std::string first_sha256;
};

/// Two machines may have different files at one path, so a document is known by its name and by the
/// bytes that it began with. Up to library format 4 it was known by its name alone, and such a
/// document has no `first_sha256`.
std::string key_of(std::string_view name, std::string_view first_sha256);

struct Passage {
  Source source;
  std::string owner;      ///< Of its state. It lasts as long as its title and text do.
  size_t text_begin = 0;  ///< Where the document's own text follows the title in `source.text`.
  double doubt = 0;       ///< Of the search that found it; see Evidence.
};

/// What is indexed and ranked. A whole passage would match most questions by words that merely lie
/// scattered over it, and is longer than an embedder reads.
struct Paragraph {
  int64_t number = 0;
  int64_t passage = 0;
  int64_t entry = 0;
  std::string title;  ///< Its passage's.
  std::string names;  ///< The file's name and the title, as lines; see TextIndex.
  std::string text;   ///< Rows of a table come under its header.

  std::string under_title() const { return title + "\n" + text; }
};

/// The TextIndex and the VectorIndex of paragraphs, by their numbers.
inline constexpr std::string_view kParagraphWords = "paragraph_index";
inline constexpr std::string_view kParagraphVectors = "paragraph_vectors";

/// What the library needs to know of documents.
Kind kind();
/// Their tables in format 1. Later changes are the migrations of `kind`.
std::string schema();

/// That a document now has the bytes with this hash. Its history holds no text.
Event event_of(const std::string& sha256, Act act);

/// Makes `pieces` the entry's passages, and returns the owners of state that is now stale.
std::vector<std::string> put(Library& library, const StoredEntry& entry, const Origin& origin,
                             const std::vector<Piece>& pieces);

std::optional<Origin> origin(Library& library, const StoredEntry& entry);
/// Whether each passage still matches its hash.
bool is_intact(Library& library, const StoredEntry& entry);
/// Whether `pieces`, read from the same bytes again, are what the entry holds. If so, it notes the
/// encoding in a transaction of its own, and the entry does not count as changed.
bool keep_if_same(Library& library, const StoredEntry& entry, const Origin& now,
                  const std::vector<Piece>& pieces);
size_t count_passages(Library& library, const StoredEntry& entry);
/// In reading order.
std::vector<Passage> passages(Library& library, const StoredEntry& entry);

/// The documents that were added to this very store, and whose names start with `prefix`.
std::vector<StoredEntry> added_under(Library& library, std::string_view prefix);

/// Nothing, and a warning, if it is damaged.
std::optional<Passage> passage(Library& library, int64_t number);
std::optional<Paragraph> paragraph(Library& library, int64_t number);
/// The highest number of a paragraph, or 0.
size_t last_paragraph(Library& library);
/// The numbers of the paragraphs of the document `path`, or of those in that folder, in order.
std::vector<int64_t> paragraphs_within(Library& library, std::string_view path);

// What Library needs of each kind of entry.
Json content(Library& library, const StoredEntry& entry);
std::vector<std::string> put_content(Library& library, const StoredEntry& entry,
                                     const Json& content);
std::vector<std::string> owners(Library& library, const StoredEntry& entry);
std::vector<std::string> texts(Library& library, const StoredEntry& entry);
void erase(Library& library, const StoredEntry& entry);
void reindex(Library& library);
/// The documents with a passage that no longer matches its hash, one line each.
std::vector<std::string> problems(Library& library);

}  // namespace kvgraft::knowledge::documents
