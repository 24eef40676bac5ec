# Adds every .cpp file under `folder` to `target`, but those in the further arguments. The files of one
# folder are compiled as one unit, which takes a third of the time, so their local names must differ.
# Highway needs its files apart.
function(kvgraft_add_folder target folder)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${folder}/*.cpp)
  foreach(other IN LISTS ARGN)
    list(REMOVE_ITEM sources ${PROJECT_SOURCE_DIR}/${folder}/${other})
  endforeach()
  target_sources(${target} PRIVATE ${sources})
  set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
  list(FILTER sources EXCLUDE REGEX "/src/kernels/[^/]*$")
  foreach(source IN LISTS sources)
    get_filename_component(parent ${source} DIRECTORY)
    file(RELATIVE_PATH parent ${PROJECT_SOURCE_DIR} ${parent})
    string(MAKE_C_IDENTIFIER ${parent} group)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${group})
  endforeach()
endfunction()

# Parses once, with the flags in the further arguments, the headers that nearly every unit includes.
# That saves a third of a build. A file still includes all that it uses.
function(kvgraft_precompile name)
  file(CONFIGURE OUTPUT ${name}.cpp CONTENT "")
  add_library(${name} OBJECT ${CMAKE_CURRENT_BINARY_DIR}/${name}.cpp)
  target_link_libraries(${name} PRIVATE kvgraft_internals)
  target_compile_options(${name} PRIVATE ${ARGN})
  target_precompile_headers(${name} PRIVATE
    <algorithm> <chrono> <filesystem> <fstream> <functional> <future> <map> <memory> <ranges> <set>
    <fmt/format.h> <fmt/ranges.h> <nlohmann/json.hpp>)
endfunction()

# Compiles `target` with the precompiled `headers`, and so with their flags.
function(kvgraft_use_headers target headers)
  get_target_property(flags ${headers} COMPILE_OPTIONS)
  target_compile_options(${target} PRIVATE ${flags})
  target_precompile_headers(${target} REUSE_FROM ${headers})
endfunction()

# Makes `file` available to the library's code as a raw string literal:
#   constexpr std::string_view kPage =
#   #include "embedded/NAME.inc"
#       ;
function(kvgraft_embed file)
  get_filename_component(name ${file} NAME)
  file(READ ${PROJECT_SOURCE_DIR}/${file} text)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${name}.inc
       CONTENT "R\"embedded(@text@)embedded\"\n" @ONLY)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${PROJECT_SOURCE_DIR}/${file})
endfunction()

# The same for every file under `folder`: "embedded/FOLDER.inc" lists {path in it, content} pairs.
function(kvgraft_embed_folder folder)
  file(GLOB_RECURSE files CONFIGURE_DEPENDS RELATIVE ${PROJECT_SOURCE_DIR}/${folder} ${folder}/*)
  foreach(file IN LISTS files)
    kvgraft_embed(${folder}/${file})
    get_filename_component(name ${file} NAME)
    string(APPEND pairs "{\"${file}\",\n#include \"${name}.inc\"\n},\n")
  endforeach()
  get_filename_component(name ${folder} NAME)
  file(CONFIGURE OUTPUT ${PROJECT_BINARY_DIR}/generated/embedded/${name}.inc CONTENT "@pairs@" @ONLY)
endfunction()

target_include_directories(kvgraft_internals INTERFACE ${PROJECT_BINARY_DIR}/generated)
