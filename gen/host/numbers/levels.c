/* Weights as levels in blocks. gen/host/meta/levels.lua describes the calls. */
#include "gen/host/buffer.h"
#include "gen/host/modules.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

/* The lines of `depth` elements in the first argument. */
static lua_Integer count_lines(lua_State *lua, lua_Integer depth, size_t element_size) {
    const lua_Integer count = (lua_Integer)(buffer_check(lua, 1)->size / element_size);
    check_argument(lua, depth > 0 && count % depth == 0, 2, "does not divide the elements");
    return count / depth;
}

static int block_length(lua_State *lua) {
    const unsigned char *owners = buffer_check(lua, 1)->data;
    const lua_Integer depth = luaL_checkinteger(lua, 2), lines = count_lines(lua, depth, sizeof(int32_t));
    lua_Integer length = 0;
    for (lua_Integer line = 0; line < lines; line++, owners += depth * 4)
        for (lua_Integer k = 1; k < depth; k++) {
            if (memcmp(owners + 4 * k, owners + 4 * (k - 1), 4) == 0) continue;
            for (lua_Integer other = k; other != 0;) {
                const lua_Integer rest = length % other;
                length = other;
                other = rest;
            }
        }
    lua_pushinteger(lua, length);
    return 1;
}

static int pack(lua_State *lua) {
    const unsigned char *levels = buffer_check(lua, 1)->data;
    const lua_Integer depth = luaL_checkinteger(lua, 2), lines = count_lines(lua, depth, 1);
    const lua_Integer words = luaL_checkinteger(lua, 3), bits = luaL_checkinteger(lua, 4);
    check_argument(lua, bits == 2 || bits == 4 || bits == 8, 4, "not 2, 4 or 8");
    check_argument(lua, words * 32 / bits >= depth, 3, "too few");
    unsigned char *to = buffer_push(lua, (size_t)(lines * words * 4))->data;
    const lua_Integer offset = luaL_checkinteger(lua, 5), mask = (1 << bits) - 1;
    const int word_shift = bits == 2 ? 4 : bits == 4 ? 3 : 2;
    for (lua_Integer line = 0; line < lines; line++, levels += depth, to += words * 4)
        for (lua_Integer k = 0; k < depth; k++) {
            const lua_Integer word = k >> word_shift, place = k - (word << word_shift);
            to[word * 4 + (place & 3)] |=
                (unsigned char)(((levels[k] + offset) & mask) << (place >> 2) * bits);
        }
    return 1;
}

int luaopen_host_levels(lua_State *lua) {
    static const luaL_Reg functions[] = {{"block_length", block_length}, {"pack", pack}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
