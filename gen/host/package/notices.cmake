# The notices that others' licences ask to go with every copy of their code, read from the files that were built with.

# argparse's is its first comment.
file(READ ${ARGPARSE_LUA} argparse)
string(REGEX MATCH "^(--[^\n]*\n+)+" notice "${argparse}")
string(REGEX REPLACE "\n-- ?" "\n" notice "\n${notice}")
set(NOTICES ${GENERATED}/copyright)
file(WRITE ${NOTICES} "ingot includes argparse (https://github.com/luarocks/argparse):\n${notice}")

# Adds the comment of a library's header that has its copyright and its terms.
function(add_notice heading header)
  find_file(HEADER_${header} ${header} HINTS ${LUA_INCLUDE_DIR} ${HOST_LIBRARIES_INCLUDE_DIRS} REQUIRED)
  file(READ ${HEADER_${header}} text)
  string(REGEX MATCH "\n[ *]*Copyright \\([Cc]\\)([^*]|\\*+[^*/])*" notice "${text}")
  if(NOT notice)
    message(FATAL_ERROR "found no copyright notice in ${HEADER_${header}}")
  endif()
  string(REGEX REPLACE "\n ?\\* ?" "\n" notice "${notice}")
  file(APPEND ${NOTICES} "\n\ningot includes ${heading}:\n${notice}")
endfunction()
