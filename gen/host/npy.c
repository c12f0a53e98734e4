/* The module "host.npy": the runtime's reader of .npy files, so that ingot takes what its binaries take. */
#include "formats/npy.h"
#include "buffer.h"
#include "modules.h"

static int refuse(lua_State *lua, const char *problem) {
    lua_pushnil(lua);
    lua_pushstring(lua, problem);
    return 2;
}

static int read_header(lua_State *lua) {
    const Buffer *file = buffer_check(lua, 1);
    if (!has_npy_magic(file->data, file->size))
        return refuse(lua, describe_other_format(file->data, file->size, true));
    NpyHeader header;
    const char *problem = parse_npy_header(file->data, file->size, &header);
    if (problem) return refuse(lua, problem);
    lua_newtable(lua);
    for (size_t axis = 0; axis < header.rank; axis++) {
        if (header.shape[axis] > LUA_MAXINTEGER) return refuse(lua, NULL);
        lua_pushinteger(lua, (lua_Integer)header.shape[axis]);
        lua_rawseti(lua, -2, (lua_Integer)axis + 1);
    }
    lua_pushfstring(lua, "%c%I", header.kind, (lua_Integer)header.element_size);
    lua_pushinteger(lua, (lua_Integer)header.data_offset);
    return 3;
}

static int put_in_order(lua_State *lua) {
    const Buffer *file = buffer_check(lua, 1), *stored = buffer_check(lua, 2);
    NpyHeader header;
    check_argument(lua, !parse_npy_header(file->data, file->size, &header), 1, "not a .npy file");
    if (header.fortran_order || header.big_endian)
        copy_npy_elements(&header, stored->data, stored->size, buffer_push(lua, stored->size)->data);
    return 1;
}

int luaopen_host_npy(lua_State *lua) {
    static const luaL_Reg functions[] = {{"header", read_header}, {"in_order", put_in_order}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
