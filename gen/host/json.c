/* The module "host.json": cJSON's printer and parser. Scripts use it through gen/base/json.lua. */
#include "modules.h"

#include <cJSON.h>
#include <lauxlib.h>

enum { STACK_PER_LEVEL = 4 };

static cJSON *to_json(lua_State *lua);

/* The table on top of the stack lists the values. It is an object if it also has `keys`. */
static cJSON *table_to_json(lua_State *lua) {
    luaL_checkstack(lua, STACK_PER_LEVEL, NULL);
    int values = lua_gettop(lua), keys = values + 1;
    cJSON *json = lua_getfield(lua, values, "keys") == LUA_TNIL ? cJSON_CreateArray() : cJSON_CreateObject();
    for (lua_Integer i = 1; lua_rawgeti(lua, values, i) != LUA_TNIL; i++) {
        cJSON *item = to_json(lua);
        if (cJSON_IsObject(json)) lua_rawgeti(lua, keys, i);
        if (!(cJSON_IsObject(json) ? cJSON_AddItemToObject(json, lua_tostring(lua, -1), item)
                                   : cJSON_AddItemToArray(json, item)))
            luaL_error(lua, "not enough memory");
        lua_settop(lua, keys);
    }
    lua_settop(lua, values);
    return json;
}

static cJSON *to_json(lua_State *lua) {
    if (lua_istable(lua, -1)) return table_to_json(lua);
    if (lua_isboolean(lua, -1)) return cJSON_CreateBool(lua_toboolean(lua, -1));
    /* cJSON's numbers are doubles, which would round above 2^53. */
    if (lua_isinteger(lua, -1)) return cJSON_CreateRaw(lua_tostring(lua, -1));
    if (lua_type(lua, -1) == LUA_TNUMBER) return cJSON_CreateNumber(lua_tonumber(lua, -1));
    return cJSON_CreateString(luaL_checkstring(lua, -1));
}

static int print(lua_State *lua) {
    lua_settop(lua, 1);
    cJSON *json = to_json(lua);
    char *text = cJSON_Print(json);
    cJSON_Delete(json);
    if (!text) return luaL_error(lua, "not enough memory");
    lua_pushstring(lua, text);
    cJSON_free(text);
    return 1;
}

static void push_json(lua_State *lua, const cJSON *json);

/* In the form that `print` takes, which keeps the order of an object's keys and those that repeat. */
static void push_members(lua_State *lua, const cJSON *json) {
    luaL_checkstack(lua, STACK_PER_LEVEL, NULL);
    lua_newtable(lua);
    lua_Integer count = 0;
    for (const cJSON *item = json->child; item; item = item->next) {
        push_json(lua, item);
        lua_rawseti(lua, -2, ++count);
    }
    if (!cJSON_IsObject(json)) return;
    lua_newtable(lua);
    count = 0;
    for (const cJSON *item = json->child; item; item = item->next) {
        lua_pushstring(lua, item->string);
        lua_rawseti(lua, -2, ++count);
    }
    lua_setfield(lua, -2, "keys");
}

static void push_json(lua_State *lua, const cJSON *json) {
    if (cJSON_IsObject(json) || cJSON_IsArray(json)) {
        push_members(lua, json);
    } else if (cJSON_IsString(json)) {
        lua_pushstring(lua, json->valuestring);
    } else if (cJSON_IsNumber(json)) {
        lua_pushnumber(lua, json->valuedouble);
    } else if (cJSON_IsBool(json)) {
        lua_pushboolean(lua, cJSON_IsTrue(json));
    } else {
        lua_pushlightuserdata(lua, NULL);
    }
}

static int parse(lua_State *lua) {
    size_t length;
    const char *text = luaL_checklstring(lua, 1, &length), *end = text;
    /* With the string's final zero, so that cJSON refuses text after the value. */
    cJSON *json = cJSON_ParseWithLengthOpts(text, length + 1, &end, 1);
    if (!json) {
        lua_pushnil(lua);
        lua_pushinteger(lua, end - text + 1);
        return 2;
    }
    push_json(lua, json);
    cJSON_Delete(json);
    return 1;
}

int luaopen_host_json(lua_State *lua) {
    static const luaL_Reg functions[] = {{"print", print}, {"parse", parse}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
