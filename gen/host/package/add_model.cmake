# ingot_add_model: a model as a library, and as a program if asked. docs/embedding.md has the arguments.
if(CMAKE_VERSION VERSION_LESS 3.20)
  message(FATAL_ERROR "ingot_add_model needs CMake 3.20 or later, for its depfile")
endif()
cmake_policy(VERSION 3.20)

function(ingot_add_model target)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "MODEL;CONFIG;NAME;TARGET;EXECUTABLE" "OPTIONS;DEPENDS")
  if(DEFINED arg_UNPARSED_ARGUMENTS)
    message(FATAL_ERROR "ingot_add_model(${target}): unknown arguments ${arg_UNPARSED_ARGUMENTS}; "
                        "put ingot's own flags after OPTIONS")
  endif()
  list(REMOVE_ITEM arg_KEYWORDS_MISSING_VALUES OPTIONS DEPENDS)
  if(arg_KEYWORDS_MISSING_VALUES)
    message(FATAL_ERROR "ingot_add_model(${target}): give a value after ${arg_KEYWORDS_MISSING_VALUES}")
  elseif(NOT DEFINED arg_MODEL)
    message(FATAL_ERROR "ingot_add_model(${target}): name an ONNX file or a description after MODEL")
  elseif(NOT CMAKE_C_COMPILER_LOADED)
    message(FATAL_ERROR "ingot_add_model(${target}): a model is C; add C to the languages of project()")
  endif()
  if(NOT DEFINED arg_NAME)
    string(MAKE_C_IDENTIFIER ${target} arg_NAME)
  endif()

  set(folder "${CMAKE_CURRENT_BINARY_DIR}/${target}.ingot")
  # Not the manifest: cleaning would remove it, and with it the record of which files are ingot's to replace.
  set(stamp "${folder}/generated")
  # The build system cannot see the environment change, so the model must not depend on it.
  set(words "[==[--model=${arg_MODEL}]==] --name=${arg_NAME} --no_compile --ignore_env")
  string(APPEND words " -o [==[${folder}/output]==] --depfile [==[${folder}/inputs.d]==]")
  if(DEFINED arg_CONFIG)
    string(APPEND words " [==[--config=${arg_CONFIG}]==]")
  endif()
  if(DEFINED arg_TARGET)
    string(APPEND words " [==[--target=${arg_TARGET}]==]")
  endif()
  foreach(option IN LISTS arg_OPTIONS)
    if(option MATCHES "^(-o|--(output|name|model|depfile))(=|$)")
      message(FATAL_ERROR "ingot_add_model(${target}): ${option} is set by the function; drop it from OPTIONS")
    elseif(option MATCHES "^--(all|static|no[_-]binary)$")
      message(FATAL_ERROR "ingot_add_model(${target}): ${option} cannot apply to one library that your project "
                          "compiles; drop it from OPTIONS")
    endif()
    string(APPEND words " [==[${option}]==]")
  endforeach()
  set(cross_target "")
  if(CMAKE_CROSSCOMPILING AND CMAKE_SYSTEM_PROCESSOR MATCHES "^(aarch64|arm64)$")
    set(cross_target neon)
  elseif(CMAKE_CROSSCOMPILING)
    set(cross_target generic)
  endif()

  # The words go through a script, because Make and Ninja would expand a `$(x)` in a command.
  file(READ "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/generate.cmake.in" script)
  string(CONFIGURE "${script}" script @ONLY)
  file(GENERATE OUTPUT "${folder}/generate.cmake" CONTENT "${script}")

  set(model_sources "${folder}/sources/${arg_NAME}.c" "${folder}/sources/${arg_NAME}.h")
  set(kind STATIC)
  if("--shared" IN_LIST arg_OPTIONS)
    set(kind SHARED)
    list(APPEND model_sources "${folder}/sources/runtime/library.c")
  endif()
  set(program_sources binding.c main.c pool.c)
  list(TRANSFORM program_sources PREPEND "${folder}/sources/runtime/")
  set(program_libraries "${folder}/sources/libraries.ld")
  add_custom_command(
    OUTPUT "${stamp}"
    BYPRODUCTS ${model_sources} ${program_sources} "${program_libraries}"
    COMMAND "${CMAKE_COMMAND}" -P "${folder}/generate.cmake"
    DEPENDS ingot::ingot "$<TARGET_FILE:ingot::ingot>" "${folder}/generate.cmake" ${arg_DEPENDS}
    DEPFILE "${folder}/links.d"
    COMMENT "Generating the model ${target}"
    VERBATIM)

  add_library(${target} ${kind} "${stamp}" ${model_sources})
  # The assembler finds NAME.weights on the include path.
  target_include_directories(${target} PUBLIC "${folder}/sources" PRIVATE "${folder}/output")
  target_compile_features(${target} PRIVATE c_std_11)
  # Without optimisation, the kernels' tiles would not stay in registers.
  target_compile_options(${target} PRIVATE -O2 -ffp-contract=off)
  target_link_libraries(${target} PRIVATE m)
  set_target_properties(${target} PROPERTIES INGOT_WEIGHTS_FILE "${folder}/output/${arg_NAME}.weights")
  # Without these, a program would reserve a second workspace.
  set(drop_unused "")
  if(NOT WIN32)
    target_compile_options(${target} PRIVATE -ffunction-sections -fdata-sections)
    set(drop_unused LINKER:--gc-sections)
  endif()
  if(kind STREQUAL SHARED)
    target_link_libraries(${target} PRIVATE -pthread)
    target_link_options(${target} PRIVATE $<$<PLATFORM_ID:Linux>:LINKER:-Bsymbolic>)
  endif()

  if(DEFINED arg_EXECUTABLE)
    add_executable(${arg_EXECUTABLE} ${program_sources})
    target_compile_features(${arg_EXECUTABLE} PRIVATE c_std_11)
    target_compile_options(${arg_EXECUTABLE} PRIVATE -O2 -ffp-contract=off -pthread)
    target_link_libraries(${arg_EXECUTABLE} PRIVATE ${target} "${program_libraries}" -pthread)
    target_link_options(${arg_EXECUTABLE} PRIVATE ${drop_unused})
    add_custom_command(
      TARGET ${arg_EXECUTABLE} POST_BUILD
      COMMAND "${CMAKE_COMMAND}" "-DPROGRAM=$<TARGET_FILE:${arg_EXECUTABLE}>" -P "${folder}/generate.cmake"
      VERBATIM)
  endif()
endfunction()
