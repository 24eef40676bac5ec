#include "server/connections.h"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>

namespace kvgraft::server {
namespace {

/// Makes the connection's reads and writes fail, so that its thread winds up.
void drop(const Connections::Entry& entry) { shutdown(entry.socket, SHUT_RDWR); }

}  // namespace

Connections::Entry::Entry(Connections& connections, int socket)
    : connections(connections), socket(socket) {
  const std::scoped_lock lock(connections.mutex_);
  std::vector<Entry*>& entries = connections.entries_;
  entries.push_back(this);
  if (entries.size() <= connections.most_) return;
  const auto slowest = std::ranges::min_element(
      entries, {}, [](const Entry* entry) { return entry->waiting_since.load(); });
  drop(**slowest);
  entries.erase(slowest);
}

Connections::Entry::~Entry() {
  const std::scoped_lock lock(connections.mutex_);
  std::erase(connections.entries_, this);
  drop(*this);
  close(socket);
}

void Connections::drop_slow(std::chrono::seconds patience) {
  const std::scoped_lock lock(mutex_);
  for (const Entry* entry : entries_) {
    if (entry->waiting_since.load() < Clock::now() - patience) drop(*entry);
  }
}

}  // namespace kvgraft::server
