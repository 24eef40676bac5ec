#include "tables/postgres_session.h"

#include <libpq-fe.h>
#include <poll.h>
#include <sys/ioctl.h>

#include <charconv>
#include <chrono>
#include <cmath>

#include "base/cancel.h"
#include "base/error.h"
#include "base/text.h"
#include "tables/postgres_url.h"

namespace kvgraft::knowledge::tables {
namespace {

/// PostgreSQL's fixed numbers for its types.
enum PgType : Oid {
  kUnknown = 0,
  kBool = 16,
  kInt8 = 20,
  kInt2 = 21,
  kInt4 = 23,
  kFloat4 = 700,
  kFloat8 = 701,
  kNumeric = 1700,
};

using Reply = std::unique_ptr<PGresult, void (*)(PGresult*)>;

Cell cell_of(const PGresult* reply, int column) {
  if (PQgetisnull(reply, 0, column) != 0) return {};
  const std::string_view text = PQgetvalue(reply, 0, column);
  const Oid type = PQftype(reply, column);
  if (type == kBool) return int64_t{text == "t"};
  const bool is_real = type == kFloat4 || type == kFloat8;
  if (int64_t whole = 0; (type == kInt2 || type == kInt4 || type == kInt8 || type == kNumeric) &&
                         std::from_chars(text.begin(), text.end(), whole) ==
                             std::from_chars_result{text.end(), std::errc()})
    return whole;
  // A larger one would lose its cents, so it stays as the server wrote it.
  constexpr double kLargestExact = 1e13;
  double real = 0;
  if ((is_real || type == kNumeric) &&
      std::from_chars(text.begin(), text.end(), real).ec == std::errc() && std::isfinite(real) &&
      (is_real || std::abs(real) < kLargestExact))
    return real;
  return repair_utf8(text);
}

/// Each value has the type that the server would give it as a literal.
struct Parameters {
  explicit Parameters(std::span<const Cell> values) {
    texts.reserve(values.size());
    for (const Cell& value : values) {
      if (const auto* whole = std::get_if<int64_t>(&value)) {
        add(std::to_string(*whole), std::in_range<int32_t>(*whole) ? kInt4 : kInt8);
      } else if (const auto* real = std::get_if<double>(&value)) {
        add(fmt::format("{}", *real), kNumeric);
      } else {
        add(std::get<std::string>(value), kUnknown);
      }
    }
  }

  void add(std::string text, Oid type) {
    if (text.find('\0') != text.npos) fail(ErrorKind::InvalidInput, "a value holds a zero byte");
    pointers.push_back(texts.emplace_back(std::move(text)).c_str());
    types.push_back(type);
  }

  std::vector<std::string> texts;
  std::vector<const char*> pointers;
  std::vector<Oid> types;
};

}  // namespace

/// The messages of one transaction, under one deadline.
class PostgresSession::Exchange {
 public:
  Exchange(PGconn* connection, const Limits& limits) : connection_(connection), limits_(limits) {}

  /// Waits for the replies to what was `sent`, and returns the last.
  Reply await(int sent, const Backend::Take& take = nullptr) {
    require(sent == 1);
    if (take) PQsetSingleRowMode(connection_);
    Reply last(nullptr, PQclear);
    for (Reply reply = next(); reply; last = std::exchange(reply, next())) {
      const ExecStatusType status = PQresultStatus(reply.get());
      if (status == PGRES_COMMAND_OK || status == PGRES_TUPLES_OK) continue;
      if (status != PGRES_SINGLE_TUPLE) refuse(reply.get());
      std::vector<Cell> row;
      row.reserve(PQnfields(reply.get()));
      for (int column = 0; column < PQnfields(reply.get()); ++column)
        row.push_back(cell_of(reply.get(), column));
      take(std::move(row));
    }
    return last;
  }

 private:
  using Clock = std::chrono::steady_clock;

  void require(bool holds) const {
    if (!holds) fail(ErrorKind::InvalidInput, "{}", excerpt(PQerrorMessage(connection_), 300));
  }

  [[noreturn]] void refuse(const PGresult* reply) const {
    const auto field = [&](int code) -> std::string_view {
      const char* text = PQresultErrorField(reply, code);
      return text == nullptr ? "" : text;
    };
    if (field(PG_DIAG_SQLSTATE) == "57014") fail_for_time(limits_.seconds);
    const std::string_view cause = field(PG_DIAG_MESSAGE_PRIMARY);
    fail(ErrorKind::InvalidInput, "{}{}",
         field(PG_DIAG_SQLSTATE) == "25006" ? "only one SELECT is allowed: " : "",
         excerpt(repair_utf8(cause.empty() ? PQerrorMessage(connection_) : cause), 200));
  }

  /// The server keeps the time too, but it may be gone, or be sending one endless row.
  Reply next() {
    constexpr int kTickMs = 50;
    constexpr double kGraceSeconds = 1;
    for (size_t received = 0; PQisBusy(connection_) != 0;) {
      throw_if_cancelled(limits_.cancel);
      if (Clock::now() - begun_ > std::chrono::duration<double>(limits_.seconds + kGraceSeconds))
        fail_for_time(limits_.seconds);
      pollfd socket{PQsocket(connection_), POLLIN, 0};
      ::poll(&socket, 1, kTickMs);
      const int before = unread(socket.fd);
      require(PQconsumeInput(connection_) == 1);
      received += std::max(before - unread(socket.fd), 0);
      if (received > kMaxResultBytes)
        fail(ErrorKind::InvalidInput, "its result is larger than 16 MiB");
    }
    return {PQgetResult(connection_), PQclear};
  }

  static int unread(int socket) {
    int bytes = 0;
    ::ioctl(socket, FIONREAD, &bytes);
    return bytes;
  }

  PGconn* connection_;
  const Limits& limits_;
  Clock::time_point begun_ = Clock::now();
};

PostgresSession::PostgresSession(std::string url, Limits limits)
    : url_(std::move(url)), limits_(std::move(limits)), connection_(nullptr, PQfinish) {
  connect();
}

void PostgresSession::connect() {
  // Of two values for one keyword, libpq takes the later.
  auto settings = settings_of(url_);
  settings.insert(settings.begin(),
                  {{"connect_timeout", "10"}, {"fallback_application_name", "kvgraft"}});
  settings.emplace_back("client_encoding", "UTF8");
  std::vector<const char*> keywords(settings.size() + 1);
  std::vector<const char*> values(settings.size() + 1);
  for (size_t i = 0; i < settings.size(); ++i) {
    keywords[i] = settings[i].first.c_str();
    values[i] = settings[i].second.c_str();
  }
  decltype(connection_) opened(PQconnectdbParams(keywords.data(), values.data(), 0), PQfinish);
  if (PQstatus(opened.get()) != CONNECTION_OK) {
    fail(ErrorKind::InvalidInput, "{}{}", excerpt(repair_utf8(PQerrorMessage(opened.get())), 300),
         PQconnectionNeedsPassword(opened.get()) != 0
             ? "; kvgraft keeps none, so set PGPASSWORD or write it in ~/.pgpass"
             : "");
  }
  PQsetNoticeProcessor(opened.get(), [](void*, const char*) {}, nullptr);
  connection_ = std::move(opened);
}

std::vector<std::string> PostgresSession::run(const std::string& sql, std::span<const Cell> values,
                                              const Backend::Take& take) {
  if (!connection_) connect();
  // After a failure it is closed, which ends its transaction in whatever state that is.
  auto connection = std::move(connection_);
  PGconn* server = connection.get();
  const Parameters parameters(values);
  const auto count = static_cast<int>(values.size());
  const std::string begin = fmt::format(
      "BEGIN READ ONLY; SET LOCAL statement_timeout = {}; SET LOCAL DateStyle = ISO; "
      "SET LOCAL standard_conforming_strings = on",
      std::max<int64_t>(std::llround(1000 * limits_.seconds), 1));
  Exchange exchange(server, limits_);
  exchange.await(PQsendQuery(server, begin.c_str()));
  // Unlike PQsendQuery, this takes only one statement.
  exchange.await(PQsendPrepare(server, "", sql.c_str(), count, parameters.types.data()));
  const Reply last =
      take ? exchange.await(PQsendQueryPrepared(server, "", count, parameters.pointers.data(),
                                                nullptr, nullptr, 0),
                            take)
           : exchange.await(PQsendDescribePrepared(server, ""));
  exchange.await(PQsendQuery(server, "ROLLBACK"));
  connection_ = std::move(connection);
  std::vector<std::string> names;
  names.reserve(PQnfields(last.get()));
  for (int column = 0; column < PQnfields(last.get()); ++column)
    names.push_back(repair_utf8(PQfname(last.get(), column)));
  return names;
}

}  // namespace kvgraft::knowledge::tables
