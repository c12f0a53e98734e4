/* The module "host": buffers, SHA-256, embedded files and facts about this machine. */
#include "buffer.h"
#include "embedded.h"
#include "modules.h"

#include <lauxlib.h>
#include <nettle/base16.h>
#include <nettle/sha2.h>
#include <stdbool.h>
#include <sys/utsname.h>

#if defined(__x86_64__) || defined(__i386__)
#include <cpuid.h>
#elif defined(__aarch64__) && defined(__linux__)
#include <string.h>
#include <sys/auxv.h>
#endif

static const char hasher_type[] = "Hasher";

static void hash_argument(lua_State *lua, int index, struct sha256_ctx *state) {
    size_t size;
    const unsigned char *bytes = buffer_check_bytes(lua, index, &size);
    sha256_update(state, size, bytes);
}

/* Takes a copy of the state, because finishing a digest resets it. */
static int push_hex_digest(lua_State *lua, struct sha256_ctx state) {
    uint8_t digest[SHA256_DIGEST_SIZE];
    char hex[2 * SHA256_DIGEST_SIZE];
    sha256_digest(&state, sizeof digest, digest);
    base16_encode_update(hex, sizeof digest, digest);
    lua_pushlstring(lua, hex, sizeof hex);
    return 1;
}

static int sha256(lua_State *lua) {
    struct sha256_ctx state;
    sha256_init(&state);
    hash_argument(lua, 1, &state);
    return push_hex_digest(lua, state);
}

static int new_hasher(lua_State *lua) {
    sha256_init(lua_newuserdatauv(lua, sizeof(struct sha256_ctx), 0));
    luaL_setmetatable(lua, hasher_type);
    return 1;
}

static int hasher_update(lua_State *lua) {
    hash_argument(lua, 2, luaL_checkudata(lua, 1, hasher_type));
    return 0;
}

static int hasher_hex(lua_State *lua) {
    return push_hex_digest(lua, *(struct sha256_ctx *)luaL_checkudata(lua, 1, hasher_type));
}

static int cpu_has(lua_State *lua) {
    static const char *const features[] = {"avx2",     "fma",      "f16c",       "avx512f", "avx512bw",
                                           "avx512dq", "avx512vl", "avx512vnni", "dotprod", NULL};
    int feature = luaL_checkoption(lua, 1, NULL, features);
#if defined(__x86_64__) || defined(__i386__)
    /* clang's builtin does not know F16C. */
    unsigned eax, ebx, ecx, edx;
    bool f16c = __get_cpuid(1, &eax, &ebx, &ecx, &edx) && (ecx & bit_F16C) && __builtin_cpu_supports("avx");
    const bool present[] = {__builtin_cpu_supports("avx2"),
                            __builtin_cpu_supports("fma"),
                            f16c,
                            __builtin_cpu_supports("avx512f"),
                            __builtin_cpu_supports("avx512bw"),
                            __builtin_cpu_supports("avx512dq"),
                            __builtin_cpu_supports("avx512vl"),
                            __builtin_cpu_supports("avx512vnni"),
                            false};
    lua_pushboolean(lua, present[feature]);
#elif defined(__aarch64__) && defined(__linux__)
    lua_pushboolean(lua, strcmp(features[feature], "dotprod") == 0 && getauxval(AT_HWCAP) & HWCAP_ASIMDDP);
#else
    (void)feature;
    lua_pushboolean(lua, false);
#endif
    return 1;
}

int luaopen_host(lua_State *lua) {
    static const luaL_Reg hasher_methods[] = {{"update", hasher_update}, {"hex", hasher_hex}, {NULL, NULL}};
    luaL_newmetatable(lua, hasher_type);
    luaL_newlib(lua, hasher_methods);
    lua_setfield(lua, -2, "__index");

    static const luaL_Reg functions[] = {
        {"sha256", sha256}, {"hasher", new_hasher}, {"cpu_has", cpu_has}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    buffer_register(lua);
    embedded_register(lua);

    struct utsname system;
    uname(&system);
    lua_pushstring(lua, system.machine);
    lua_setfield(lua, -2, "machine");
    lua_pushliteral(lua, INGOT_VERSION);
    lua_setfield(lua, -2, "version");
    return 1;
}
