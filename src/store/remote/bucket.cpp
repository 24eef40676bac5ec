#include "store/remote/bucket.h"

#include <libxml/parser.h>

#include <algorithm>
#include <cctype>
#include <memory>
#include <mutex>

#include "base/error.h"
#include "base/log.h"

namespace kvgraft::store {
namespace {

constexpr size_t kMaxObjects = 10'000'000;

class Xml {
 public:
  explicit Xml(std::string_view text) {
    static std::once_flag started;
    std::call_once(started, xmlInitParser);
    document_.reset(xmlReadMemory(text.data(), static_cast<int>(text.size()), nullptr, nullptr,
                                  XML_PARSE_NONET | XML_PARSE_NOERROR | XML_PARSE_NOWARNING));
  }

  /// Null unless the text was a document whose root is called `name`.
  const xmlNode* root(std::string_view name) const {
    const xmlNode* root = xmlDocGetRootElement(document_.get());
    return root != nullptr && is_called(root, name) ? root : nullptr;
  }

  static bool is_called(const xmlNode* node, std::string_view name) {
    return node->type == XML_ELEMENT_NODE && reinterpret_cast<const char*>(node->name) == name;
  }

  /// The text of the first child called `name`.
  static std::string text(const xmlNode* parent, std::string_view name) {
    for (const xmlNode* node = parent ? parent->children : nullptr; node; node = node->next) {
      if (is_called(node, name) && node->children && node->children->type == XML_TEXT_NODE) {
        return reinterpret_cast<const char*>(node->children->content);
      }
    }
    return {};
  }

 private:
  std::unique_ptr<xmlDoc, void (*)(xmlDoc*)> document_{nullptr, xmlFreeDoc};
};

/// S3's name for a failure, such as "NoSuchKey". Its prose is not trusted with a terminal.
std::string error_code(const http::Response& response) {
  std::string code = Xml::text(Xml(response.body).root("Error"), "Code").substr(0, 64);
  std::erase_if(code, [](unsigned char c) { return std::isalnum(c) == 0; });
  return code;
}

std::string base_url(const std::string& bucket, const AwsProfile& profile) {
  const std::string& region = profile.region();
  std::string endpoint = profile.endpoint();
  // Amazon's certificate does not cover a host name with further dots in it.
  const bool virtual_host =
      profile.addressing_style() == "virtual" ||
      (profile.addressing_style() != "path" && endpoint.empty() && bucket.find('.') == bucket.npos);
  if (endpoint.empty()) {
    endpoint = fmt::format("https://s3.{}.amazonaws.com{}", http::escape(region),
                           region.starts_with("cn-") ? ".cn" : "");
  }
  while (endpoint.ends_with('/')) endpoint.pop_back();
  if (!virtual_host || !http::is_url(endpoint)) return endpoint + "/" + bucket;
  return endpoint.insert(endpoint.find("://") + 3, bucket + ".");
}

}  // namespace

Bucket::Bucket(std::string_view url, Patience patience)
    : url_(url), patience_(std::move(patience)) {
  constexpr std::string_view kScheme = "s3://";
  const std::string_view path = url.starts_with(kScheme) ? url.substr(kScheme.size()) : "";
  const std::string bucket(path.substr(0, path.find('/')));
  std::string folder(path.substr(bucket.size()));
  if (!folder.ends_with('/')) folder += '/';
  const bool plain_name =
      !bucket.empty() && !bucket.starts_with('.') && http::escape(bucket) == bucket;
  const bool plain_folder = std::ranges::none_of(std::array{"//", "/./", "/../"}, [&](auto part) {
    return folder.find(part) != std::string::npos;
  });
  if (!plain_name || !plain_folder) {
    fail(ErrorKind::InvalidInput, "expected a bucket as s3://bucket/prefix, not {:?}",
         http::redact(url));
  }
  prefix_ = folder.substr(1);
  base_ = base_url(bucket, profile_);
}

http::Request Bucket::request(std::string method, std::string_view key) const {
  return {.method = std::move(method),
          .url = base_ + "/" + http::escape(prefix_ + std::string(key), "/"),
          .connect_timeout = patience_.silence,
          .stall_timeout = patience_.silence,
          .timeout = patience_.total,
          .retries = patience_.retries,
          .cancel = patience_.cancel,
          .ca_bundle = profile_.ca_bundle()};
}

http::Response Bucket::send(http::Request request) {
  request.aws = profile_.credentials(patience_.cancel);
  http::Response response = client_.send(request);
  // S3 answers 400 to an expired token, and 403 to a key that was withdrawn.
  if (response.status != 400 && response.status != 403) return response;
  request.aws = profile_.renew(request.aws, patience_.cancel);
  return request.aws ? client_.send(request) : response;
}

void Bucket::refused(const http::Response& response) const {
  const std::string code = error_code(response);
  std::string_view cure;
  if (response.status == 403)
    cure = "; check AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AWS_PROFILE";
  if (code == "ExpiredToken") cure = "; renew the credentials";
  if (response.status == 301 || code == "AuthorizationHeaderMalformed") cure = "; check AWS_REGION";
  if (code == "NoSuchBucket") cure = "; create the bucket first";
  fail(response.status < 500 ? ErrorKind::Unavailable : ErrorKind::Io, "{} answered {}{}{}{}", url_,
       response.status, code.empty() ? "" : " ", code, cure);
}

std::optional<std::string> Bucket::get(std::string_view key, uint64_t max_bytes) {
  http::Request get = request("GET", key);
  get.max_bytes = max_bytes;
  http::Response response = send(get);
  if (response.ok()) return std::move(response.body);
  if (response.status != 404) refused(response);
  return std::nullopt;
}

bool Bucket::has(std::string_view key) {
  const http::Response response = send(request("HEAD", key));
  if (!response.ok() && response.status != 404) refused(response);
  return response.ok();
}

void Bucket::put(std::string_view key, std::string_view bytes) {
  http::Request put = request("PUT", key);
  put.body = bytes;
  if (const http::Response response = send(put); !response.ok()) refused(response);
}

void Bucket::remove(std::string_view key) {
  const http::Response response = send(request("DELETE", key));
  if (!response.ok() && response.status != 404) refused(response);
  if (response.header("x-amz-delete-marker") != "true" || keeps_versions_) return;
  if (!erase_versions(key) && !keeps_versions_.exchange(true)) {
    log::warn(
        "{} is versioned, and keeps what was removed; allow s3:ListBucketVersions and "
        "s3:DeleteObjectVersion, or let a lifecycle rule expire old versions",
        url_);
  }
}

// Delete markers go last, or the object would be back for a moment.
bool Bucket::erase_versions(std::string_view key) {
  const std::string full_key = prefix_ + std::string(key);
  http::Request list = request("GET", "");
  list.url = fmt::format("{}/?prefix={}&versions=", base_, http::escape(full_key));
  const Xml xml(send(list).body);
  const xmlNode* result = xml.root("ListVersionsResult");
  if (result == nullptr) return false;
  for (const char* kind : {"Version", "DeleteMarker"}) {
    for (const xmlNode* node = result->children; node != nullptr; node = node->next) {
      if (!Xml::is_called(node, kind) || Xml::text(node, "Key") != full_key) continue;
      http::Request erase = request("DELETE", key);
      erase.url += "?versionId=" + http::escape(Xml::text(node, "VersionId"));
      if (const auto response = send(erase); !response.ok() && response.status != 404) return false;
    }
  }
  return Xml::text(result, "IsTruncated") != "true";
}

Listing Bucket::list_page(std::string_view prefix, std::string_view from, size_t most) {
  const std::string full_prefix = prefix_ + std::string(prefix);
  http::Request list = request("GET", "");
  list.url = fmt::format("{}/?{}list-type=2&max-keys={}&prefix={}", base_,
                         from.empty() ? "" : "continuation-token=" + http::escape(from) + "&", most,
                         http::escape(full_prefix));
  const http::Response response = send(list);
  if (!response.ok()) refused(response);

  const Xml xml(response.body);
  const xmlNode* result = xml.root("ListBucketResult");
  if (result == nullptr) fail(ErrorKind::Io, "{} does not answer as S3 does", url_);
  Listing listing;
  for (const xmlNode* node = result->children; node != nullptr; node = node->next) {
    if (!Xml::is_called(node, "Contents")) continue;
    const std::string key = Xml::text(node, "Key");
    if (key.starts_with(full_prefix)) listing.names.push_back(key.substr(full_prefix.size()));
  }
  if (Xml::text(result, "IsTruncated") == "true") {
    listing.next = Xml::text(result, "NextContinuationToken");
    if (listing.next.empty() || listing.next == from) {
      fail(ErrorKind::Io, "{} gives a listing that cannot be continued", url_);
    }
  }
  return listing;
}

std::vector<std::string> Bucket::list(std::string_view prefix, size_t page_size) {
  std::vector<std::string> names;
  Listing page;
  for (size_t asked = 0; asked < kMaxObjects; asked += page_size) {
    page = list_page(prefix, page.next, page_size);
    std::ranges::move(page.names, std::back_inserter(names));
    if (page.next.empty()) return names;
  }
  fail(ErrorKind::Io, "{} lists more than {} objects", url_, kMaxObjects);
}

}  // namespace kvgraft::store
