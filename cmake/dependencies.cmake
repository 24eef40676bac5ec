# kvgraft_internals carries what code inside the project may use: src/ and the dependencies.

find_package(CLI11 REQUIRED)
find_package(CURL REQUIRED)
find_package(fmt REQUIRED)
find_package(httplib REQUIRED)
find_package(hwy REQUIRED)
find_package(ICU REQUIRED COMPONENTS uc i18n)
find_package(indicators REQUIRED)
find_package(LibArchive REQUIRED)
find_package(LibXml2 REQUIRED)
find_package(llama REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(OpenSSL REQUIRED)
find_package(PkgConfig REQUIRED)
find_package(spdlog REQUIRED)
find_package(SQLite3 REQUIRED)
find_package(Threads REQUIRED)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)

add_library(kvgraft_internals INTERFACE)
target_include_directories(kvgraft_internals INTERFACE
  ${PROJECT_SOURCE_DIR}/include ${PROJECT_SOURCE_DIR}/src)
target_link_libraries(kvgraft_internals INTERFACE
  CURL::libcurl
  fmt::fmt
  hwy::hwy
  ICU::i18n
  ICU::uc
  indicators::indicators
  LibArchive::LibArchive
  LibXml2::LibXml2
  llama
  nlohmann_json::nlohmann_json
  OpenSSL::Crypto
  PkgConfig::seccomp
  PkgConfig::xxhash
  spdlog::spdlog
  ${SQLite3_LIBRARIES}
  Threads::Threads)
