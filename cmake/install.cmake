# Installs the command, the library, its headers and its CMake package.

include(CMakePackageConfigHelpers)

# Where scripts/install keeps the dependencies, apart from whatever else the prefix holds.
set(KVGRAFT_PRIVATE_DIR lib/kvgraft)
set(package_dir lib/cmake/kvgraft)
set(rpath "$ORIGIN/../${KVGRAFT_PRIVATE_DIR}/lib:$ORIGIN/../lib")

# One path serves the build too. CMake would pad a separate one with empty entries, and to the
# loader each of those means the working folder.
set_target_properties(kvgraft kvgraft-core kvgraft_cli kvgraft-reproduce PROPERTIES
  INSTALL_RPATH "$ORIGIN:${rpath}" INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)

# To Ninja, the name `kvgraft` means the command's file and not the library's target.
add_custom_target(installables)
add_dependencies(installables kvgraft kvgraft-core kvgraft_cli)

install(TARGETS kvgraft kvgraft-core EXPORT kvgraft LIBRARY DESTINATION lib INCLUDES DESTINATION include)
install(TARGETS kvgraft_cli kvgraft-reproduce RUNTIME DESTINATION bin)
install(DIRECTORY include/kvgraft DESTINATION include)
install(FILES LICENSE DESTINATION share/doc/kvgraft)

# With dependencies of its own, an installation must not point back at those of the build.
install(CODE "
  set(root \"\$ENV{DESTDIR}\${CMAKE_INSTALL_PREFIX}\")
  if(EXISTS \"\${root}/${KVGRAFT_PRIVATE_DIR}/lib\")
    foreach(file bin/kvgraft bin/kvgraft-reproduce
                 lib/$<TARGET_FILE_NAME:kvgraft> lib/$<TARGET_FILE_NAME:kvgraft-core>)
      file(RPATH_SET FILE \"\${root}/\${file}\" NEW_RPATH [[${rpath}]])
    endforeach()
  endif()")

configure_package_config_file(cmake/kvgraft-config.cmake.in kvgraft-config.cmake
  INSTALL_DESTINATION ${package_dir} PATH_VARS KVGRAFT_PRIVATE_DIR)
write_basic_package_version_file(kvgraft-config-version.cmake COMPATIBILITY SameMajorVersion)
install(EXPORT kvgraft NAMESPACE kvgraft:: FILE kvgraft-targets.cmake DESTINATION ${package_dir})
install(FILES
  ${PROJECT_BINARY_DIR}/kvgraft-config.cmake ${PROJECT_BINARY_DIR}/kvgraft-config-version.cmake
  DESTINATION ${package_dir})
