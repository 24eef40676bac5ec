# Builds src/`layer` as the static library kvgraft_`layer`, on top of the further arguments.
function(kvgraft_add_layer layer)
  add_library(kvgraft_${layer} STATIC)
  kvgraft_add_folder(kvgraft_${layer} src/${layer})
  kvgraft_use_headers(kvgraft_${layer} kvgraft_headers)
  target_link_libraries(kvgraft_${layer} PUBLIC ${ARGN})
endfunction()

# Joins the layers in the further arguments into the shared library `file`, which programs link as
# kvgraft::`name`. It exports what include/kvgraft/ declares, and nothing else.
function(kvgraft_add_public_library name file)
  list(TRANSFORM ARGN REPLACE ".+" "$<TARGET_OBJECTS:kvgraft_\\0>" OUTPUT_VARIABLE objects)
  set(exports ${PROJECT_SOURCE_DIR}/cmake/exports.map)
  add_library(${file} SHARED ${objects})
  add_library(kvgraft::${name} ALIAS ${file})
  # Programs keep compiling against later releases, but a new field in a struct changes the ABI.
  set_target_properties(${file} PROPERTIES
    EXPORT_NAME ${name} LINKER_LANGUAGE CXX LINK_DEPENDS ${exports}
    SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})
  target_include_directories(${file} INTERFACE $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
  target_compile_features(${file} INTERFACE cxx_std_20)
  target_link_libraries(${file} PRIVATE kvgraft_internals INTERFACE nlohmann_json::nlohmann_json)
  target_link_options(${file} PRIVATE LINKER:--version-script=${exports} LINKER:--no-undefined)
endfunction()
