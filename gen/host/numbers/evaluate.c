/* Walks a shape and runs a list of steps for each element. gen/host/meta/evaluator.lua describes the calls.
 */
#include <lauxlib.h>
#include <math.h>
#include <stdbool.h>
#include <stdio.h>
#include <string.h>

#include "gen/host/buffer.h"
#include "gen/host/modules.h"
#include "evaluate_scalar.h"

/* Operators split axes, so a walk may have more of them than a model's tensors. */
enum { MOST_AXES = 64 };

typedef struct {
    int rank;
    int64_t extent[MOST_AXES], position[MOST_AXES];
} Walk;

typedef struct {
    int64_t offset, stride[MOST_AXES];
} Affine;

typedef enum { STEP_CONST, STEP_INDEX, STEP_LOAD, STEP_STORE, STEP_CAST, STEP_BITCAST, STEP_APPLY } StepKind;
static const char *const step_kind_names[] = {"const", "index",   "load",  "store",
                                              "cast",  "bitcast", "apply", NULL};

typedef struct Step {
    Scalar value;
    StepKind kind;
    int primitive;
    const ScalarType *type, *from;
    const struct Step *operand[3];
    const Buffer *buffer;
    Affine place;
} Step;

/* Reads the list of integers at `index`, and returns its length. */
static int read_integers(lua_State *lua, int index, int64_t *into) {
    const lua_Integer count = luaL_len(lua, index);
    if (count > MOST_AXES) luaL_error(lua, "too many axes");
    for (lua_Integer i = 0; i < count; i++) {
        lua_geti(lua, index, i + 1);
        into[i] = luaL_checkinteger(lua, -1);
        lua_pop(lua, 1);
    }
    return (int)count;
}

/* Reads `strides` and `offset` from the table at the absolute `index`. */
static void read_affine(lua_State *lua, int index, Affine *into) {
    lua_getfield(lua, index, "strides");
    read_integers(lua, lua_gettop(lua), into->stride);
    lua_getfield(lua, index, "offset");
    into->offset = luaL_checkinteger(lua, -1);
    lua_pop(lua, 2);
}

static int read_option(lua_State *lua, int index, const char *field, const char *const names[]) {
    lua_getfield(lua, index, field);
    const int option = luaL_checkoption(lua, -1, names[0], names);
    lua_pop(lua, 1);
    return option;
}

static const ScalarType *read_type(lua_State *lua, int index, const char *field) {
    lua_getfield(lua, index, field);
    const ScalarType *type = scalar_check_type(lua, -1, "bool");
    lua_pop(lua, 1);
    return type;
}

static int64_t locate(const Affine *place, const Walk *walk) {
    int64_t offset = place->offset;
    for (int axis = 0; axis < walk->rank; axis++) offset += walk->position[axis] * place->stride[axis];
    return offset;
}

static bool advance(Walk *walk) {
    for (int axis = walk->rank - 1; axis >= 0; axis--) {
        if (++walk->position[axis] < walk->extent[axis]) return true;
        walk->position[axis] = 0;
    }
    return false;
}

static unsigned char *element(lua_State *lua, const Buffer *buffer, int64_t index, size_t bytes) {
    if ((uint64_t)index > buffer->size || ((uint64_t)index + 1) * bytes > buffer->size)
        luaL_error(lua, "element %I lies outside its buffer", (lua_Integer)index);
    return buffer->data + (uint64_t)index * bytes;
}

/* steps[0] holds zero, and stands for every operand that a step lacks. */
static void read_step(lua_State *lua, int index, Step *steps, lua_Integer number) {
    Step *step = &steps[number];
    step->kind = (StepKind)read_option(lua, index, "kind", step_kind_names);
    step->primitive = read_option(lua, index, "primitive", scalar_primitive_names);
    step->type = read_type(lua, index, "dtype");
    step->from = read_type(lua, index, "from");
    for (int i = 0; i < 3; i++) {
        lua_geti(lua, index, i + 1);
        const lua_Integer operand = luaL_optinteger(lua, -1, 0);
        luaL_argcheck(lua, operand >= 0 && operand < number, 2, "an operand is an earlier step");
        step->operand[i] = &steps[operand];
    }
    if (step->kind == STEP_CONST) {
        lua_getfield(lua, index, "value");
        if (is_float(step->type))
            step->value.real = luaL_checknumber(lua, -1);
        else
            step->value.integer = luaL_checkinteger(lua, -1);
    }
    if (step->kind == STEP_LOAD || step->kind == STEP_STORE) {
        lua_getfield(lua, index, "buffer");
        step->buffer = buffer_check(lua, -1);
    }
    if (step->buffer || step->kind == STEP_INDEX) read_affine(lua, index, &step->place);
}

static void run_step(lua_State *lua, Step *step, const Walk *walk, int *status) {
    const Scalar a = step->operand[0]->value, b = step->operand[1]->value;
    unsigned char bits[sizeof(Scalar)] = {0}, *address = bits;
    if (step->buffer)
        address = element(lua, step->buffer, locate(&step->place, walk) + a.integer, step->type->bytes);
    switch (step->kind) {
    case STEP_CONST:
        break;
    case STEP_INDEX:
        step->value.integer = locate(&step->place, walk);
        break;
    case STEP_LOAD:
        step->value = scalar_load(step->type, address);
        break;
    case STEP_STORE:
        scalar_store(step->type, address, b);
        break;
    case STEP_CAST:
        step->value = scalar_cast(step->from, step->type, a);
        break;
    case STEP_BITCAST:
        scalar_store(step->from, bits, a);
        step->value = scalar_load(step->type, bits);
        break;
    case STEP_APPLY:
        step->value = scalar_apply(step->primitive, step->from, a, b, step->operand[2]->value, status);
        break;
    }
}

static bool start_walk(lua_State *lua, Walk *walk) {
    walk->rank = read_integers(lua, 1, walk->extent);
    for (int axis = 0; axis < walk->rank; axis++)
        if (walk->extent[axis] <= 0) return false;
    return true;
}

static int run(lua_State *lua) {
    Walk walk = {0};
    const lua_Integer count = luaL_len(lua, 2);
    const size_t bytes = (size_t)(count + 1) * sizeof(Step);
    Step *steps = memset(lua_newuserdatauv(lua, bytes, 0), 0, bytes);
    for (lua_Integer number = 1; number <= count; number++) {
        const int top = lua_gettop(lua);
        lua_geti(lua, 2, number);
        read_step(lua, top + 1, steps, number);
        lua_settop(lua, top);
    }
    int status = 0;
    for (bool more = start_walk(lua, &walk); more && status == 0; more = advance(&walk))
        for (lua_Integer number = 1; number <= count && status == 0; number++)
            run_step(lua, &steps[number], &walk, &status);
    lua_pushboolean(lua, status == 0);
    return 1;
}

static inline void copy_run(unsigned char *to, int64_t to_stride, const unsigned char *from,
                            int64_t from_stride, int64_t count, int64_t bytes) {
    for (int64_t i = 0; i < count; i++)
        memcpy(to + i * to_stride * bytes, from + i * from_stride * bytes, (size_t)bytes);
}

static int copy(lua_State *lua) {
    Walk walk = {0};
    Affine place[2] = {{0}};
    const Buffer *buffer[2];
    const size_t bytes = scalar_check_type(lua, 4, NULL)->bytes;
    for (int side = 0; side < 2; side++) {
        read_affine(lua, 2 + side, &place[side]);
        lua_getfield(lua, 2 + side, "buffer");
        buffer[side] = buffer_check(lua, -1);
    }
    if (!start_walk(lua, &walk)) return 0;
    const int64_t count = walk.rank > 0 ? walk.extent[--walk.rank] : 1;
    const int64_t to_stride = place[0].stride[walk.rank], from_stride = place[1].stride[walk.rank];
    do {
        unsigned char *start[2];
        for (int side = 0; side < 2; side++) {
            const int64_t first = locate(&place[side], &walk);
            element(lua, buffer[side], first + (count - 1) * place[side].stride[walk.rank], bytes);
            start[side] = element(lua, buffer[side], first, bytes);
        }
        /* Nearly all weights are float32, and a constant size lets the compiler inline the copy. */
        if (bytes == sizeof(float))
            copy_run(start[0], to_stride, start[1], from_stride, count, sizeof(float));
        else
            copy_run(start[0], to_stride, start[1], from_stride, count, (int64_t)bytes);
    } while (advance(&walk));
    return 0;
}

static int convert(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    const ScalarType *from = scalar_check_type(lua, 2, NULL);
    const ScalarType *to = scalar_check_type(lua, 3, NULL);
    const double highest = luaL_optnumber(lua, 4, INFINITY);
    const size_t from_bytes = from->bytes, to_bytes = to->bytes, count = source->size / from_bytes;
    const Buffer *result = buffer_push(lua, count * to_bytes);
    lua_Integer overflows = 0;
    double fits = 0; /* the largest magnitude seen to fit, which spares most values a rounding */
    for (size_t i = 0; i < count; i++) {
        Scalar value = scalar_load(from, source->data + i * from_bytes);
        if (fabs(value.real) > fits && isfinite(value.real)) {
            if (isfinite(scalar_cast(from, to, value).real)) {
                fits = fabs(value.real);
            } else {
                value.real = copysign(highest, value.real);
                overflows++;
            }
        }
        scalar_store(to, result->data + i * to_bytes, value);
    }
    lua_pushinteger(lua, overflows);
    return 2;
}

static int narrow_exactly(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    const ScalarType *type = scalar_check_type(lua, 2, NULL);
    luaL_argcheck(lua, type->narrow && type->bytes == sizeof(uint16_t), 2, "not a float of 16 bits");
    const size_t count = source->size / sizeof(float);
    const Buffer *result = buffer_push(lua, count * sizeof(uint16_t));
    for (size_t i = 0; i < count; i++) {
        float value;
        memcpy(&value, source->data + i * sizeof value, sizeof value);
        const uint16_t half = (uint16_t)type->narrow(value);
        if (type->widen(half) != value) return 0;
        memcpy(result->data + i * sizeof half, &half, sizeof half);
    }
    return 1;
}

static int magnitudes(lua_State *lua) {
    const Buffer *source = buffer_check(lua, 1);
    float smallest = INFINITY, largest = 0, grain = INFINITY;
    for (size_t i = 0; i < source->size / sizeof(float); i++) {
        uint32_t bits;
        float value, shorter;
        memcpy(&bits, source->data + i * sizeof bits, sizeof bits);
        bits &= 0x7fffffff;
        if (bits == 0) continue;
        memcpy(&value, &bits, sizeof value);
        bits = bits & 0x7fffff ? bits & (bits - 1) : 0; /* without the significand's lowest bit */
        memcpy(&shorter, &bits, sizeof shorter);
        if (value < smallest) smallest = value;
        if (!(value <= largest)) largest = isnan(value) ? INFINITY : value;
        if (value - shorter < grain) grain = value - shorter;
    }
    lua_pushnumber(lua, smallest);
    lua_pushnumber(lua, largest);
    lua_pushnumber(lua, grain);
    return 3;
}

static void format_literal(char *text, size_t size, const ScalarType *type, Scalar value) {
    const char *suffix = is_float32(type) ? "f" : "";
    if (!is_float(type)) {
        if (type->kind == KIND_INT && value.integer == INT64_MIN)
            snprintf(text, size, "INT64_MIN");
        else if (type->kind == KIND_UINT && type->bytes == 8)
            snprintf(text, size, "%lluu", (unsigned long long)value.natural);
        else
            snprintf(text, size, "%lld", (long long)value.integer);
    } else if (isnan(value.real))
        snprintf(text, size, "__builtin_nan%s(\"\")", suffix);
    else if (isinf(value.real))
        snprintf(text, size, "%s__builtin_inf%s()", value.real < 0 ? "-" : "", suffix);
    else
        snprintf(text, size, "% .*e%s", is_float32(type) ? 8 : 16, value.real, suffix);
}

static int literals(lua_State *lua) {
    const Buffer *buffer = buffer_check(lua, 1);
    const ScalarType *type = scalar_check_type(lua, 2, NULL);
    const ScalarType bit_pattern = {.kind = KIND_UINT, .bytes = type->bytes};
    if (type->widen) type = &bit_pattern;
    const size_t bytes = type->bytes, per_line = bytes == 1 ? 16 : bytes == 2 ? 8 : 4;
    luaL_Buffer lines;
    luaL_buffinit(lua, &lines);
    for (size_t i = 0; i < buffer->size / bytes; i++) {
        char text[64];
        format_literal(text, sizeof text, type, scalar_load(type, buffer->data + i * bytes));
        luaL_addstring(&lines, i % per_line != 0 ? " " : i == 0 ? "    " : "\n    ");
        luaL_addstring(&lines, text);
        luaL_addchar(&lines, ',');
    }
    luaL_pushresult(&lines);
    return 1;
}

int luaopen_evaluator(lua_State *lua) {
    static const luaL_Reg functions[] = {{"run", run},
                                         {"copy", copy},
                                         {"convert", convert},
                                         {"magnitudes", magnitudes},
                                         {"literals", literals},
                                         {"narrow_exactly", narrow_exactly},
                                         {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
