# The runtime's unit tests. test_*.py try the whole program, and compile it themselves.
find_package(Threads REQUIRED)
set(RUNTIME ${PROJECT_SOURCE_DIR}/runtime)
set(RUNTIME_WARNINGS -Wall -Wextra -Wpedantic)

function(add_runtime_test name sanitizers)
  add_executable(${name} ${ARGN})
  target_include_directories(${name} PRIVATE ${RUNTIME})
  target_compile_options(${name} PRIVATE ${RUNTIME_WARNINGS} -O1 -g
                                         -fsanitize=${sanitizers} -fno-sanitize-recover=all)
  target_link_options(${name} PRIVATE -fsanitize=${sanitizers})
  target_link_libraries(${name} PRIVATE PkgConfig::CMOCKA Threads::Threads m)
  set_target_properties(${name} PROPERTIES EXCLUDE_FROM_ALL TRUE)
  add_dependencies(runtime_tests ${name})
  add_test(NAME ${name} COMMAND ${name})
  set_tests_properties(${name} PROPERTIES TIMEOUT 300 FIXTURES_REQUIRED runtime_tests)
endfunction()

# ctest builds them, so that building ingot needs no sanitizer libraries.
add_custom_target(runtime_tests)
add_test(NAME runtime_build_tests COMMAND ${CMAKE_COMMAND} --build ${PROJECT_BINARY_DIR} --target runtime_tests)
set_tests_properties(runtime_build_tests PROPERTIES FIXTURES_SETUP runtime_tests)

set(POOL ${RUNTIME}/pool/pool.c ${RUNTIME}/system.c)
set(VALUES inference.c message.c state.c tensor.c input/files.c input/frames.c input/seeded.c input/sizes.c
           ../formats/npy.c)
list(TRANSFORM VALUES PREPEND ${RUNTIME}/cli/)
add_runtime_test(runtime_npy address,undefined test_npy_header.c)
add_runtime_test(runtime_values address,undefined test_values.c small_model.c ${VALUES} ${POOL})
add_runtime_test(runtime_pool address,undefined test_pool.c ${POOL})
add_runtime_test(runtime_pool_races thread test_pool.c ${POOL})

# Puts every source into compile_commands.json for clang-tidy.
file(GLOB_RECURSE RUNTIME_SOURCES CONFIGURE_DEPENDS ${RUNTIME}/*.c)
add_library(runtime_sources OBJECT EXCLUDE_FROM_ALL ${RUNTIME_SOURCES})
target_include_directories(runtime_sources PRIVATE ${RUNTIME})
target_compile_options(runtime_sources PRIVATE ${RUNTIME_WARNINGS})
