#pragma once

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "kvgraft/error.h"
#include "kvgraft/json.h"

namespace kvgraft {

/// An InvalidInput that one field of a request is at fault for. Its message names the field too.
class FieldError : public Error {
 public:
  FieldError(std::string path, std::string_view problem);

  const std::string& path() const { return path_; }

 private:
  std::string path_;
};

/// Reads the fields of a JSON object, and keeps track of them so that none goes unnoticed.
/// Null counts as absent. A wrong type or range throws a FieldError.
class Fields {
 public:
  static constexpr size_t kMaxItems = 10'000;  ///< In an array of objects.

  /// `path` names a nested object, as "messages[0]". `object` must outlive this.
  explicit Fields(const Json& object, std::string path = "");

  /// Null if absent.
  const Json* any(std::string_view name);
  const Json* array(std::string_view name);
  const Json* object(std::string_view name);

  std::optional<std::string> string(std::string_view name);
  std::optional<bool> flag(std::string_view name);
  std::optional<int64_t> integer(std::string_view name, int64_t least, int64_t most);
  std::optional<double> number(std::string_view name, double least, double most);
  std::string required_string(std::string_view name);
  /// Of an array of up to `most` strings, or of a lone one.
  std::vector<std::string> strings(std::string_view name, size_t most);
  /// The first of `values` if absent.
  std::string one_of(std::string_view name, std::initializer_list<std::string_view> values);

  /// The fields of an object, and of each object in an array. An absent one counts as empty.
  Fields nested(std::string_view name);
  std::vector<Fields> objects(std::string_view name);

  const Json& json() const { return object_; }

  /// Accepts fields that cannot change the reply.
  void ignore(std::initializer_list<std::string_view> names);

  /// Accepts fields that cannot be honoured, if they have the value that `neutral` gives them.
  void require_neutral(const Json& neutral);

  /// Throws for a field that nothing has read. `context` completes "is not supported".
  void refuse_the_rest(std::string_view context = "") const;

  /// A field's full name, as "messages[0].role".
  std::string path_of(std::string_view name) const;

  /// Throws a FieldError: "`name` problem".
  [[noreturn]] void refuse(std::string_view name, std::string_view problem) const;

  /// Runs `work`, and makes an InvalidInput that it throws the fault of the field, or with no
  /// `name` of this object.
  void blame(std::string_view name, const std::function<void()>& work) const;

 private:
  const Json& object_;
  std::string path_;
  std::vector<const Json*> seen_;
};

}  // namespace kvgraft
