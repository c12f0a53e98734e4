/* The module "host.compare": the sums behind the accuracy metrics, in float64. */
#include "gen/host/buffer.h"
#include "evaluate_scalar.h"
#include "gen/host/modules.h"

#include <lauxlib.h>
#include <math.h>
#include <string.h>

typedef struct {
    const unsigned char *data;
    const ScalarType *type;
    size_t width, count;
} Elements;

typedef struct {
    double least, most;
    size_t nans, infinities;
} Range;

typedef struct {
    size_t nans, infinities, unequal;
    double max_abs, max_rel, products, actual_squares, expected_squares, error_squares;
} Differences;

/* A buffer, and after it the name of its type. */
static Elements check_elements(lua_State *lua, int index) {
    const Buffer *buffer = buffer_check(lua, index);
    const ScalarType *type = scalar_check_type(lua, index + 1, NULL);
    return (Elements){buffer->data, type, type->bytes, buffer->size / type->bytes};
}

static Scalar scalar_at(const Elements *elements, size_t index) {
    return scalar_load(elements->type, elements->data + index * elements->width);
}

static double value_at(const Elements *elements, size_t index) {
    static const ScalarType float64 = {.kind = KIND_FLOAT, .bytes = sizeof(double)};
    if (!is_float32(elements->type))
        return scalar_cast(elements->type, &float64, scalar_at(elements, index)).real;
    float value;
    memcpy(&value, elements->data + index * sizeof value, sizeof value);
    return value;
}

static Range range_of(const Elements *elements) {
    Range range = {.least = INFINITY, .most = -INFINITY};
    for (size_t index = 0; index < elements->count; index++) {
        double value = value_at(elements, index);
        range.nans += isnan(value) != 0;
        range.infinities += isinf(value) != 0;
        if (!isfinite(value)) continue;
        if (value < range.least) range.least = value;
        if (value > range.most) range.most = value;
    }
    return range;
}

/* A power of two that keeps the squares of float64 values in range. Those of other types always are. */
static double scale_for(const Elements *actual, const Elements *expected) {
    enum { LEAST_EXPONENT = -1000 };
    if (!is_float64(actual->type) && !is_float64(expected->type)) return 1;
    Range ours = range_of(actual), theirs = range_of(expected);
    double largest = fmax(fmax(ours.most, -ours.least), fmax(theirs.most, -theirs.least));
    return largest > 0 ? ldexp(1, -(int)fmax(logb(largest), LEAST_EXPONENT)) : 1;
}

/* float64 cannot tell large neighbouring integers apart. */
static double integer_distance(const Elements *actual, const Elements *expected, size_t index) {
    Scalar ours = scalar_at(actual, index), theirs = scalar_at(expected, index);
    bool is_less =
        actual->type->kind == KIND_INT ? ours.integer < theirs.integer : ours.natural < theirs.natural;
    return (double)(is_less ? theirs.natural - ours.natural : ours.natural - theirs.natural);
}

static Differences differences_of(const Elements *actual, const Elements *expected) {
    const bool are_long = actual->type == expected->type && !is_float(actual->type) && actual->width == 8;
    const double scale = scale_for(actual, expected);
    Differences found = {0};
    for (size_t index = 0; index < actual->count; index++) {
        double ours = value_at(actual, index), theirs = value_at(expected, index);
        if (!isfinite(ours) || !isfinite(theirs)) {
            bool is_nan = isnan(ours) || isnan(theirs);
            found.nans += is_nan;
            found.infinities += !is_nan && ours != theirs;
            found.unequal += ours != theirs;
            continue;
        }
        double error = are_long ? integer_distance(actual, expected, index) : fabs(ours - theirs);
        found.unequal += error > 0;
        if (error > found.max_abs) found.max_abs = error;
        if (error > 0 && error / fabs(theirs) > found.max_rel) found.max_rel = error / fabs(theirs);
        ours *= scale, theirs *= scale, error *= scale;
        found.products += ours * theirs;
        found.actual_squares += ours * ours;
        found.expected_squares += theirs * theirs;
        found.error_squares += error * error;
    }
    return found;
}

static void set_count(lua_State *lua, const char *field, size_t count) {
    lua_pushinteger(lua, (lua_Integer)count);
    lua_setfield(lua, -2, field);
}

static void set_number(lua_State *lua, const char *field, double number) {
    lua_pushnumber(lua, number);
    lua_setfield(lua, -2, field);
}

static int differences(lua_State *lua) {
    Elements actual = check_elements(lua, 1), expected = check_elements(lua, 3);
    check_argument(lua, actual.count == expected.count, 3, "another number of elements");
    Differences found = differences_of(&actual, &expected);
    lua_newtable(lua);
    set_count(lua, "nans", found.nans);
    set_count(lua, "infinities", found.infinities);
    set_count(lua, "unequal", found.unequal);
    set_number(lua, "max_abs", found.max_abs);
    set_number(lua, "max_rel", found.max_rel);
    set_number(lua, "products", found.products);
    set_number(lua, "actual_squares", found.actual_squares);
    set_number(lua, "expected_squares", found.expected_squares);
    set_number(lua, "error_squares", found.error_squares);
    lua_pushboolean(lua, actual.type == expected.type &&
                             memcmp(actual.data, expected.data, actual.count * actual.width) == 0);
    lua_setfield(lua, -2, "same_bits");
    return 1;
}

static size_t best_class(const Elements *scores, size_t first, size_t classes, size_t stride) {
    size_t best = 0;
    double highest = value_at(scores, first);
    for (size_t candidate = 1; candidate < classes; candidate++) {
        double score = value_at(scores, first + candidate * stride);
        if (score > highest) highest = score, best = candidate;
    }
    return best;
}

static int same_choices(lua_State *lua) {
    Elements actual = check_elements(lua, 1), expected = check_elements(lua, 3);
    size_t classes = (size_t)luaL_checkinteger(lua, 5), stride = (size_t)luaL_checkinteger(lua, 6);
    check_argument(lua, actual.count == expected.count, 3, "another number of elements");
    check_argument(lua, classes > 0 && stride > 0 && actual.count / classes / stride > 0, 5, "not an axis");
    check_argument(lua, actual.count % (classes * stride) == 0, 5, "not an axis");
    lua_Integer same = 0;
    for (size_t block = 0; block < actual.count; block += classes * stride)
        for (size_t first = block; first < block + stride; first++)
            same +=
                best_class(&actual, first, classes, stride) == best_class(&expected, first, classes, stride);
    lua_pushinteger(lua, same);
    return 1;
}

static int range(lua_State *lua) {
    Elements elements = check_elements(lua, 1);
    Range found = range_of(&elements);
    lua_newtable(lua);
    set_count(lua, "nans", found.nans);
    set_count(lua, "infinities", found.infinities);
    if (found.least <= found.most) {
        set_number(lua, "least", found.least);
        set_number(lua, "most", found.most);
    }
    return 1;
}

int luaopen_host_compare(lua_State *lua) {
    static const luaL_Reg functions[] = {
        {"differences", differences}, {"same_choices", same_choices}, {"range", range}, {NULL, NULL}};
    luaL_newlib(lua, functions);
    return 1;
}
