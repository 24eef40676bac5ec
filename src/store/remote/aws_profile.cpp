#include "store/remote/aws_profile.h"

#include <unistd.h>

#include <map>
#include <nlohmann/json.hpp>

#include "base/cancel.h"
#include "base/environment.h"
#include "base/error.h"
#include "base/file.h"
#include "base/json.h"
#include "base/process.h"
#include "base/stopwatch.h"
#include "base/text.h"

namespace kvgraft::store {
namespace {

/// One section of an INI file. A setting that is indented under `s3 =` is called "s3.NAME".
using Section = std::map<std::string, std::string>;

constexpr uint64_t kMaxAwsFile = uint64_t{16} << 20;
constexpr double kProcessMs = 60'000;
/// Credentials that may only read are refused all the time, which must not run a process each time.
constexpr std::chrono::seconds kRenewalPause{10};

std::map<std::string, Section> read_ini(const char* variable, const char* name) {
  const std::string home = environment("HOME").value_or("");
  std::string path = environment(variable).value_or(fmt::format("~/.aws/{}", name));
  if (path.starts_with("~/")) path.replace(0, 1, home);
  std::map<std::string, Section> sections;
  if (std::error_code ignored; !std::filesystem::exists(path, ignored)) return sections;

  const std::string text = decode_text(read_file(path, kMaxAwsFile), "UTF-8");
  std::string section;
  std::string group;
  size_t group_indent = 0;
  for (const std::string_view raw : split_lines(text)) {
    const std::string_view line = trim(raw);
    const size_t equals = line.find('=');
    if (line.starts_with('[')) {
      section = collapse_spaces(line.substr(1, line.find(']') - 1));
      sections.try_emplace(section);
      group.clear();
    } else if (equals != line.npos && !line.starts_with('#') && !line.starts_with(';')) {
      const size_t indent = line.data() - raw.data();
      const std::string key = fold_case(trim(line.substr(0, equals)));
      const std::string_view value = trim(line.substr(equals + 1));
      if (indent <= group_indent) group.clear();
      sections[section][group + key] = value;
      if (value.empty() && group.empty()) {
        group = key + ".";
        group_indent = indent;
      }
    }
  }
  return sections;
}

Section read_profile() {
  const std::string name = environment("AWS_PROFILE").value_or("default");
  auto config = read_ini("AWS_CONFIG_FILE", "config");
  auto keys = read_ini("AWS_SHARED_CREDENTIALS_FILE", "credentials");
  if (name != "default" && !keys.contains(name) && !config.contains("profile " + name)) {
    fail(ErrorKind::InvalidInput, "AWS_PROFILE is {:?}, and there is no such profile", name);
  }
  Section profile = keys[name];
  profile.merge(config["profile " + name]);
  if (name == "default") profile.merge(config[name]);
  profile.merge(config["services " + profile["services"]]);
  return profile;
}

http::AwsSigning run_credential_process(const std::string& command, const std::stop_token& cancel) {
  std::vector<std::string> variables;
  for (char** variable = environ; *variable != nullptr; ++variable)
    variables.emplace_back(*variable);
  Process process({"/bin/sh", "-c", "exec 2>/dev/null; " + command}, variables);
  process.send("", /*last=*/true);
  const Stopwatch clock;
  std::string output;
  const auto may_go_on = [&] {
    throw_if_cancelled(cancel);
    return clock.elapsed_ms() < kProcessMs && output.size() < kMaxAwsFile;
  };
  while (const auto line = process.read_line(may_go_on)) output += *line;
  const Json reply =
      process.wait(may_go_on) == 0 ? try_parse_json(output).value_or(Json()) : Json();
  const auto field = [&](const char* name) {
    return reply.contains(name) && reply[name].is_string() ? reply[name].get<std::string>() : "";
  };
  if (field("AccessKeyId").empty() || field("SecretAccessKey").empty()) {
    fail(ErrorKind::Unavailable,
         "the profile's credential_process gave no credentials; try it alone");
  }
  return {field("AccessKeyId"), field("SecretAccessKey"), field("SessionToken")};
}

std::string first_of(std::initializer_list<const char*> variables,
                     std::initializer_list<std::string> settings) {
  for (const char* variable : variables) {
    if (const auto value = environment(variable)) return *value;
  }
  for (const std::string& setting : settings) {
    if (!setting.empty()) return setting;
  }
  return "";
}

bool are_same(const AwsProfile::Credentials& a, const AwsProfile::Credentials& b) {
  if (!a || !b) return !a && !b;
  return a->access_key == b->access_key && a->secret_key == b->secret_key &&
         a->session_token == b->session_token;
}

}  // namespace

AwsProfile::AwsProfile() {
  Section profile = read_profile();
  region_ = first_of({"AWS_REGION", "AWS_DEFAULT_REGION"}, {profile["region"], "us-east-1"});
  endpoint_ = first_of({"AWS_ENDPOINT_URL_S3", "AWS_ENDPOINT_URL"},
                       {profile["s3.endpoint_url"], profile["endpoint_url"]});
  addressing_style_ = profile["s3.addressing_style"];
  ca_bundle_ = first_of({"AWS_CA_BUNDLE"}, {profile["ca_bundle"]});
}

AwsProfile::Credentials AwsProfile::read_credentials(const std::stop_token& cancel) const {
  http::AwsSigning signing{environment("AWS_ACCESS_KEY_ID").value_or(""),
                           environment("AWS_SECRET_ACCESS_KEY").value_or(""),
                           environment("AWS_SESSION_TOKEN").value_or("")};
  if (signing.access_key.empty() || signing.secret_key.empty()) {
    Section profile = read_profile();
    if (profile.contains("role_arn") || profile.contains("sso_account_id")) {
      fail(ErrorKind::Unavailable,
           "kvgraft cannot assume a role or sign on; use a profile with `credential_process = aws "
           "configure export-credentials --profile NAME --format process`");
    }
    signing = {profile["aws_access_key_id"], profile["aws_secret_access_key"],
               profile["aws_session_token"]};
    if (signing.access_key.empty()) {
      if (!profile.contains("credential_process")) return std::nullopt;
      signing = run_credential_process(profile["credential_process"], cancel);
    }
  }
  signing.region = region_;
  return signing;
}

AwsProfile::Credentials AwsProfile::credentials(const std::stop_token& cancel) {
  const std::scoped_lock lock(mutex_);
  if (!has_read_) credentials_ = read_credentials(cancel);
  has_read_ = true;
  return credentials_;
}

AwsProfile::Credentials AwsProfile::renew(const Credentials& refused,
                                          const std::stop_token& cancel) {
  const std::scoped_lock lock(mutex_);
  const auto now = std::chrono::steady_clock::now();
  if (are_same(credentials_, refused) && now >= next_renewal_) {
    next_renewal_ = now + kRenewalPause;
    credentials_ = read_credentials(cancel);
  }
  return are_same(credentials_, refused) ? std::nullopt : credentials_;
}

}  // namespace kvgraft::store
