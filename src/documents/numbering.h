#pragma once

#include <string>

#include "base/xml.h"

namespace kvgraft::knowledge::documents {

/// How a list writes `number`. `style` is as in HTML: '1', 'a', 'A', 'i' or 'I'.
std::string list_number(int number, char style);

/// Puts a run of text before `next`, in a part of a Word file.
void write_run(Xml& word, Xml::Node next, const std::string& text);

/// Writes before each numbered paragraph what Word shows there. pandoc would have "1." for "2.1",
/// and nothing before a heading.
void write_numbers(Xml& word, const Xml& numbering, const Xml& styles);

}  // namespace kvgraft::knowledge::documents
