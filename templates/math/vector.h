/* Functions written against the vector vocabulary, so that they give the same bits on every target.
   The polynomials are minimax fits of the relative error. docs/numerics.md gives their accuracy. */

static inline vf vf_neg(vf x) { return vf_xor(x, vf_set_bits(0x80000000)); }
static inline vf vf_abs(vf x) { return vf_and(x, vf_set_bits(0x7fffffff)); }
static inline vm vm_not(vm x) { return vm_xor(x, vm_set(true)); }
static inline vm vm_select(vm mask, vm a, vm b) { return vm_xor(b, vm_and(mask, vm_xor(a, b))); }

/* A NaN in either operand wins; between zeros, the second operand does. */
static inline vf vf_max(vf a, vf b) { return vf_select(vf_eq(a, a), vf_at_least(a, b), a); }
static inline vf vf_min(vf a, vf b) { return vf_select(vf_eq(a, a), vf_at_most(a, b), a); }

static inline vf vf_with_sign_of(vf magnitude, vf x) {
    return vf_xor(vf_abs(magnitude), vf_and(x, vf_set_bits(0x80000000)));
}

static inline vf vf_within(float bound, vf x) {
    return vf_at_most(vf_set(bound), vf_at_least(vf_set(-bound), x));
}

/* NaN as 0, and no value so large that int32 would lack it after a zero point is added. */
static inline vf vf_tame(vf x) { return vf_masked(vf_eq(x, x), vf_within(0x1p30f, x)); }

/* Adding this rounds to an integer n, and leaves the exponent field of 2^n in the lowest bits. */
static inline vf vf_exponent_offset(void) { return vf_set(0x1.8p23f + 127); }

/* For x = n ln 2 + r, with n an integer and r small: n + vf_exponent_offset(), and e^r - 1. */
typedef struct {
    vf offset_n, tail;
} exp_parts;

static inline exp_parts vf_exp_parts(vf x) {
    const vf offset_n = vf_fma(x, vf_set(1.44269502f), vf_exponent_offset());
    const vf n = vf_sub(offset_n, vf_exponent_offset());
    const vf r = vf_fma(n, vf_set(1.90465421e-9f), vf_fma(n, vf_set(-0.693147182f), x));
    vf series = vf_fma(r, vf_set(0.00138718728f), vf_set(0.00836687628f));
    series = vf_fma(r, series, vf_set(0.0416674316f));
    series = vf_fma(r, series, vf_set(0.16666542f));
    series = vf_fma(r, series, vf_set(0.49999997f));
    return (exp_parts){offset_n, vf_fma(vf_mul(r, r), series, r)};
}

static inline vf vf_exp(vf x) {
    const exp_parts parts = vf_exp_parts(vf_at_most(vf_set(89), vf_at_least(vf_set(-104), x)));
    /* 2^n comes in two halves, because it may be denormal or just too large. */
    const vf n = vf_sub(parts.offset_n, vf_exponent_offset());
    const vf half = vf_fma(n, vf_set(0.5f), vf_exponent_offset());
    const vf first = vf_shift_left(half, 23);
    const vf second = vf_shift_left(vf_add(vf_sub(parts.offset_n, half), vf_exponent_offset()), 23);
    /* Masked softmax inputs end up here. Some CPUs take far longer to underflow than to multiply by zero. */
    return vf_mul(vf_fma(parts.tail, first, first), vf_select(vf_lt(x, vf_set(-104)), vf_set(0), second));
}

/* e^x for a softmax, where x is a rounded difference up to 0, so one float is enough for ln 2.
   It is 0 from -88 down, because denormals are slow on some CPUs. */
static inline vf vf_exp_of_negative(vf x) {
    const vf bounded = vf_at_least(vf_set(-88), x);
    const vf offset_n = vf_fma(bounded, vf_set(1.44269502f), vf_exponent_offset());
    const vf r = vf_fma(vf_sub(offset_n, vf_exponent_offset()), vf_set(-0.693147182f), bounded);
    const vf r2 = vf_mul(r, r), scale = vf_shift_left(offset_n, 23);
    vf series = vf_fma(r2, vf_set(0.00138718728f), vf_fma(r, vf_set(0.00836687628f), vf_set(0.0416674316f)));
    series = vf_fma(r2, series, vf_fma(r, vf_set(0.16666542f), vf_set(0.49999997f)));
    return vf_fma(vf_fma(r2, series, r), scale, scale);
}

/* e^x - 1, for x between -87 and 88. */
static inline vf vf_expm1_bounded(vf x) {
    const exp_parts parts = vf_exp_parts(x);
    const vf scale = vf_shift_left(parts.offset_n, 23);
    return vf_fma(parts.tail, scale, vf_sub(scale, vf_set(1)));
}

/* 1 / (1 + e^-x). Below -88.4, where the true value is denormal, 2^n is infinite and the result is 0. */
static inline vf vf_sigmoid(vf x) {
    const vf bounded = vf_at_most(vf_set(87), vf_at_least(vf_set(-89), x));
    const vf offset_n = vf_fma(bounded, vf_set(-1.44269502f), vf_exponent_offset());
    const vf n = vf_sub(offset_n, vf_exponent_offset());
    const vf minus_r = vf_fma(n, vf_set(-1.90465421e-9f), vf_fma(n, vf_set(0.693147182f), bounded));
    vf series = vf_fma(minus_r, vf_set(-0.00829062518f), vf_set(0.0419023186f));
    series = vf_fma(minus_r, series, vf_set(-0.166676506f));
    series = vf_fma(minus_r, series, vf_set(0.499991179f));
    series = vf_fma(minus_r, series, vf_set(-0.999999702f));
    series = vf_fma(minus_r, series, vf_set(1));
    return vf_div(vf_set(1), vf_fma(series, vf_shift_left(offset_n, 23), vf_set(1)));
}

/* x / (1 + 2^n 2^f). 2^f is nearly ((f + a)^2 + b) / ((f - a)^2 + b), which shares the division. */
static inline vf vf_swish(vf x) {
    const vf bounded = vf_at_most(vf_set(87), vf_at_least(vf_set(-88), x));
    const vf offset_n = vf_fma(bounded, vf_set(-1.44269502f), vf_exponent_offset());
    const vf f = vf_fma(bounded, vf_set(-1.44269502f), vf_sub(vf_exponent_offset(), offset_n));
    const vf falling = vf_sub(f, vf_set(4.338919f)), rising = vf_add(f, vf_set(4.338919f));
    const vf below = vf_fma(falling, falling, vf_set(6.2128825f));
    const vf above = vf_fma(rising, rising, vf_set(6.2128825f));
    return vf_mul(x, vf_div(below, vf_fma(above, vf_shift_left(offset_n, 23), below)));
}

static inline vf vf_tanh(vf x) {
    const vf magnitude = vf_at_most(vf_set(10), vf_abs(x));
    const vf grown = vf_expm1_bounded(vf_add(magnitude, magnitude));
    return vf_with_sign_of(vf_div(grown, vf_add(grown, vf_set(2))), x);
}

/* erf a = 1 - e^(a P(a) - a). */
static inline vf vf_erf(vf x) {
    const vf a = vf_at_most(vf_set(4), vf_abs(x));
    vf series = vf_fma(a, vf_set(-3.94338822e-5f), vf_set(0.000373030634f));
    series = vf_fma(a, series, vf_set(-0.00123286282f));
    series = vf_fma(a, series, vf_set(-0.000227033859f));
    series = vf_fma(a, series, vf_set(0.0193335395f));
    series = vf_fma(a, series, vf_set(-0.102817386f));
    series = vf_fma(a, series, vf_set(-0.63661623f));
    series = vf_fma(a, series, vf_set(-0.128379211f));
    return vf_with_sign_of(vf_expm1_bounded(vf_fma(a, series, vf_neg(a))), x);
}

/* max(x, 0) - a 2^P(a), where 2^P is the normal distribution's tail beyond a = |x|. At the bound, 2^n is 0.
   The polynomials go by pairs of terms, because the length of the chain decides the time. */
static inline vf vf_gelu(vf x) {
    const vf a = vf_at_most(vf_set(10.77f), vf_abs(x)), a2 = vf_mul(a, a);
    vf power = vf_fma(a, vf_set(2.68154145e-5f), vf_set(-0.00013441997f));
    power = vf_fma(a2, vf_set(-1.64297887e-6f), power);
    power = vf_fma(a2, power, vf_fma(a, vf_set(-0.00024337387f), vf_set(0.00717894919f)));
    power = vf_fma(a2, power, vf_fma(a, vf_set(-0.0525604002f), vf_set(-0.459192038f)));
    power = vf_fma(a2, power, vf_fma(a, vf_set(-1.15110648f), vf_set(-1)));
    const vf offset_n = vf_add(power, vf_exponent_offset());
    const vf f = vf_sub(power, vf_sub(offset_n, vf_exponent_offset())), f2 = vf_mul(f, f);
    vf series = vf_fma(f, vf_set(-0.0013264739f), vf_set(-0.00967151672f));
    series = vf_fma(f2, series, vf_fma(f, vf_set(-0.0555073358f), vf_set(-0.240222424f)));
    series = vf_fma(f2, series, vf_fma(f, vf_set(-0.693147004f), vf_set(-1)));
    const vf half = vf_mul(x, vf_set(0.5f));
    return vf_fma(series, vf_mul(a, vf_shift_left(offset_n, 23)), vf_add(half, vf_abs(half)));
}

/* For x = 2^n (1 + f), with 1 + f between the square roots of a half and of two. */
static inline vf vf_log(vf x) {
    const vm denormal = vf_lt(x, vf_set(0x1p-126f));
    const vf normal = vf_mul(x, vf_select(denormal, vf_set(0x1p23f), vf_set(1)));
    const vf mantissa = vf_xor(vf_and(normal, vf_set_bits(0x007fffff)), vf_set(1));
    const vm high = vf_lt(vf_set(1.41421354f), mantissa);
    const vf f = vf_fma(mantissa, vf_select(high, vf_set(0.5f), vf_set(1)), vf_set(-1));
    const vf field = vf_sub(vf_xor(vf_shift_right(normal, 23), vf_set(0x1p23f)), vf_set(0x1p23f));
    const vf bias = vf_select(denormal, vf_set(127 + 23), vf_set(127));
    const vf n = vf_add(vf_sub(field, bias), vf_select(high, vf_set(1), vf_set(0)));
    vf series = vf_fma(f, vf_set(-0.0762317032f), vf_set(0.129147291f));
    series = vf_fma(f, series, vf_set(-0.132475004f));
    series = vf_fma(f, series, vf_set(0.141805962f));
    series = vf_fma(f, series, vf_set(-0.166084304f));
    series = vf_fma(f, series, vf_set(0.200020134f));
    series = vf_fma(f, series, vf_set(-0.250016093f));
    series = vf_fma(f, series, vf_set(0.333333254f));
    series = vf_fma(f, series, vf_set(-0.499999881f));
    const vf small = vf_fma(n, vf_set(-1.90465421e-9f), vf_fma(vf_mul(f, f), series, f));
    const vf logarithm = vf_fma(n, vf_set(0.693147182f), small);
    const vf infinity = vf_set_bits(0x7f800000);
    const vf not_positive = vf_select(vf_eq(x, vf_set(0)), vf_neg(infinity), vf_set_bits(0x7fc00000));
    return vf_select(vf_lt(vf_set(0), x), vf_select(vf_lt(x, infinity), logarithm, x), not_positive);
}

/* The angle between -pi/2 and pi/2 that has the sine of a + quarters * pi/2, for a finite a above 2^17.
   In whole numbers, the complete turns overflow and are gone. */
static inline float f32_far_angle(float a, uint64_t quarters) {
    static const uint32_t turns_per_radian[] = {0,          0x28be60db, 0x9391054a, 0x7f09d5f4,
                                                0x7d4d3770, 0x36d8a566, 0x4f10e410, 0x7f9458ea};
    const uint32_t first_bit = (f32_bits(a) >> 23) - 118;
    const uint64_t mantissa = (f32_bits(a) & 0x7fffff) | 0x800000;
    uint64_t parts[3];
    for (uint32_t i = 0; i < 3; i++) {
        const uint32_t *const pair = turns_per_radian + first_bit / 32 + i;
        /* NOLINTNEXTLINE(clang-analyzer-core.*): a's range keeps first_bit from 26 to 136. */
        parts[i] = mantissa * (((uint64_t)pair[0] << 32 | pair[1]) << first_bit % 32 >> 32);
    }
    const uint64_t turns = (parts[0] << 32) + parts[1] + (parts[2] >> 32) + (quarters << 62);
    const uint64_t near = (turns + (UINT64_C(1) << 62)) >> 63 ? (UINT64_C(1) << 63) - turns : turns;
    return (float)((double)(int64_t)near * 0x1.921fb54442d18p-62);
}

static inline vf vf_with_far_angles(vf angle, vf a, uint64_t quarters) {
    float angles[LANES], each[LANES];
    vf_store(angles, angle);
    vf_store(each, a);
    for (size_t lane = 0; lane < LANES; lane++)
        if (each[lane] > 0x1p17f && each[lane] <= 0x1.fffffep127f)
            angles[lane] = f32_far_angle(each[lane], quarters);
    return vf_load(angles);
}

/* sin(a + quarters * pi/2), for an a that is not negative, and 0 or 1 quarter. */
static inline vf vf_shifted_sin(vf a, uint64_t quarters) {
    const vf offset = vf_set(0x1.8p23f), per_radian = vf_set(0.318309873f), shift = vf_set(0.5f);
    const vf offset_n =
        quarters ? vf_add(vf_fma(a, per_radian, shift), offset) : vf_fma(a, per_radian, offset);
    const vf n = quarters ? vf_sub(vf_sub(offset_n, offset), shift) : vf_sub(offset_n, offset);
    const vf rough = vf_fma(n, vf_set(8.74227766e-8f), vf_fma(n, vf_set(-3.14159274f), a));
    vf r = vf_xor(vf_fma(n, vf_set(3.43024902e-15f), rough), vf_shift_left(offset_n, 31));
    if (vm_any(vf_lt(vf_set(0x1p17f), a))) r = vf_with_far_angles(r, a, quarters);
    const vf square = vf_mul(r, r);
    vf series = vf_fma(square, vf_set(2.60514753e-6f), vf_set(-0.000198094422f));
    series = vf_fma(square, series, vf_set(0.00833306648f));
    series = vf_fma(square, series, vf_set(-0.166666597f));
    return vf_within(1, vf_fma(vf_mul(square, series), r, r));
}

static inline vf vf_sin(vf x) {
    return vf_xor(vf_shifted_sin(vf_abs(x), 0), vf_and(x, vf_set_bits(0x80000000)));
}
static inline vf vf_cos(vf x) { return vf_shifted_sin(vf_abs(x), 1); }

/* The short forms below are for activations, and only as accurate as bfloat16. */

/* 2^t. It is 0 from -126.5 down, and infinite from 127.5 up. */
static inline vf vf_short_exp2(vf t) {
    const vf bounded = vf_at_most(vf_set(128), vf_at_least(vf_set(-127), t));
    const vf offset_n = vf_add(bounded, vf_exponent_offset());
    const vf f = vf_sub(bounded, vf_sub(offset_n, vf_exponent_offset()));
    const vf series = vf_fma(f, vf_fma(f, vf_set(0.239864036f), vf_set(0.702941835f)), vf_set(1));
    return vf_mul(series, vf_shift_left(offset_n, 23));
}

static inline vf vf_short_exp(vf x) { return vf_short_exp2(vf_mul(x, vf_set(1.44269502f))); }

static inline vf vf_short_sigmoid(vf x) {
    return vf_div(vf_set(1), vf_add(vf_short_exp2(vf_mul(x, vf_set(-1.44269502f))), vf_set(1)));
}

/* This fit and the next end just above 1, so that the tails are exact. */
static inline vf vf_short_tanh(vf x) {
    const vf a = vf_within(4, x), square = vf_mul(a, a);
    const vf above = vf_mul(a, vf_fma(square, vf_set(0.0792756006f), vf_set(0.999294162f)));
    const vf below = vf_fma(square, vf_fma(square, vf_set(0.00594670232f), vf_set(0.409273058f)), vf_set(1));
    return vf_within(1, vf_div(above, below));
}

static inline vf vf_short_erf(vf x) {
    const vf a = vf_within(2.3f, x), square = vf_mul(a, a);
    vf series = vf_fma(square, vf_set(0.000756763795f), vf_set(-0.0128464391f));
    series = vf_fma(square, series, vf_set(0.0904917344f));
    series = vf_fma(square, series, vf_set(-0.362044871f));
    series = vf_fma(square, series, vf_set(1.12677956f));
    return vf_within(1, vf_mul(a, series));
}
