# What the wheel holds beside its Python: the executable, the libraries that it loads, and their licences.
include(${CMAKE_CURRENT_LIST_DIR}/notices.cmake)

set(LICENCES ${SKBUILD_METADATA_DIR}/licenses)

# Nettle stays a shared library, which a user can replace, as its licence asks. The old kind of search path also
# comes before $LD_LIBRARY_PATH, which may hold another Lua.
set_target_properties(ingot PROPERTIES INSTALL_RPATH $ORIGIN/../lib)
target_link_options(ingot PRIVATE LINKER:--disable-new-dtags)
install(TARGETS ingot DESTINATION ingot_command/bin)

# A wheel cannot hold links, so each library is copied under the name that the executable asks for.
install(CODE [[
  file(GET_RUNTIME_DEPENDENCIES EXECUTABLES $<TARGET_FILE:ingot> RESOLVED_DEPENDENCIES_VAR libraries
       PRE_EXCLUDE_REGEXES "^(ld-|lib(c|m|dl|pthread|rt|gcc_s)\\.)")
  foreach(library ${libraries})
    get_filename_component(name ${library} NAME)
    configure_file(${library} ${CMAKE_INSTALL_PREFIX}/ingot_command/lib/${name} COPYONLY)
  endforeach()
]])

add_notice("Lua ${LUA_VERSION_STRING} (https://www.lua.org)" lua.h)
add_notice("cJSON ${HOST_LIBRARIES_libcjson_VERSION} (https://github.com/DaveGamble/cJSON)" cJSON.h)
add_notice("protobuf-c ${HOST_LIBRARIES_libprotobuf-c_VERSION} (https://github.com/protobuf-c/protobuf-c)"
           protobuf-c/protobuf-c.h)
add_notice("Nettle ${HOST_LIBRARIES_nettle_VERSION} (https://ftp.gnu.org/gnu/nettle/) under the LGPL, version 3, \
as a shared library in ingot_command/lib/ that you may replace" nettle/sha2.h)
install(FILES ${NOTICES} DESTINATION ${LICENCES})

set(LICENCE_FOLDERS /usr/share/common-licenses /usr/share/licenses/nettle /usr/share/licenses/spdx)
find_file(LGPL_TEXT NAMES LGPL-3 COPYING.LESSERv3 LGPL-3.0-or-later.txt PATHS ${LICENCE_FOLDERS})
find_file(GPL_TEXT NAMES GPL-3 COPYINGv3 GPL-3.0-or-later.txt PATHS ${LICENCE_FOLDERS})
foreach(licence LGPL GPL) # the one adds to the other
  if(${licence}_TEXT)
    install(FILES ${${licence}_TEXT} DESTINATION ${LICENCES} RENAME ${licence}-3)
  else()
    message(WARNING "To pass this wheel on, name the text of the ${licence}, version 3, with -D${licence}_TEXT=FILE")
  endif()
endforeach()
