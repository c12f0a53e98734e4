#include "evaluate_scalar.h"

#include <lauxlib.h>
#include <string.h>

#define LANES 1
#define ALWAYS_INLINE inline
#include "templates/math/scalar.h"
#include "templates/targets/generic.h"
#include "templates/math/vector.h"
#include "narrow_floats.h"

#define AS_CONVERSIONS(name)                                                                                 \
    static float widen_##name(uint64_t bits) { return name##_widen(bits); }                                  \
    static uint64_t narrow_##name(float x) { return name##_narrow(x); }
#define AS_NARROW_TYPE(name)                                                                                 \
    {#name, KIND_FLOAT, sizeof name##_narrow(0), widen_##name, narrow_##name, vf_round_##name},
#define PLAIN_TYPE(text, its_kind, size) {.name = (text), .kind = (its_kind), .bytes = (size)},
#define INTEGER_TYPES(bits)                                                                                  \
    PLAIN_TYPE("int" #bits, KIND_INT, (bits) / 8) PLAIN_TYPE("uint" #bits, KIND_UINT, (bits) / 8)

NARROW_FLOATS(AS_CONVERSIONS)

/* clang-format off */
static const ScalarType types[] = {
    PLAIN_TYPE("bool", KIND_BOOL, 1) PLAIN_TYPE("float32", KIND_FLOAT, 4) PLAIN_TYPE("float64", KIND_FLOAT, 8)
    INTEGER_TYPES(64) INTEGER_TYPES(32) INTEGER_TYPES(16) INTEGER_TYPES(8) NARROW_FLOATS(AS_NARROW_TYPE)
};

#define LIBM_FUNCTIONS(X) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh)
#define PRIMITIVES(X) \
    X(add) X(sub) X(mul) X(div) X(rem) X(pow) X(fma) X(neg) X(abs) X(max) X(min) X(sqrt) X(floor) X(ceil) \
    X(round) X(exp) X(log) X(tanh) X(erf) X(sigmoid) X(eq) X(lt) X(le) X(band) X(bor) X(bxor) X(bnot) X(shl) \
    X(shr) X(where) X(keep) X(checked) X(saturate) X(short_exp) X(short_tanh) X(short_erf) \
    X(short_sigmoid) X(sticky) X(tame) X(nearest) X(rescale) X(sin) X(cos) X(gelu) X(exp_of_negative) \
    X(swish) LIBM_FUNCTIONS(X)
/* clang-format on */
#define AS_CONSTANT(name) OP_##name,
#define AS_TEXT(name) #name,

enum { PRIMITIVES(AS_CONSTANT) };
const char *const scalar_primitive_names[] = {PRIMITIVES(AS_TEXT) NULL};

const ScalarType *scalar_check_type(lua_State *lua, int index, const char *otherwise) {
    const char *name = otherwise ? luaL_optstring(lua, index, otherwise) : luaL_checkstring(lua, index);
    const ScalarType *type = types, *const last = types + sizeof types / sizeof *types - 1;
    for (; strcmp(type->name, name) != 0; type++)
        if (type == last) luaL_error(lua, "the type '%s' has no prelude in templates/dtypes/", name);
    return type;
}

static bool is_signed(const ScalarType *type) { return type->kind == KIND_INT; }

static uint64_t highest_of(const ScalarType *type) {
    return type->kind == KIND_BOOL ? 1 : UINT64_MAX >> (64 - 8 * type->bytes + is_signed(type));
}

static Scalar wrap(const ScalarType *type, uint64_t bits) {
    const uint64_t highest = highest_of(type);
    const bool negative = is_signed(type) && (bits & (highest + 1));
    return (Scalar){.natural = negative ? bits | ~highest : bits & highest};
}

Scalar scalar_load(const ScalarType *type, const unsigned char *from) {
    uint64_t bits = 0;
    memcpy(&bits, from, type->bytes);
    if (type->widen) return (Scalar){.real = type->widen(bits)};
    if (is_float32(type)) return (Scalar){.real = f32_from_bits((uint32_t)bits)};
    if (is_float64(type)) return (Scalar){.natural = bits};
    return wrap(type, type->kind == KIND_BOOL ? bits != 0 : bits);
}

void scalar_store(const ScalarType *type, unsigned char *to, Scalar value) {
    uint64_t bits = value.natural;
    if (type->narrow) bits = type->narrow((float)f64_sticky(value.real));
    if (is_float32(type)) bits = f32_bits((float)value.real);
    memcpy(to, &bits, type->bytes);
}

Scalar scalar_cast(const ScalarType *from, const ScalarType *to, Scalar value) {
    if (!is_float(to)) {
        if (!is_float(from)) return wrap(to, value.natural);
        if (is_signed(to)) return (Scalar){.integer = int_from_float(value.real, (int64_t)highest_of(to))};
        return (Scalar){.natural = uint_from_float(value.real, highest_of(to))};
    }
    if (is_float64(to)) {
        if (is_float(from)) return value;
        return (Scalar){.real = is_signed(from) ? (double)value.integer : (double)value.natural};
    }
    if (is_float(from) && to->round) value.real = f64_sticky(value.real);
    const float single = is_float(from)    ? (float)value.real
                         : is_signed(from) ? (float)value.integer
                                           : (float)value.natural;
    return (Scalar){.real = to->round ? to->round(single) : single};
}

#define AS_LIBM_CASE(name)                                                                                   \
    case OP_##name:                                                                                          \
        return __builtin_##name(a);

/* Rounding a double's sum, product, quotient or root to float32 gives exactly float32's own result. */
static double apply_real(int primitive, bool single, double a, double b, double c) {
    switch (primitive) {
        LIBM_FUNCTIONS(AS_LIBM_CASE)
    case OP_add:
        return a + b;
    case OP_sub:
        return a - b;
    case OP_mul:
        return a * b;
    case OP_div:
        return a / b;
    case OP_rem:
        return __builtin_fmod(a, b);
    case OP_pow:
        return __builtin_pow(a, b);
    case OP_fma:
        return single ? vf_fma((float)a, (float)b, (float)c) : __builtin_fma(a, b, c);
    case OP_neg:
        return -a;
    case OP_abs:
        return __builtin_fabs(a);
    case OP_max:
        return f64_max(a, b);
    case OP_min:
        return f64_min(a, b);
    case OP_sqrt:
        return __builtin_sqrt(a);
    case OP_floor:
        return __builtin_floor(a);
    case OP_ceil:
        return __builtin_ceil(a);
    case OP_round:
        return __builtin_rint(a);
    case OP_tame:
        return vf_tame((float)a);
    case OP_sticky:
        return f64_sticky(a);
    case OP_exp:
        return single ? vf_exp((float)a) : __builtin_exp(a);
    case OP_exp_of_negative:
        return single ? vf_exp_of_negative((float)a) : __builtin_exp(a);
    case OP_log:
        return single ? vf_log((float)a) : __builtin_log(a);
    case OP_tanh:
        return single ? vf_tanh((float)a) : __builtin_tanh(a);
    case OP_erf:
        return single ? vf_erf((float)a) : __builtin_erf(a);
    case OP_sin:
        return single ? vf_sin((float)a) : __builtin_sin(a);
    case OP_cos:
        return single ? vf_cos((float)a) : __builtin_cos(a);
    case OP_gelu:
        return vf_gelu((float)a);
    case OP_swish:
        return vf_swish((float)a);
    case OP_short_exp:
        return vf_short_exp((float)a);
    case OP_short_tanh:
        return vf_short_tanh((float)a);
    case OP_short_erf:
        return vf_short_erf((float)a);
    case OP_short_sigmoid:
        return vf_short_sigmoid((float)a);
    default:
        return single ? vf_sigmoid((float)a) : f64_sigmoid(a);
    }
}

static uint64_t apply_integer(int primitive, bool has_sign, Scalar a, Scalar b, int *status) {
    switch (primitive) {
    case OP_add:
        return a.natural + b.natural;
    case OP_sub:
        return a.natural - b.natural;
    case OP_mul:
        return a.natural * b.natural;
    case OP_div:
        return has_sign ? (uint64_t)int_div(a.integer, b.integer) : uint_div(a.natural, b.natural);
    case OP_rem:
        return has_sign ? (uint64_t)int_rem(a.integer, b.integer) : uint_rem(a.natural, b.natural);
    case OP_pow:
        return has_sign ? (uint64_t)int_pow(a.integer, b.integer) : uint_pow(a.natural, b.natural);
    case OP_neg:
        return 0 - a.natural;
    case OP_abs:
        return has_sign ? (uint64_t)int_abs(a.integer) : a.natural;
    case OP_max:
        return has_sign ? (uint64_t)int_max(a.integer, b.integer) : uint_max(a.natural, b.natural);
    case OP_min:
        return has_sign ? (uint64_t)int_min(a.integer, b.integer) : uint_min(a.natural, b.natural);
    case OP_saturate:
        return (uint64_t)int_saturate(a.integer);
    case OP_sticky:
        return has_sign ? (uint64_t)int_sticky(a.integer) : uint_sticky(a.natural);
    case OP_band:
        return a.natural & b.natural;
    case OP_bor:
        return a.natural | b.natural;
    case OP_bxor:
        return a.natural ^ b.natural;
    case OP_bnot:
        return ~a.natural;
    case OP_shl:
        return uint_shift_left(a.natural, b.natural);
    case OP_shr:
        return uint_shift_right(a.natural, b.natural);
    default:
        return (uint64_t)checked_index(a.integer, b.integer, status);
    }
}

static bool compare(int primitive, const ScalarType *type, Scalar a, Scalar b) {
    const bool equal = is_float(type) ? a.real == b.real : a.natural == b.natural;
    const bool less = is_float(type)    ? a.real < b.real
                      : is_signed(type) ? a.integer < b.integer
                                        : a.natural < b.natural;
    return (equal && primitive != OP_lt) || (less && primitive != OP_eq);
}

Scalar scalar_apply(int primitive, const ScalarType *type, Scalar a, Scalar b, Scalar c, int *status) {
    if (primitive == OP_where) return a.natural ? b : c;
    if (primitive == OP_keep) return (Scalar){.natural = a.natural ? b.natural : 0};
    if (primitive == OP_nearest) return (Scalar){.integer = vi_nearest((float)a.real)};
    if (primitive == OP_rescale)
        return (Scalar){.integer = int32_rescale((int32_t)a.integer, (int32_t)b.integer, (int32_t)c.integer)};
    if (primitive == OP_eq || primitive == OP_lt || primitive == OP_le)
        return (Scalar){.natural = compare(primitive, type, a, b)};
    if (!is_float(type)) return wrap(type, apply_integer(primitive, is_signed(type), a, b, status));
    const double real = apply_real(primitive, is_float32(type), a.real, b.real, c.real);
    return (Scalar){.real = is_float32(type) ? (float)real : real};
}
