/* The module "host.noise": pseudo-random weights and inputs that are the same on every machine. */
#include "gen/host/buffer.h"
#include "gen/host/modules.h"

#include <lauxlib.h>
#include <stdint.h>
#include <string.h>

/* SplitMix64. */
static uint64_t next_bits(uint64_t *state) {
    uint64_t bits = *state += 0x9e3779b97f4a7c15U;
    bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9U;
    bits = (bits ^ bits >> 27) * 0x94d049bb133111ebU;
    return bits ^ bits >> 31;
}

static int uniform(lua_State *lua) {
    uint64_t state = (uint64_t)luaL_checkinteger(lua, 1);
    lua_Integer count = luaL_checkinteger(lua, 2);
    double centre = luaL_checknumber(lua, 3), reach = luaL_checknumber(lua, 4);
    check_argument(lua, count >= 0 && (uint64_t)count <= SIZE_MAX / sizeof(float), 2, "not a count");
    unsigned char *data = buffer_push(lua, (size_t)count * sizeof(float))->data;
    for (size_t i = 0; i < (size_t)count; i++) {
        double unit = (double)(next_bits(&state) >> 11) * 0x1p-52 - 1;
        float value = (float)(centre + reach * unit);
        memcpy(data + i * sizeof value, &value, sizeof value);
    }
    return 1;
}

static int integers(lua_State *lua) {
    uint64_t state = (uint64_t)luaL_checkinteger(lua, 1);
    lua_Integer count = luaL_checkinteger(lua, 2), width = luaL_checkinteger(lua, 3);
    lua_Integer bound = luaL_checkinteger(lua, 4);
    check_argument(lua, count >= 0 && (uint64_t)count <= SIZE_MAX / sizeof state, 2, "not a count");
    check_argument(lua, width > 0 && (size_t)width <= sizeof state, 3, "not a width");
    check_argument(lua, bound > 0, 4, "not a bound");
    const Buffer *buffer = buffer_push(lua, (size_t)count * (size_t)width);
    for (size_t offset = 0; offset < buffer->size; offset += (size_t)width) {
        uint64_t value = next_bits(&state) % (uint64_t)bound;
        memcpy(buffer->data + offset, &value, (size_t)width);
    }
    return 1;
}

int luaopen_host_noise(lua_State *lua) {
    static const luaL_Reg functions[] = {{"uniform", uniform}, {"integers", integers}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
