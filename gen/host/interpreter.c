/* Sets up Lua so that `require` finds what is inside the program and nothing on the machine. */
#include "interpreter.h"

#include "embedded.h"
#include "modules.h"

#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <sysexits.h>

static void set_up_modules(lua_State *lua) {
    static const luaL_Reg modules[] = {{"host.files", luaopen_host_files},
                                       {"host.filters", luaopen_host_filters},
                                       {"host.levels", luaopen_host_levels},
                                       {"host.json", luaopen_host_json},
                                       {"host.noise", luaopen_host_noise},
                                       {"host.onnx", luaopen_host_onnx},
                                       {"host.process", luaopen_host_process},
                                       {"host.product", luaopen_host_product},
                                       {"host.rounding", luaopen_host_rounding},
                                       {"host.compare", luaopen_host_compare},
                                       {"host.npy", luaopen_host_npy},
                                       {"evaluator", luaopen_evaluator},
                                       {NULL, NULL}};
    luaL_openlibs(lua);
    luaL_requiref(lua, "host", luaopen_host, 0); /* at once: the others need its Buffer type */
    luaL_getsubtable(lua, LUA_REGISTRYINDEX, LUA_PRELOAD_TABLE);
    luaL_setfuncs(lua, modules, 0);

    lua_getglobal(lua, "package");
    lua_pushliteral(lua, "");
    lua_setfield(lua, -2, "path");
    /* Of Lua's four searchers, the last two load shared libraries. */
    lua_getfield(lua, -1, "searchers");
    lua_pushcfunction(lua, embedded_search);
    lua_rawseti(lua, -2, 3);
    lua_pushnil(lua);
    lua_rawseti(lua, -2, 4);
    lua_settop(lua, 0);
}

static void set_arguments(lua_State *lua, int argc, char **argv) {
    lua_newtable(lua);
    for (int i = 0; i < argc; i++) {
        lua_pushstring(lua, argv[i]);
        lua_rawseti(lua, -2, i);
    }
    lua_setglobal(lua, "arg");
}

static int add_traceback(lua_State *lua) {
    luaL_traceback(lua, lua, luaL_tolstring(lua, 1, NULL), 1);
    return 1;
}

lua_State *interpreter_open(void) {
    lua_State *lua = luaL_newstate();
    if (lua) set_up_modules(lua);
    return lua;
}

int interpreter_run(const char *chunk, int argc, char **argv) {
    lua_State *lua = interpreter_open();
    if (!lua) return EX_SOFTWARE;
    set_arguments(lua, argc, argv);

    int status = EX_SOFTWARE;
    lua_pushcfunction(lua, add_traceback);
    if (luaL_loadstring(lua, chunk) == LUA_OK && lua_pcall(lua, 0, 1, 1) == LUA_OK)
        status = (int)lua_tointeger(lua, -1);
    else
        fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return status;
}
