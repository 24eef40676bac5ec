find_package(benchmark REQUIRED)

add_executable(kernel_bench EXCLUDE_FROM_ALL kernels.cpp)
target_include_directories(kernel_bench PRIVATE ${PROJECT_SOURCE_DIR}/tests)
target_link_libraries(kernel_bench PRIVATE kvgraft_kernels benchmark::benchmark)

add_executable(encoder_bench EXCLUDE_FROM_ALL encoder.cpp)
target_link_libraries(encoder_bench PRIVATE kvgraft_hub)

add_executable(drafts_bench EXCLUDE_FROM_ALL drafts.cpp)
target_link_libraries(drafts_bench PRIVATE kvgraft_runtime)

add_executable(store_bench EXCLUDE_FROM_ALL store.cpp)
target_link_libraries(store_bench PRIVATE kvgraft_upkeep)

add_executable(fill_library EXCLUDE_FROM_ALL fill_library.cpp)
target_link_libraries(fill_library PRIVATE kvgraft_upkeep)

# bench/device builds the same program with no CMake.
add_executable(device_bench EXCLUDE_FROM_ALL device.cpp)
target_link_libraries(device_bench PRIVATE kvgraft_device)
