find_package(GTest REQUIRED)
find_package(rapidcheck REQUIRED)
find_package(Python3 REQUIRED COMPONENTS Interpreter)

# The tests spend their time inside the library, so their own code need not be optimised.
# ThreadSanitizer must see their atomics, as the library may be linked to their inline functions.
string(REGEX MATCH -fsanitize=thread thread_sanitizer "${KVGRAFT_INSTRUMENT}")
kvgraft_precompile(test_headers -O0 ${thread_sanitizer})
target_precompile_headers(test_headers PRIVATE <gmock/gmock.h> <rapidcheck.h>)
target_link_libraries(test_headers PRIVATE GTest::gmock)

set(tiny_models ${PROJECT_BINARY_DIR}/tiny-models)
add_custom_command(
  OUTPUT ${tiny_models}/llama-q8_0.gguf
  COMMAND Python3::Interpreter ${CMAKE_CURRENT_SOURCE_DIR}/tools/tiny_models.py ${tiny_models} > /dev/null
  DEPENDS tools/tiny_models.py
  COMMENT "Writing the tiny models")
add_custom_target(tiny_models ALL DEPENDS ${tiny_models}/llama-q8_0.gguf)

add_library(test_support STATIC)
kvgraft_add_folder(test_support tests/support)
kvgraft_use_headers(test_support test_headers)
add_dependencies(test_support tiny_models)
target_include_directories(test_support PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_compile_definitions(test_support PRIVATE
  KVGRAFT_TINY_MODELS="${tiny_models}" KVGRAFT_FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures")
target_link_libraries(test_support PUBLIC
  kvgraft_base GTest::gmock_main rapidcheck rapidcheck_gtest)

# One test program a layer.
add_custom_target(unit_tests)
foreach(layer IN LISTS KVGRAFT_CORE_LAYERS ITEMS paper server)
  if(EXISTS ${CMAKE_CURRENT_SOURCE_DIR}/${layer})
    add_executable(${layer}_test)
    kvgraft_add_folder(${layer}_test tests/${layer})
    kvgraft_use_headers(${layer}_test test_headers)
    target_link_libraries(${layer}_test PRIVATE kvgraft_${layer} test_support)
    add_test(NAME ${layer} COMMAND ${layer}_test)
    add_dependencies(unit_tests ${layer}_test)
  endif()
endforeach()

add_executable(render_templates tools/render_templates.cpp)
kvgraft_use_headers(render_templates test_headers)
target_link_libraries(render_templates PRIVATE kvgraft_chat GTest::gmock)

add_executable(encode tools/encode.cpp)
kvgraft_use_headers(encode test_headers)
target_link_libraries(encode PRIVATE kvgraft_engine GTest::gmock)

find_path(CUDA_HEADERS cuda.h PATHS /usr/local/cuda/include)
if(CUDA_HEADERS)
  add_library(simulated_cuda MODULE)
  kvgraft_add_folder(simulated_cuda tests/tools/simulated_cuda)
  target_include_directories(simulated_cuda SYSTEM PRIVATE ${CUDA_HEADERS})
  target_compile_options(simulated_cuda PRIVATE -O3)
  set_target_properties(simulated_cuda PROPERTIES
    OUTPUT_NAME cuda SUFFIX .so.1 LIBRARY_OUTPUT_DIRECTORY simulated-cuda CXX_VISIBILITY_PRESET default)
endif()

# Built on request.
add_executable(print_kernel_hashes EXCLUDE_FROM_ALL tools/print_kernel_hashes.cpp)
target_link_libraries(print_kernel_hashes PRIVATE kvgraft_kernels test_support)
