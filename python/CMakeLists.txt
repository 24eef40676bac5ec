# The wheel: the Python package, its extension and the command.
find_package(Python 3.12 REQUIRED COMPONENTS Interpreter Development.Module Development.SABIModule)
execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE)
find_package(nanobind REQUIRED)

nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS native.cpp)
target_link_libraries(_native PRIVATE kvgraft_upkeep)

if(SKBUILD)
  set_target_properties(_native kvgraft_cli kvgraft-reproduce PROPERTIES
    INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
  install(TARGETS _native DESTINATION kvgraft)
  install(TARGETS kvgraft_cli kvgraft-reproduce DESTINATION kvgraft/bin)
endif()
