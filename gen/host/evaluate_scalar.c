#include "evaluate_scalar.h"

#include <stdbool.h>
#include <string.h>

#include "templates/math/scalar.h"
#include "templates/targets/generic.h"
#include "templates/math/vector.h"
#include "templates/math/hifloat8.h"

const char *const scalar_type_names[] = {"bool",     "int8",     "int16",   "int32",   "int64",
                                         "uint8",    "uint16",   "uint32",  "uint64",  "float16",
                                         "bfloat16", "hifloat8", "float32", "float64", NULL};

/* clang-format off */
#define LIBM_FUNCTIONS(X) X(sin) X(cos) X(tan) X(asin) X(acos) X(atan) X(sinh) X(cosh) X(asinh) X(acosh) X(atanh)
#define PRIMITIVES(X) \
    X(add) X(sub) X(mul) X(div) X(rem) X(pow) X(fma) X(neg) X(abs) X(max) X(min) X(sqrt) X(floor) X(ceil) \
    X(round) X(exp) X(log) X(tanh) X(erf) X(sigmoid) X(eq) X(lt) X(le) X(band) X(bor) X(bxor) X(bnot) X(shl) \
    X(shr) X(where) X(keep) X(checked) X(saturate) X(short_exp) X(short_tanh) X(short_erf) \
    X(short_sigmoid) X(sticky) LIBM_FUNCTIONS(X)
/* clang-format on */
#define AS_CONSTANT(name) OP_##name,
#define AS_TEXT(name) #name,

enum { PRIMITIVES(AS_CONSTANT) };
const char *const scalar_primitive_names[] = {PRIMITIVES(AS_TEXT) NULL};

static bool is_float(ScalarType type) { return type >= TYPE_FLOAT16; }
static bool is_signed(ScalarType type) { return type >= TYPE_INT8 && type <= TYPE_INT64; }

size_t scalar_bytes(ScalarType type) {
    static const size_t bytes[] = {1, 1, 2, 4, 8, 1, 2, 4, 8, 2, 2, 1, 4, 8};
    return bytes[type];
}

static uint64_t highest_of(ScalarType type) {
    return type == TYPE_BOOL ? 1 : UINT64_MAX >> (64 - 8 * scalar_bytes(type) + is_signed(type));
}

static Scalar wrap(ScalarType type, uint64_t bits) {
    const uint64_t highest = highest_of(type);
    const bool negative = is_signed(type) && (bits & (highest + 1));
    return (Scalar){.natural = negative ? bits | ~highest : bits & highest};
}

Scalar scalar_load(ScalarType type, const unsigned char *from) {
    uint64_t bits = 0;
    memcpy(&bits, from, scalar_bytes(type));
    switch (type) {
    case TYPE_BOOL:
        return (Scalar){.natural = bits != 0};
    case TYPE_FLOAT16:
        return (Scalar){.real = float16_widen((uint16_t)bits)};
    case TYPE_BFLOAT16:
        return (Scalar){.real = bfloat16_widen((uint16_t)bits)};
    case TYPE_HIFLOAT8:
        return (Scalar){.real = hifloat8_widen((uint8_t)bits)};
    case TYPE_FLOAT32:
        return (Scalar){.real = f32_from_bits((uint32_t)bits)};
    case TYPE_FLOAT64:
        return (Scalar){.natural = bits};
    default:
        return wrap(type, bits);
    }
}

void scalar_store(ScalarType type, unsigned char *to, Scalar value) {
    uint64_t bits = value.natural;
    if (type == TYPE_FLOAT16) bits = float16_narrow((float)f64_sticky(value.real));
    if (type == TYPE_BFLOAT16) bits = bfloat16_narrow((float)f64_sticky(value.real));
    if (type == TYPE_HIFLOAT8) bits = hifloat8_narrow((float)f64_sticky(value.real));
    if (type == TYPE_FLOAT32) bits = f32_bits((float)value.real);
    memcpy(to, &bits, scalar_bytes(type));
}

Scalar scalar_cast(ScalarType from, ScalarType to, Scalar value) {
    if (!is_float(to)) {
        if (!is_float(from)) return wrap(to, value.natural);
        if (is_signed(to)) return (Scalar){.integer = int_from_float(value.real, (int64_t)highest_of(to))};
        return (Scalar){.natural = uint_from_float(value.real, highest_of(to))};
    }
    if (to == TYPE_FLOAT64) {
        if (is_float(from)) return value;
        return (Scalar){.real = is_signed(from) ? (double)value.integer : (double)value.natural};
    }
    if (is_float(from) && to != TYPE_FLOAT32) value.real = f64_sticky(value.real);
    float single = is_float(from)    ? (float)value.real
                   : is_signed(from) ? (float)value.integer
                                     : (float)value.natural;
    if (to == TYPE_FLOAT16) single = vf_round_float16(single);
    if (to == TYPE_BFLOAT16) single = vf_round_bfloat16(single);
    if (to == TYPE_HIFLOAT8) single = vf_round_hifloat8(single);
    return (Scalar){.real = single};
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
    case OP_sticky:
        return f64_sticky(a);
    case OP_exp:
        return single ? vf_exp((float)a) : __builtin_exp(a);
    case OP_log:
        return single ? vf_log((float)a) : __builtin_log(a);
    case OP_tanh:
        return single ? vf_tanh((float)a) : __builtin_tanh(a);
    case OP_erf:
        return single ? vf_erf((float)a) : __builtin_erf(a);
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

static bool compare(int primitive, ScalarType type, Scalar a, Scalar b) {
    const bool equal = is_float(type) ? a.real == b.real : a.natural == b.natural;
    const bool less = is_float(type)    ? a.real < b.real
                      : is_signed(type) ? a.integer < b.integer
                                        : a.natural < b.natural;
    return (equal && primitive != OP_lt) || (less && primitive != OP_eq);
}

Scalar scalar_apply(int primitive, ScalarType type, Scalar a, Scalar b, Scalar c, int *status) {
    if (primitive == OP_where) return a.natural ? b : c;
    if (primitive == OP_keep) return (Scalar){.natural = a.natural ? b.natural : 0};
    if (primitive == OP_eq || primitive == OP_lt || primitive == OP_le)
        return (Scalar){.natural = compare(primitive, type, a, b)};
    if (!is_float(type)) return wrap(type, apply_integer(primitive, is_signed(type), a, b, status));
    const double real = apply_real(primitive, type == TYPE_FLOAT32, a.real, b.real, c.real);
    return (Scalar){.real = type == TYPE_FLOAT32 ? (float)real : real};
}
