/* The module "host.onnx": turns the messages of onnx.proto into tables, and decodes tensors' elements. */
#include "buffer.h"
#include "modules.h"
#include "onnx.pb-c.h"

#include <lauxlib.h>
#include <malloc.h>
#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "ingot needs a little-endian machine"
#endif

static const char parsed_type[] = "ParsedMessage";

/* Two bytes of a file can ask for a whole message, so the parser's memory has a ceiling. */
typedef struct {
    size_t used, ceiling;
    bool over_ceiling, out_of_memory;
} Budget;

static void *budget_allocate(void *context, size_t size) {
    Budget *budget = context;
    if (budget->used > budget->ceiling || size > budget->ceiling - budget->used) {
        budget->over_ceiling = true;
        return NULL;
    }
    void *block = malloc(size);
    if (!block) budget->out_of_memory = true;
    budget->used += malloc_usable_size(block);
    return block;
}

static void budget_free(void *context, void *block) {
    ((Budget *)context)->used -= malloc_usable_size(block);
    free(block);
}

static int parse(lua_State *lua) {
    static const char *const names[] = {"Model", "Graph", "Tensor", NULL};
    static const ProtobufCMessageDescriptor *const descriptors[] = {
        &onnx__model__descriptor, &onnx__graph__descriptor, &onnx__tensor__descriptor};
    const ProtobufCMessageDescriptor *descriptor = descriptors[luaL_checkoption(lua, 1, NULL, names)];
    const Buffer *encoded = buffer_check(lua, 2);
    Budget budget = {.ceiling = (size_t)luaL_checkinteger(lua, 3)};
    ProtobufCAllocator allocator = {budget_allocate, budget_free, &budget};

    void **message = lua_newuserdatauv(lua, sizeof *message, 0);
    *message = protobuf_c_message_unpack(descriptor, &allocator, encoded->size, encoded->data);
    luaL_setmetatable(lua, parsed_type);
    if (*message) return 1;
    if (budget.out_of_memory) return luaL_error(lua, "not enough memory");
    lua_pushnil(lua);
    lua_pushstring(lua, budget.over_ceiling ? "too large" : "malformed");
    return 2;
}

static int free_parsed(lua_State *lua) {
    void **message = luaL_checkudata(lua, 1, parsed_type);
    if (*message) protobuf_c_message_free_unpacked(*message, NULL);
    *message = NULL;
    return 0;
}

static bool is_bulk(const ProtobufCFieldDescriptor *field) {
    const char *suffix = strrchr(field->name, '_');
    return suffix && strcmp(suffix, "_data") == 0;
}

static size_t member_size(const ProtobufCFieldDescriptor *field) {
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        return sizeof(void *);
    case PROTOBUF_C_TYPE_BYTES:
        return sizeof(ProtobufCBinaryData);
    case PROTOBUF_C_TYPE_INT32:
    case PROTOBUF_C_TYPE_FLOAT:
        return sizeof(int32_t);
    default:
        return sizeof(int64_t);
    }
}

static void push_message(lua_State *lua, const ProtobufCMessage *message);

static void push_member(lua_State *lua, const ProtobufCFieldDescriptor *field, const void *member) {
    const ProtobufCBinaryData *bytes = member;
    switch (field->type) {
    case PROTOBUF_C_TYPE_MESSAGE:
        push_message(lua, *(const ProtobufCMessage *const *)member);
        break;
    case PROTOBUF_C_TYPE_BYTES:
        if (is_bulk(field))
            buffer_push_copy(lua, bytes->data, bytes->len);
        else
            lua_pushlstring(lua, (const char *)bytes->data, bytes->len);
        break;
    case PROTOBUF_C_TYPE_FLOAT:
        lua_pushnumber(lua, *(const float *)member);
        break;
    case PROTOBUF_C_TYPE_INT32:
        lua_pushinteger(lua, *(const int32_t *)member);
        break;
    default:
        lua_pushinteger(lua, *(const int64_t *)member);
    }
}

/* Pushes nil for a field that is absent or has no elements. */
static void push_field(lua_State *lua, const ProtobufCMessage *message,
                       const ProtobufCFieldDescriptor *field) {
    const void *member = (const char *)message + field->offset;
    const void *quantifier = (const char *)message + field->quantifier_offset;
    if (field->label != PROTOBUF_C_LABEL_REPEATED) {
        bool present = field->type == PROTOBUF_C_TYPE_MESSAGE ? *(void *const *)member != NULL
                                                              : *(const protobuf_c_boolean *)quantifier != 0;
        if (present)
            push_member(lua, field, member);
        else
            lua_pushnil(lua);
        return;
    }
    size_t count = *(const size_t *)quantifier;
    const char *elements = *(const char *const *)member;
    if (count == 0) {
        lua_pushnil(lua);
    } else if (is_bulk(field)) {
        buffer_push_copy(lua, elements, count * member_size(field));
    } else {
        lua_createtable(lua, (int)count, 0);
        for (size_t i = 0; i < count; i++) {
            push_member(lua, field, elements + i * member_size(field));
            lua_rawseti(lua, -2, (lua_Integer)i + 1);
        }
    }
}

static void push_message(lua_State *lua, const ProtobufCMessage *message) {
    luaL_checkstack(lua, LUA_MINSTACK, NULL);
    lua_newtable(lua);
    for (unsigned i = 0; i < message->descriptor->n_fields; i++) {
        const ProtobufCFieldDescriptor *field = &message->descriptor->fields[i];
        push_field(lua, message, field);
        lua_setfield(lua, -2, field->name);
    }
}

static int take_table(lua_State *lua) {
    void **message = luaL_checkudata(lua, 1, parsed_type);
    check_argument(lua, *message, 1, "already taken");
    push_message(lua, *message);
    free_parsed(lua);
    return 1;
}

static size_t check_width(lua_State *lua, int index) {
    size_t width = (size_t)luaL_checkinteger(lua, index);
    check_argument(lua, width >= 1 && width <= sizeof(int64_t), index, "not an element's size");
    return width;
}

static int narrow(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    size_t from = check_width(lua, 2), to = check_width(lua, 3);
    check_argument(lua, to <= from, 3, "wider than the source");
    size_t count = source->size / from;
    Buffer *result = buffer_push(lua, count * to);
    for (size_t i = 0; i < count; i++) memcpy(result->data + i * to, source->data + i * from, to);
    return 1;
}

static int to_bools(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    size_t width = check_width(lua, 2);
    Buffer *result = buffer_push(lua, source->size / width);
    for (size_t i = 0; i < result->size * width; i++) result->data[i / width] |= source->data[i] != 0;
    return 1;
}

static int unpack(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    size_t bits = check_width(lua, 2), count = (size_t)luaL_checkinteger(lua, 3);
    check_argument(lua, count <= source->size * 8 / bits, 3, "more than the source holds");
    Buffer *result = buffer_push(lua, count);
    for (size_t i = 0, first = 0; i < count; i++, first += bits) {
        unsigned both = source->data[first / 8] | source->data[(first + bits - 1) / 8] << 8;
        result->data[i] = (unsigned char)(both >> first % 8 & ((1u << bits) - 1));
    }
    return 1;
}

/* Folds the coordinates of one element, which are int64, into its position; -1 if one is out of range. */
static int64_t sparse_position(lua_State *lua, int extents, const unsigned char *coordinates) {
    int64_t position = 0;
    for (size_t axis = 0; axis < lua_rawlen(lua, extents); axis++) {
        int64_t coordinate;
        memcpy(&coordinate, coordinates + axis * sizeof coordinate, sizeof coordinate);
        lua_rawgeti(lua, extents, (lua_Integer)axis + 1);
        int64_t extent = lua_tointeger(lua, -1);
        lua_pop(lua, 1);
        if (coordinate < 0 || coordinate >= extent) return -1;
        position = position * extent + coordinate;
    }
    return position;
}

static int scatter(lua_State *lua) {
    enum { DENSE = 1, VALUES, WIDTH, INDICES, EXTENTS };
    const Buffer *dense = buffer_check(lua, DENSE), *values = buffer_check(lua, VALUES);
    const Buffer *indices = buffer_check(lua, INDICES);
    luaL_checktype(lua, EXTENTS, LUA_TTABLE);
    size_t width = check_width(lua, WIDTH), count = values->size / width;
    size_t index_bytes = lua_rawlen(lua, EXTENTS) * sizeof(int64_t);

    bool fits = indices->size == count * index_bytes;
    for (size_t i = 0; fits && i < count; i++) {
        size_t position = (size_t)sparse_position(lua, EXTENTS, indices->data + i * index_bytes);
        fits = position < dense->size / width;
        if (fits) memcpy(dense->data + position * width, values->data + i * width, width);
    }
    lua_pushboolean(lua, fits);
    return 1;
}

int luaopen_host_onnx(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"parse", parse},   {"take_table", take_table}, {"narrow", narrow}, {"to_bools", to_bools},
        {"unpack", unpack}, {"scatter", scatter},       {NULL, NULL}};
    luaL_newmetatable(lua, parsed_type);
    lua_pushcfunction(lua, free_parsed);
    lua_setfield(lua, -2, "__gc");
    luaL_newlib(lua, functions);
    return 1;
}
