#pragma once

#include "deposits/draft.h"

namespace kvgraft::knowledge {

/// Makes parameters of the question's numbers that the code takes, and surely only from there.
void infer_numbers(SignatureDraft& draft);

/// Whether some other value of a number makes the program print something else.
bool affects_output(SignatureDraft& draft, const Parameter& number);

}  // namespace kvgraft::knowledge
