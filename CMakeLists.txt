cmake_minimum_required(VERSION 3.25)
project(kvgraft VERSION 0.1.0 LANGUAGES C CXX)

option(KVGRAFT_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KVGRAFT_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

# Exactness forbids the compiler to fuse a multiply and an add behind our back.
add_compile_options(-Wall -Wextra $<$<BOOL:${KVGRAFT_WERROR}>:-Werror>
                    -Wno-missing-field-initializers -ffp-contract=off)

include(cmake/dependencies.cmake)
include(cmake/sources.cmake)

# One folder a layer; each uses only those before it, so a test may build the first few alone.
if(NOT DEFINED KVGRAFT_LAYERS)
  set(KVGRAFT_LAYERS base kernels engine store chat runtime knowledge experiments server)
endif()
add_library(kvgraft SHARED)
add_library(kvgraft::kvgraft ALIAS kvgraft)
foreach(layer IN LISTS KVGRAFT_LAYERS)
  kvgraft_add_folder(kvgraft src/${layer})
endforeach()
kvgraft_embed(src/knowledge/sandbox/driver.py)
kvgraft_embed(src/experiments/reproduce/examples.jsonl)
kvgraft_embed(src/experiments/reproduce/report.html)
foreach(file page.html page.css page.js openapi.yaml)
  kvgraft_embed(src/server/static/${file})
endforeach()
target_include_directories(kvgraft PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_definitions(kvgraft PRIVATE KVGRAFT_VERSION="${PROJECT_VERSION}")
target_compile_features(kvgraft INTERFACE cxx_std_20)
target_link_libraries(kvgraft PRIVATE kvgraft_internals INTERFACE nlohmann_json::nlohmann_json)

add_executable(kvgraft_cli)
kvgraft_add_folder(kvgraft_cli src/cli)
set_target_properties(kvgraft_cli PROPERTIES OUTPUT_NAME kvgraft)
target_compile_definitions(kvgraft_cli PRIVATE CLI11_COMPILE)
target_link_libraries(kvgraft_cli PRIVATE kvgraft kvgraft_internals CLI11::CLI11)

include(cmake/install.cmake)

if(KVGRAFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(fuzz)
endif()
