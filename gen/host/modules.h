/* The modules that C gives to Lua. Each is described by the file of its name in meta/. */
#ifndef INGOT_MODULES_H
#define INGOT_MODULES_H

#include <lauxlib.h>
#include <stdbool.h>

int luaopen_evaluator(lua_State *lua);
int luaopen_host(lua_State *lua);
int luaopen_host_compare(lua_State *lua);
int luaopen_host_files(lua_State *lua);
int luaopen_host_filters(lua_State *lua);
int luaopen_host_json(lua_State *lua);
int luaopen_host_levels(lua_State *lua);
int luaopen_host_noise(lua_State *lua);
int luaopen_host_npy(lua_State *lua);
int luaopen_host_onnx(lua_State *lua);
int luaopen_host_process(lua_State *lua);
int luaopen_host_product(lua_State *lua);
int luaopen_host_rounding(lua_State *lua);

/* luaL_argcheck, for where an analyser has to know that a failed check does not return. */
static inline void check_argument(lua_State *lua, bool holds, int index, const char *problem) {
    if (holds) return;
    luaL_argerror(lua, index, problem);
    __builtin_unreachable();
}

#endif
