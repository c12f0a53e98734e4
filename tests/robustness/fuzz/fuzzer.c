/* Joins libFuzzer to driver.lua: one Lua state for all inputs, whose lines count as coverage. */
#include "gen/host/interpreter.h"
#include "runtime_npy.h"

#include <lauxlib.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

/* The watch on Lua runs for each of its lines, and is not what is being tested. */
#ifdef __clang__
#define UNWATCHED __attribute__((no_sanitize("address", "undefined", "coverage")))
#else
#define UNWATCHED
#endif

enum { COUNTER_BITS = 17, LINES_BETWEEN_CLOCKS = 1 << 16, MOST_SECONDS = 2, MOST_BYTES = 1 << 30 };
enum { DRIVER = 1 }; /* its place on Lua's stack */

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t capacity);

__attribute__((used, section("__libfuzzer_extra_counters"))) static uint8_t counters[1 << COUNTER_BITS];

static lua_State *state;
static size_t allocated;
static clock_t deadline;

UNWATCHED static void *allocate(void *context, void *block, size_t old_size, size_t size) {
    (void)context;
    if (!block) old_size = 0;
    if (size > old_size && size - old_size > MOST_BYTES - allocated) return NULL;
    allocated += size - old_size;
    if (size > 0) return realloc(block, size);
    free(block);
    return NULL;
}

UNWATCHED static void count_line(lua_State *lua, lua_Debug *event) {
    static const void *function;
    static uint64_t script_key;
    static unsigned lines;
    lua_getinfo(lua, "f", event);
    if (lua_topointer(lua, -1) != function) {
        function = lua_topointer(lua, -1);
        lua_getinfo(lua, "S", event);
        /* Templates are loaded anew for each use, so the name's address would not do. */
        script_key = 0;
        for (const char *letter = event->source; *letter; letter++)
            script_key = script_key * 1021 + (uint8_t)*letter;
    }
    lua_pop(lua, 1);
    uint64_t line = (uint64_t)event->currentline;
    counters[(script_key * 1021 + line) * UINT64_C(0x9e3779b97f4a7c15) >> (64 - COUNTER_BITS)] = 1;
    if (++lines % LINES_BETWEEN_CLOCKS == 0 && clock() > deadline) {
        memset(counters, 0, sizeof counters); /* or the input would be kept, and slow the whole run */
        luaL_error(lua, "it takes too long");
    }
}

/* watch(true) starts the coverage and the clock. watch(false) stops them. */
static int watch(lua_State *lua) {
    deadline = clock() + MOST_SECONDS * CLOCKS_PER_SEC;
    lua_sethook(lua, count_line, lua_toboolean(lua, 1) ? LUA_MASKLINE : 0, 0);
    return 0;
}

static int mutate_bytes(lua_State *lua) {
    enum { GROWTH = 32 };
    size_t size;
    const char *bytes = luaL_checklstring(lua, 1, &size);
    uint8_t *copy = memcpy(lua_newuserdatauv(lua, size + GROWTH, 0), bytes, size);
    lua_pushlstring(lua, (const char *)copy, LLVMFuzzerMutate(copy, size, size + GROWTH));
    return 1;
}

static int read_npy_in_runtime(lua_State *lua) {
    size_t size;
    const char *bytes = luaL_checklstring(lua, 1, &size);
    runtime_npy_read(bytes, size);
    return 0;
}

/* libFuzzer would take exit() for a crash. */
static int stop(lua_State *lua) {
    (void)lua;
    _Exit(EXIT_SUCCESS);
}

int LLVMFuzzerInitialize(int *argc, char ***argv) {
    (void)argc, (void)argv;
    static const luaL_Reg functions[] = {{"watch", watch},
                                         {"mutate_bytes", mutate_bytes},
                                         {"read_npy_in_runtime", read_npy_in_runtime},
                                         {"stop", stop},
                                         {NULL, NULL}};
    state = interpreter_open();
    allocated = (size_t)(lua_gc(state, LUA_GCCOUNT) + 1) * 1024;
    lua_setallocf(state, allocate, NULL);
    /* A script in planted/ hides the embedded one, so that a test can see the fuzzer find a fault. */
    luaL_loadstring(state, "package.loaded.fuzzer = ...\n"
                           "package.path = [[../planted/?.lua;" FUZZ_FOLDER "/?.lua]]\n"
                           "return (require('driver'))");
    luaL_newlib(state, functions);
    lua_call(state, 1, 1);
    return 0;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
    lua_getfield(state, DRIVER, "try");
    lua_pushlstring(state, (const char *)data, size);
    lua_call(state, 1, 0);
    return 0;
}

size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t capacity, unsigned seed) {
    lua_getfield(state, DRIVER, "mutate");
    lua_pushlstring(state, (const char *)data, size);
    lua_pushinteger(state, seed);
    lua_call(state, 2, 1);
    size_t length;
    const char *mutant = lua_tolstring(state, -1, &length);
    length = length < capacity ? length : capacity;
    memcpy(data, mutant, length);
    lua_pop(state, 1);
    return length;
}
