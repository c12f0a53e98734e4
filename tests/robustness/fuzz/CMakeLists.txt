# The fuzzer. It links only in the build that `run` configures, with clang and the sanitizers.
add_executable(fuzzer fuzzer.c runtime_npy.c)
target_compile_definitions(fuzzer PRIVATE FUZZ_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(fuzzer PRIVATE host)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer)
