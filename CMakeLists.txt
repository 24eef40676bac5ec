cmake_minimum_required(VERSION 3.25)
project(kvgraft VERSION 0.1.0 LANGUAGES C CXX)

option(KVGRAFT_TESTS "Build the tests and benchmarks" ${PROJECT_IS_TOP_LEVEL})
option(KVGRAFT_WERROR "Treat warnings as errors" ${PROJECT_IS_TOP_LEVEL})
set(KVGRAFT_INSTRUMENT "" CACHE STRING "Flags, such as sanitizers, for the library but not its tests")

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

# Exactness forbids the compiler to fuse a multiply and an add behind our back. Programs are
# -fPIC too, so that they can share the libraries' precompiled headers.
add_compile_options(-fPIC -Wall -Wextra $<$<BOOL:${KVGRAFT_WERROR}>:-Werror>
                    -Wno-missing-field-initializers -ffp-contract=off)
add_link_options(LINKER:--as-needed)

include(cmake/dependencies.cmake)
include(cmake/sources.cmake)
include(cmake/libraries.cmake)

separate_arguments(instrument UNIX_COMMAND "${KVGRAFT_INSTRUMENT}")
add_link_options(${instrument})
kvgraft_precompile(kvgraft_headers ${instrument})

# One folder a layer, each a static library that sees only those before it.
set(KVGRAFT_CORE_LAYERS base kernels device engine hub store chat runtime
                        library sandbox values tables deposits fit review learning documents answering
                        upkeep)
set(below kvgraft_internals)
foreach(layer IN LISTS KVGRAFT_CORE_LAYERS)
  kvgraft_add_layer(${layer} ${below})
  set(below kvgraft_${layer})
endforeach()
kvgraft_add_layer(experiments ${below})
kvgraft_add_layer(command kvgraft_base CLI11::CLI11)
target_compile_definitions(kvgraft_command PUBLIC CLI11_COMPILE)
kvgraft_add_layer(server ${below} httplib::httplib)
set_target_properties(kvgraft_kernels PROPERTIES DISABLE_PRECOMPILE_HEADERS ON)
if(-fsanitize=thread IN_LIST instrument)
  # The pool is checked. The arithmetic that it runs would take a third of all the time.
  get_directory_property(ordinary_flags COMPILE_OPTIONS)
  set_target_properties(kvgraft_kernels PROPERTIES COMPILE_OPTIONS "${ordinary_flags}")
  set_source_files_properties(src/kernels/thread_pool.cpp PROPERTIES COMPILE_OPTIONS "${instrument}")
elseif(instrument)
  # Tiles in registers and checks in line, or the tests would take thirty times as long.
  target_compile_options(kvgraft_kernels PRIVATE
    -O2 -fno-sanitize-address-use-after-scope --param=asan-instrumentation-with-call-threshold=7000)
endif()
target_compile_definitions(kvgraft_base PRIVATE KVGRAFT_VERSION="${PROJECT_VERSION}")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL x86_64)
  set_source_files_properties(src/base/checksum_avx2.cpp PROPERTIES
    SKIP_UNITY_BUILD_INCLUSION ON SKIP_PRECOMPILE_HEADERS ON COMPILE_OPTIONS "-O2;-mavx2")
endif()

include(cmake/ptx.cmake)
kvgraft_embed_folder(src/device/source)
kvgraft_embed_folder(src/sandbox/guest)
kvgraft_embed(src/fit/judge.txt)
kvgraft_embed(src/fit/exam.jsonl)
kvgraft_embed(reproduce/examples.jsonl)
kvgraft_embed(reproduce/report.html)
kvgraft_embed_folder(src/server/static)

kvgraft_add_public_library(core kvgraft-core ${KVGRAFT_CORE_LAYERS})
kvgraft_add_public_library(kvgraft kvgraft ${KVGRAFT_CORE_LAYERS} experiments)

add_executable(kvgraft_cli)
kvgraft_add_folder(kvgraft_cli src/cli)
kvgraft_use_headers(kvgraft_cli kvgraft_headers)
set_target_properties(kvgraft_cli PROPERTIES OUTPUT_NAME kvgraft)
target_link_libraries(kvgraft_cli PRIVATE
  kvgraft_experiments kvgraft_server kvgraft_command PkgConfig::edit)

# The paper's experiments: a program on the public library, which `kvgraft reproduce` runs. The wheel
# and the sanitizers' builds have no shared library.
add_library(kvgraft_paper STATIC)
kvgraft_add_folder(kvgraft_paper reproduce main.cpp)
kvgraft_use_headers(kvgraft_paper kvgraft_headers)
target_include_directories(kvgraft_paper PUBLIC ${PROJECT_SOURCE_DIR})
if(SKBUILD OR instrument)
  target_link_libraries(kvgraft_paper PUBLIC kvgraft_experiments kvgraft_command)
else()
  target_link_libraries(kvgraft_paper PUBLIC kvgraft::kvgraft kvgraft_command)
endif()
add_executable(kvgraft-reproduce reproduce/main.cpp)
kvgraft_use_headers(kvgraft-reproduce kvgraft_headers)
target_link_libraries(kvgraft-reproduce PRIVATE kvgraft_paper)
if(NOT instrument)
  add_dependencies(kvgraft_cli kvgraft-reproduce)
endif()

if(SKBUILD)
  add_subdirectory(python)
else()
  include(cmake/install.cmake)
endif()

if(KVGRAFT_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
  add_subdirectory(fuzz)
  add_subdirectory(python EXCLUDE_FROM_ALL)  # This tells clang-tidy how to read it.
endif()
