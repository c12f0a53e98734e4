/* HiFloat8, written against the vector vocabulary. The further the exponent E is from 0, the fewer mantissa
   bits it leaves: 3 up to |E| = 3, 2 up to 7, 1 up to 15, and none from -16 down to -22. Codes are worked on
   as whole numbers in floats. Within one width, a code is base + (|E| + fraction) * 2^bits, and a negative
   exponent adds 16, or 8 where |E| is 1. */

/* To nearest, ties away from zero. There is only one zero. */
static inline vf vf_round_hifloat8(vf x) {
    const vf a = vf_abs(x), infinity = vf_set_bits(0x7f800000);
    const vm has_3 = vm_and(vf_le(vf_set(0x1p-3f), a), vf_lt(a, vf_set(0x1p4f)));
    const vm has_2 = vm_and(vf_le(vf_set(0x1p-7f), a), vf_lt(a, vf_set(0x1p8f)));
    const vm has_0 = vf_lt(a, vf_set(0x1p-15f));
    const vf fewer = vf_select(has_0, vf_set(0x1p-1f), vf_set(0x1p-2f));
    const vf half_step = vf_select(has_3, vf_set(0x1p-4f), vf_select(has_2, vf_set(0x1p-3f), fewer));
    const vf shorter = vf_select(has_0, infinity, vf_set_bits(0x7fc00000));
    const vf kept =
        vf_select(has_3, vf_set_bits(0x7ff00000), vf_select(has_2, vf_set_bits(0x7fe00000), shorter));
    const vf rounded = vf_at_least(vf_set(0x1p-22f), vf_and(vf_fma(vf_and(a, infinity), half_step, a), kept));
    const vf bounded = vf_select(vf_le(vf_set(40960), a), infinity, rounded);
    return vf_select(vf_lt(a, vf_set(0x1p-23f)), vf_set(0), vf_with_sign_of(bounded, x));
}

/* The code of a value that is already rounded. */
static inline vf vf_hifloat8_encode(vf x) {
    const vf a = vf_abs(x);
    const vf exponent = vf_sub(vf_xor(vf_shift_right(a, 23), vf_set(0x1p23f)), vf_set(0x1p23f + 127));
    const vf fraction = vf_sub(vf_xor(vf_and(a, vf_set_bits(0x007fffff)), vf_set(1)), vf_set(1));
    const vf n = vf_abs(exponent);
    const vm to_1 = vf_le(n, vf_set(1)), to_3 = vf_le(n, vf_set(3)), to_7 = vf_le(n, vf_set(7));
    const vf steps = vf_select(to_3, vf_set(8), vf_select(to_7, vf_set(4), vf_set(2)));
    const vf near = vf_select(to_1, vf_set(8), vf_set(16));
    const vf base = vf_select(to_3, near, vf_select(to_7, vf_set(48), vf_set(80)));
    const vf below_one = vf_select(vf_lt(exponent, vf_set(0)), near, vf_set(0));
    const vf normal = vf_fma(vf_add(n, fraction), steps, vf_add(base, below_one));
    const vf denormal = vf_at_least(vf_set(0), vf_add(exponent, vf_set(23)));
    const vf finite = vf_select(vf_lt(exponent, vf_set(-15)), denormal, normal);
    const vf code = vf_select(vf_lt(vf_set(32768), a), vf_set(0x6f), finite);
    const vf sign = vf_select(vf_lt(x, vf_set(0)), vf_set(0x80), vf_set(0));
    return vf_select(vf_eq(x, x), vf_add(code, sign), vf_set(0x80));
}

static inline vf vf_hifloat8_decode(vf code) {
    const vm negative = vf_le(vf_set(0x80), code);
    const vf m = vf_sub(code, vf_select(negative, vf_set(0x80), vf_set(0)));
    const vm to_1 = vf_lt(m, vf_set(32)), to_3 = vf_lt(m, vf_set(64)), to_7 = vf_lt(m, vf_set(96));
    const vf step = vf_select(to_3, vf_set(0.125f), vf_select(to_7, vf_set(0.25f), vf_set(0.5f)));
    const vf near = vf_select(to_1, vf_set(8), vf_set(16));
    const vf base = vf_select(to_3, near, vf_select(to_7, vf_set(48), vf_set(80)));
    const vf far_half = vf_select(to_7, vf_set(80), vf_set(112));
    const vm below_one = vf_le(vf_select(to_3, vf_select(to_1, vf_set(24), vf_set(48)), far_half), m);
    const vf scaled = vf_mul(vf_sub(m, vf_add(base, vf_select(below_one, near, vf_set(0)))), step);
    const vf n = vf_floor(scaled);
    const vm denormal = vf_lt(m, vf_set(8));
    const vf exponent = vf_select(denormal, vf_sub(m, vf_set(23)), vf_select(below_one, vf_neg(n), n));
    const vf power = vf_shift_left(vf_add(exponent, vf_exponent_offset()), 23);
    const vf finite = vf_select(denormal, power, vf_fma(vf_sub(scaled, n), power, power));
    const vf a = vf_select(vf_eq(m, vf_set(0x6f)), vf_set_bits(0x7f800000), finite);
    const vf special = vf_select(negative, vf_set_bits(0x7fc00000), vf_set(0));
    return vf_select(vf_eq(m, vf_set(0)), special, vf_select(negative, vf_neg(a), a));
}

static inline vf vf_load_hifloat8(const uint8_t *from) {
    return vf_hifloat8_decode(vf_from_int(vi_load_uint8(from)));
}
static inline void vf_store_hifloat8(uint8_t *to, vf x) {
    vi_store_uint8(to, vi_truncate(vf_hifloat8_encode(x)));
}
static inline float hifloat8_widen(uint8_t code) { return vf_first(vf_hifloat8_decode(vf_set(code))); }

static inline uint8_t hifloat8_narrow(float x) {
    return (uint8_t)vf_first(vf_hifloat8_encode(vf_round_hifloat8(vf_set(x))));
}
