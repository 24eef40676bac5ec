#include "server/peer.h"

#include <fmt/ranges.h>
#include <netinet/in.h>

#include <fstream>
#include <span>
#include <sstream>
#include <string>

namespace kvgraft::server {
namespace {

/// One end of a connection. An IPv4 address is held as IPv6 maps it, in the last word.
struct End {
  in6_addr address{};
  in_port_t port = 0;

  /// As the kernel's tables write it, where an address has so many `words`.
  std::string spelled(size_t words) const {
    return fmt::format("{:08X}:{:04X}", fmt::join(std::span(address.s6_addr32).last(words), ""),
                       ntohs(port));
  }
};

std::optional<End> end_of(int socket, decltype(getpeername)* get_name) {
  sockaddr_storage name{};
  socklen_t size = sizeof name;
  if (get_name(socket, reinterpret_cast<sockaddr*>(&name), &size) != 0) return std::nullopt;
  if (name.ss_family == AF_INET6) {
    const auto* v6 = reinterpret_cast<const sockaddr_in6*>(&name);
    return End{v6->sin6_addr, v6->sin6_port};
  }
  const auto* v4 = reinterpret_cast<const sockaddr_in*>(&name);
  End end{.port = v4->sin_port};
  end.address.s6_addr32[2] = htonl(0xFFFF);
  end.address.s6_addr32[3] = v4->sin_addr.s_addr;
  return end;
}

std::optional<uid_t> user_in(const char* table, const std::string& ends) {
  std::ifstream rows(table);
  for (std::string row; std::getline(rows, row);) {
    const size_t found = row.find(ends);
    if (found == row.npos) continue;
    std::istringstream columns(row.substr(found + ends.size()));
    std::string skipped;
    uid_t user = 0;
    ino_t inode = 0;
    columns >> skipped >> skipped >> skipped >> skipped >> user >> skipped >> inode;
    // A socket that its process has closed has no inode, and is listed as root's.
    if (inode != 0) return user;
  }
  return std::nullopt;
}

}  // namespace

std::optional<uid_t> user_at_other_end(int socket) {
  const std::optional<End> theirs = end_of(socket, getpeername);
  const std::optional<End> ours = end_of(socket, getsockname);
  if (!theirs || !ours) return std::nullopt;
  const auto ends = [&](size_t words) {
    return fmt::format(" {} {} ", theirs->spelled(words), ours->spelled(words));
  };
  if (IN6_IS_ADDR_V4MAPPED(&theirs->address)) {
    if (const auto user = user_in("/proc/net/tcp", ends(1))) return user;
  }
  // Java, for one, reaches IPv4 addresses by IPv6 sockets.
  return user_in("/proc/net/tcp6", ends(4));
}

}  // namespace kvgraft::server
