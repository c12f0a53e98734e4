/* A step of ingot's build: turns its scripts into bytecode, with the Lua library that will load them.
 *
 * usage: precompile [CHUNK_NAME SCRIPT OUTPUT]...
 */
#include <lauxlib.h>
#include <lualib.h>
#include <stdio.h>
#include <stdlib.h>

/* Lines and names stay in the bytecode, for tracebacks. */
static const char program[] = "local name, script, output = ...\n"
                              "local file <close> = assert(io.open(script, 'rb'))\n"
                              "local text = file:read('a')\n"
                              "local bytecode = string.dump(assert(load(text, '@' .. name, 't')))\n"
                              "assert(assert(assert(io.open(output, 'wb')):write(bytecode)):close())\n";

int main(int argc, char **argv) {
    enum { WORDS = 3 };
    lua_State *lua = luaL_newstate();
    luaL_openlibs(lua);
    int status = LUA_OK;
    for (int first = 1; status == LUA_OK && first + WORDS <= argc; first += WORDS) {
        luaL_loadstring(lua, program);
        for (int i = 0; i < WORDS; i++) lua_pushstring(lua, argv[first + i]);
        status = lua_pcall(lua, WORDS, 0, 0);
    }
    if (status != LUA_OK) fprintf(stderr, "%s\n", lua_tostring(lua, -1));
    lua_close(lua);
    return status == LUA_OK ? EXIT_SUCCESS : EXIT_FAILURE;
}
