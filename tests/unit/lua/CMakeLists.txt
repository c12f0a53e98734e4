# One test for each *_test.lua. To run one by hand: build/tests/unit/lua/lua_test FILE [luaunit's options]
add_executable(lua_test lua_test.c)
target_compile_definitions(lua_test PRIVATE LUAUNIT_PATH="${LUAUNIT_LUA}" TESTS_FOLDER="${CMAKE_CURRENT_SOURCE_DIR}")
target_link_libraries(lua_test PRIVATE host)

file(GLOB LUA_TESTS CONFIGURE_DEPENDS *_test.lua)
foreach(test ${LUA_TESTS})
  get_filename_component(name ${test} NAME_WE)
  add_test(NAME lua/${name} COMMAND lua_test ${test})
endforeach()

# For tests/bench/test_growth.py.
add_executable(counted_ingot counted_ingot.c)
target_link_libraries(counted_ingot PRIVATE host)
