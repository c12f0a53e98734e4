# ingot inside another project. It runs on the host and folds constants with exact arithmetic, so it gets a build
# of its own, which neither the parent's toolchain nor its flags reach.
include(ExternalProject)

set(host_build ${CMAKE_CURRENT_BINARY_DIR}/host)
set(for_host ${CMAKE_COMMAND} -E env --unset=CFLAGS --unset=LDFLAGS)
if(CMAKE_CROSSCOMPILING)
  list(APPEND for_host --unset=CC --unset=CMAKE_TOOLCHAIN_FILE --unset=PKG_CONFIG_PATH --unset=PKG_CONFIG_LIBDIR
       --unset=PKG_CONFIG_SYSROOT_DIR)
endif()

ExternalProject_Add(
  ingot_for_host
  SOURCE_DIR ${CMAKE_CURRENT_SOURCE_DIR}
  BINARY_DIR ${host_build}
  CONFIGURE_COMMAND
    ${for_host} ${CMAKE_COMMAND} -S <SOURCE_DIR> -B <BINARY_DIR> -G ${CMAKE_GENERATOR}
    -DCMAKE_MAKE_PROGRAM=${CMAKE_MAKE_PROGRAM} -DCMAKE_BUILD_TYPE=Release
    -DCMAKE_RUNTIME_OUTPUT_DIRECTORY_RELEASE=<BINARY_DIR>
  BUILD_COMMAND ${for_host} ${CMAKE_COMMAND} --build <BINARY_DIR> --config Release --target ingot
  BUILD_ALWAYS ON # the sources change with the parent's GIT_TAG
  BUILD_BYPRODUCTS ${host_build}/ingot
  INSTALL_COMMAND ""
  EXCLUDE_FROM_ALL ON)

add_executable(ingot::ingot IMPORTED GLOBAL)
set_target_properties(ingot::ingot PROPERTIES IMPORTED_LOCATION ${host_build}/ingot)
add_dependencies(ingot::ingot ingot_for_host)

include(${CMAKE_CURRENT_LIST_DIR}/add_model.cmake)
