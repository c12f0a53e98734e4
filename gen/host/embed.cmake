# Writes the table that embedded.h declares. The assembler reads the files, which takes milliseconds.

# Adds the file at `source` to the table under the name `path`. A script goes in as bytecode, because parsing
# the scripts would take a third of a small model's generation.
macro(embed_file path source)
  list(LENGTH EMBEDDED_SOURCES index)
  set(contents ${source})
  if("${path}" MATCHES "^gen/.*\\.lua$")
    set(contents ${GENERATED}/script_${index}.luac)
    list(APPEND EMBEDDED_SCRIPTS ${source})
    list(APPEND EMBEDDED_BYTECODE ${contents})
    list(APPEND PRECOMPILE_WORDS ${path} ${source} ${contents})
  endif()
  list(APPEND EMBEDDED_SOURCES ${source})
  string(APPEND EMBEDDED_DATA "EMBED(file_${index}, \"${contents}\");\n")
  string(APPEND EMBEDDED_TABLE "    {\"${path}\", file_${index}, file_${index}_end},\n")
endmacro()

function(write_embedded_files output)
  file(CONFIGURE OUTPUT ${output} @ONLY CONTENT [=[
#include "gen/host/embedded.h"

#define EMBED(name, path) \
    __asm__(".pushsection .rodata\n" #name ":\n.incbin \"" path "\"\n" #name "_end:\n.popsection"); \
    extern const char name[] __attribute__((visibility("hidden"))), name##_end[] __attribute__((visibility("hidden")))

@EMBEDDED_DATA@
const EmbeddedFile embedded_files[] = {
@EMBEDDED_TABLE@    {0, 0, 0},
};
]=])

  add_executable(precompile ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/embed/precompile.c)
  target_include_directories(precompile SYSTEM PRIVATE ${LUA_INCLUDE_DIR})
  target_link_libraries(precompile PRIVATE ${LUA_LIBRARIES})
  set(stamp ${GENERATED}/scripts.stamp)
  add_custom_command(
    OUTPUT ${stamp}
    BYPRODUCTS ${EMBEDDED_BYTECODE}
    COMMAND precompile ${PRECOMPILE_WORDS}
    COMMAND ${CMAKE_COMMAND} -E touch ${stamp}
    DEPENDS precompile ${output} ${EMBEDDED_SCRIPTS}
    COMMENT "Precompiling the scripts"
    VERBATIM)
  set_source_files_properties(${output} PROPERTIES OBJECT_DEPENDS "${stamp};${EMBEDDED_SOURCES}")
endfunction()
