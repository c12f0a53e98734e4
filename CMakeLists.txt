# Builds `ingot`: the C host, with the generator's scripts, the templates and the runtime embedded.
cmake_minimum_required(VERSION 3.18)

if(NOT CMAKE_SOURCE_DIR STREQUAL CMAKE_CURRENT_SOURCE_DIR)
  include(gen/host/package/subproject.cmake)
  return()
endif()

project(ingot VERSION 0.3.0 LANGUAGES C)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "Debug or Release" FORCE)
endif()
set(CMAKE_C_STANDARD 11)
set(CMAKE_C_EXTENSIONS OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
add_compile_options(-Wall -Wextra)

if(SKBUILD) # the shared Lua would tie a wheel to this machine's glibc
  find_library(STATIC_LUA liblua5.4.a)
  if(STATIC_LUA)
    set(LUA_LIBRARY ${STATIC_LUA} CACHE FILEPATH "")
  endif()
endif()
find_package(Lua 5.4 EXACT REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(HOST_LIBRARIES REQUIRED IMPORTED_TARGET libcjson libprotobuf-c nettle)
find_program(PROTOC_C protoc-c REQUIRED)

set(LUA_MODULE_FOLDERS share/lua/5.4 share/lua/5.1) # both modules run on any Lua
find_file(ARGPARSE_LUA argparse.lua PATH_SUFFIXES ${LUA_MODULE_FOLDERS} REQUIRED)

set(GENERATED ${PROJECT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${GENERATED})
add_custom_command(
  OUTPUT ${GENERATED}/onnx.pb-c.c ${GENERATED}/onnx.pb-c.h
  COMMAND ${PROTOC_C} --proto_path=${PROJECT_SOURCE_DIR}/gen/host --c_out=${GENERATED} onnx.proto
  DEPENDS gen/host/onnx.proto)

include(gen/host/embed.cmake)
file(GLOB_RECURSE EMBEDDED RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS gen/*.lua templates/* runtime/*)
list(FILTER EMBEDDED EXCLUDE REGEX "/\\.|~$") # editors' backups
list(FILTER EMBEDDED EXCLUDE REGEX "^runtime/python/")
foreach(path .clang-format ${EMBEDDED})
  embed_file(${path} ${PROJECT_SOURCE_DIR}/${path})
endforeach()
embed_file(gen/argparse.lua ${ARGPARSE_LUA})
write_embedded_files(${GENERATED}/embedded_files.c)

# The evaluator takes each narrow float from its prelude.
file(GLOB PRELUDES RELATIVE ${PROJECT_SOURCE_DIR} CONFIGURE_DEPENDS templates/dtypes/*.h)
list(TRANSFORM PRELUDES REPLACE ".+" "#include \"\\0\"\n" OUTPUT_VARIABLE INCLUDES)
list(TRANSFORM PRELUDES REPLACE ".*/(.+)\\.h" " X(\\1)" OUTPUT_VARIABLE NAMES)
string(JOIN "" NARROW_FLOATS ${INCLUDES} "#define NARROW_FLOATS(X)" ${NAMES})
file(CONFIGURE OUTPUT ${GENERATED}/narrow_floats.h CONTENT "${NARROW_FLOATS}\n")

file(GLOB HOST_SOURCES CONFIGURE_DEPENDS gen/host/*.c gen/host/numbers/*.c)
list(FILTER HOST_SOURCES EXCLUDE REGEX "/main\\.c$")
add_library(host OBJECT ${HOST_SOURCES} runtime/formats/npy.c ${GENERATED}/onnx.pb-c.c ${GENERATED}/embedded_files.c)
target_compile_definitions(host PRIVATE _GNU_SOURCE INGOT_VERSION="${PROJECT_VERSION}")
# Folded constants must have the bits that the generated code would compute.
target_compile_options(host PRIVATE -ffp-contract=off)
target_include_directories(host PUBLIC ${PROJECT_SOURCE_DIR} runtime)
target_include_directories(host SYSTEM PUBLIC ${LUA_INCLUDE_DIR} ${GENERATED})
target_link_libraries(host PUBLIC ${LUA_LIBRARIES} PkgConfig::HOST_LIBRARIES m)

add_executable(ingot gen/host/main.c)
target_link_libraries(ingot PRIVATE host)

if(SKBUILD) # by pyproject.toml
  include(gen/host/package/wheel.cmake)
  return()
endif()
include(gen/host/package/install.cmake)

# `ingot` builds without the test libraries; tests/run installs them.
enable_testing()
find_file(LUAUNIT_LUA luaunit.lua PATH_SUFFIXES ${LUA_MODULE_FOLDERS})
if(LUAUNIT_LUA)
  add_subdirectory(tests/unit/lua)
endif()
pkg_check_modules(CMOCKA IMPORTED_TARGET cmocka)
if(CMOCKA_FOUND)
  add_subdirectory(tests/unit/runtime)
endif()
add_subdirectory(tests/robustness/fuzz EXCLUDE_FROM_ALL)
