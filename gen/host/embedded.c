/* Gives Lua the embedded files, as text and as modules. */
#include "embedded.h"

#include <lauxlib.h>
#include <string.h>

static const EmbeddedFile *find(const char *path) {
    for (const EmbeddedFile *file = embedded_files; file->path; file++)
        if (strcmp(file->path, path) == 0) return file;
    return NULL;
}

static int read_embedded(lua_State *lua) {
    const EmbeddedFile *file = find(luaL_checkstring(lua, 1));
    if (file)
        lua_pushlstring(lua, file->begin, (size_t)(file->end - file->begin));
    else
        lua_pushnil(lua);
    return 1;
}

static int list_embedded(lua_State *lua) {
    lua_newtable(lua);
    for (lua_Integer i = 0; embedded_files[i].path; i++) {
        lua_pushstring(lua, embedded_files[i].path);
        lua_rawseti(lua, -2, i + 1);
    }
    lua_getglobal(lua, "table");
    lua_getfield(lua, -1, "sort");
    lua_pushvalue(lua, -3);
    lua_call(lua, 1, 0);
    lua_pop(lua, 1);
    return 1;
}

void embedded_register(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"embedded", read_embedded}, {"embedded_paths", list_embedded}, {NULL, NULL}};
    luaL_setfuncs(lua, functions, 0);
}

int embedded_search(lua_State *lua) {
    const char *stem = luaL_gsub(lua, luaL_checkstring(lua, 1), ".", "/");
    const EmbeddedFile *file = find(lua_pushfstring(lua, "gen/%s.lua", stem));
    if (!file) file = find(lua_pushfstring(lua, "gen/%s/init.lua", stem));
    if (!file) {
        lua_pushfstring(lua, "no embedded file 'gen/%s.lua'", stem);
        return 1;
    }
    if (luaL_loadbufferx(lua, file->begin, (size_t)(file->end - file->begin), file->path, "b") != LUA_OK)
        return lua_error(lua);
    return 1;
}
