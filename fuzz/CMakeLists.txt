# The targets under seeded mutations, as an ordinary test. fuzz/run builds them for libFuzzer.
add_executable(fuzz_test
  blocks.cpp bundles.cpp safetensors.cpp tables.cpp task_files.cpp templates.cpp properties_test.cpp)
set_target_properties(fuzz_test PROPERTIES UNITY_BUILD ON)
kvgraft_use_headers(fuzz_test test_headers)
target_link_libraries(fuzz_test PRIVATE kvgraft_upkeep test_support)
add_test(NAME fuzz COMMAND fuzz_test)
add_dependencies(unit_tests fuzz_test)

# Never built here: this tells clang-tidy how to read the file.
add_library(fuzz_entry OBJECT EXCLUDE_FROM_ALL libfuzzer.cpp)
target_compile_definitions(fuzz_entry PRIVATE KVGRAFT_FUZZ_TARGET=blocks)
target_link_libraries(fuzz_entry PRIVATE kvgraft_internals)
