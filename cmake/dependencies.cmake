# kvgraft_internals carries what code inside the project may use: src/ and the dependencies.

foreach(package CLI11 CURL fmt httplib hwy indicators LibArchive LibXml2 llama nlohmann_json OpenSSL
                PkgConfig spdlog SQLite3 Threads ZLIB)
  find_package(${package} QUIET)
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
if(missing)
  list(JOIN missing ", " missing)
  message(FATAL_ERROR "kvgraft needs these libraries, which were not found: ${missing}. All of them "
    "come with its environment: run `micromamba create --file environment.yml` in the checkout, "
    "activate that, and build again. The wheel needs none of them.")
endif()
find_package(ICU REQUIRED COMPONENTS uc i18n)
pkg_check_modules(edit REQUIRED IMPORTED_TARGET libedit)
pkg_check_modules(pq REQUIRED IMPORTED_TARGET libpq)
pkg_check_modules(seccomp REQUIRED IMPORTED_TARGET libseccomp)
pkg_check_modules(xxhash REQUIRED IMPORTED_TARGET libxxhash)
pkg_check_modules(zstd REQUIRED IMPORTED_TARGET libzstd)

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
  PkgConfig::pq
  PkgConfig::seccomp
  PkgConfig::xxhash
  PkgConfig::zstd
  spdlog::spdlog
  ${SQLite3_LIBRARIES}
  ${CMAKE_DL_LIBS}
  Threads::Threads
  ZLIB::ZLIB)
