#pragma once

#include <string>

#include "deposits/offer.h"
#include "library/session.h"

namespace kvgraft::knowledge {

/// Settles the deposit's parameters and offers it to the library, durably. If an answer of higher
/// rank contradicts it, it waits in review instead.
deposits::Offered keep(Session& session, Deposit& deposit);

}  // namespace kvgraft::knowledge
