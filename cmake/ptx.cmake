# Compiles the GPU kernels to PTX, which the library holds, so that CUDA needs only a driver.

set(KVGRAFT_PTX_DIR "" CACHE PATH "The generated/ptx folder of another build, to take its PTX")
if(KVGRAFT_PTX_DIR)
  target_include_directories(kvgraft_device PRIVATE ${KVGRAFT_PTX_DIR})
  return()
endif()

# The compiler's own folder is where a conda recipe has its build tools.
get_filename_component(tools ${CMAKE_CXX_COMPILER}/../../lib ABSOLUTE)
find_library(NVRTC NAMES libnvrtc.so.12 nvrtc HINTS ${tools} REQUIRED)

add_executable(make_ptx packaging/ptx/make_ptx.cpp src/device/packing.cpp src/device/programs.cpp)
target_include_directories(make_ptx PRIVATE include src)
target_link_libraries(make_ptx PRIVATE PkgConfig::zstd ${CMAKE_DL_LIBS})

set(ptx_dir ${PROJECT_BINARY_DIR}/generated/ptx)
file(GLOB kernel_sources CONFIGURE_DEPENDS src/device/source/*)
file(MAKE_DIRECTORY ${ptx_dir})
add_custom_command(OUTPUT ${ptx_dir}/ptx.inc ${ptx_dir}/ptx.inc.txt
  COMMAND make_ptx ${NVRTC} ${PROJECT_SOURCE_DIR}/src/device/source ${ptx_dir}/ptx.inc
  DEPENDS make_ptx ${kernel_sources}
  COMMENT "Compiling the GPU kernels to PTX")
target_sources(kvgraft_device PRIVATE ${ptx_dir}/ptx.inc)
target_include_directories(kvgraft_device PRIVATE ${ptx_dir})
