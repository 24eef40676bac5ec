# Compiles the GPU kernels to PTX, which the library holds, so that CUDA needs only a driver.

# A conda recipe keeps its build tools beside the compiler, apart from the libraries.
get_filename_component(tools ${CMAKE_CXX_COMPILER}/../../lib ABSOLUTE)
find_library(NVRTC libnvrtc.so.12 HINTS ${tools} NO_CMAKE_FIND_ROOT_PATH)
if(NOT NVRTC)
  message(FATAL_ERROR "kvgraft's build needs NVRTC 12, which comes with its environment as "
    "cuda-nvrtc. To use another copy, set NVRTC to the path of its libnvrtc.so.12.")
endif()

add_executable(make_ptx packaging/ptx/make_ptx.cpp src/device/packing.cpp src/device/programs.cpp)
target_include_directories(make_ptx PRIVATE include src)
target_link_libraries(make_ptx PRIVATE PkgConfig::zstd ${CMAKE_DL_LIBS})
set_target_properties(make_ptx PROPERTIES LINK_OPTIONS "")  # No sanitizer's library.

set(ptx ${PROJECT_BINARY_DIR}/generated/embedded/ptx)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/device/source/*)
add_custom_command(OUTPUT ${ptx}.inc ${ptx}.txt
  COMMAND make_ptx ${NVRTC} ${PROJECT_SOURCE_DIR}/src/device/source ${ptx}
  DEPENDS make_ptx ${kernel_sources}
  COMMENT "Compiling the GPU kernels to PTX")
target_sources(kvgraft_device PRIVATE ${ptx}.inc)
