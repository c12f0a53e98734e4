/* HiFloat8, written against the vector vocabulary. The further the exponent E is from 0, the fewer mantissa
   bits it leaves: 3 up to |E| = 3, 2 up to 7, 1 up to 15, and none from -16 down to -22. */

/* To nearest, ties away from zero. There is only one zero. Adding a number whose last place is the step
   rounds to that step, which doubles with each bit that |E| takes. */
static ALWAYS_INLINE vf vf_round_hifloat8(vf x) {
    const vf infinity = vf_set_bits(0x7f800000);
    const vi exponent = vi_sub(vi_bits(vf_and(x, infinity)), vi_set(127 << 23));
    const vf widening = vf_at_least(vf_set(0x1p24f), vf_and(vf_from_int(exponent), infinity));
    /* The step times 2^27, and then times 1.5 * 2^23. */
    const vi step = vi_max(vi_add(exponent, vi_bits(widening)), vi_bits(vf_set(0x1p5f)));
    const vf adder = vf_from_bits(vi_add(step, vi_set(-(4 << 23) + (1 << 22))));
    /* A tie grows by its last place, and what lies just below one is cut short so as not to reach it. */
    const vf rounded =
        vf_sub(vf_fma(vf_and(x, vf_set_bits(0xfffffffc)), vf_set(0x1.000002p0f), adder), adder);
    return vf_select(vf_lt(vf_abs(x), vf_set(40960)), rounded, vf_mul(x, infinity));
}

/* A magnitude's rank among all, doubled and plus 1, if every one from 2^E, of rank `first`, had that many
 * bits. */
static ALWAYS_INLINE vi hifloat8_half_steps(vf a, int bits, int E, int first) {
    return vi_add(vi_bits(vf_shift_right(a, 22 - bits)), vi_set(2 * first + 1 - ((127 + E) << (bits + 1))));
}

/* It rounds as well. Infinity has the rank after 32768, and NaN the code that -0 would have. */
static ALWAYS_INLINE vi vi_hifloat8_code(vf x) {
    /* Of every eighth rank. The seven after it differ from that in their last three bits. */
    static const uint8_t codes[16] = {0,    0x7e, 0x76, 0x5c, 0x54, 0x38, 0x30, 0x18,
                                      0x08, 0x10, 0x20, 0x28, 0x40, 0x48, 0x60, 0x68};
    const vf a = vf_at_least(vf_set(0x1p-22f), vf_abs(x));
    vi halves = hifloat8_half_steps(a, 3, -3, 40);
    halves = vi_min(vi_max(halves, hifloat8_half_steps(a, 2, -7, 24)), hifloat8_half_steps(a, 2, 4, 96));
    halves = vi_min(vi_max(halves, hifloat8_half_steps(a, 1, -15, 8)), hifloat8_half_steps(a, 1, 8, 112));
    halves = vi_min(vi_max(halves, hifloat8_half_steps(a, 0, -22, 1)), vi_set(255));
    const vi last_three = vi_and(vi_shift_right_signed(halves, 1), vi_set(7));
    const vi code = vi_xor(vi_one_of_16(codes, vi_shift_right_signed(halves, 4)), last_three);
    const vf magnitude = vf_masked(vf_le(vf_set(0x1p-23f), vf_abs(x)), vf_from_bits(code));
    const vf sign = vf_masked(vf_lt(vf_set(-0x1p-23f), x), vf_set_bits(0x80));
    return vi_xor(vi_bits(magnitude), vi_xor(vi_bits(sign), vi_set(0x80)));
}

/* The code is an int8. */
static ALWAYS_INLINE vf vf_hifloat8_value(vi code) {
    /* Each eight codes in a row share these. Their last three bits, with some flipped where E falls as they
       rise, count up from the lowest exponent, here plus 23, in steps of 2^-(mantissa bits). */
    static const uint8_t flips[16] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 0, 0, 6, 6};
    static const uint8_t exponents[16] = {0, 23, 24, 22, 25, 26, 21, 20, 27, 29, 18, 16, 31, 35, 12, 8};
    static const uint8_t mantissa_bits[16] = {0, 3, 3, 3, 3, 3, 3, 3, 2, 2, 2, 2, 1, 1, 1, 1};
    const vi eight = vi_and(vi_shift_right_signed(code, 3), vi_set(15));
    const vi count = vi_and(vi_xor(code, vi_one_of_16(flips, eight)), vi_set(7));
    const vi steps =
        vi_shift_right(vi_bits(vf_shift_left(vf_from_bits(count), 23)), vi_one_of_16(mantissa_bits, eight));
    const vf lowest = vf_shift_left(vf_from_bits(vi_one_of_16(exponents, eight)), 23);
    const vf small = vf_from_bits(vi_add(vi_bits(lowest), steps));
    const vf scale = vf_xor(vf_and(vf_from_bits(code), vf_set(-0.0f)), vf_set(0x1p104f));
    const vf value =
        vf_mul(vf_select(vf_eq(small, vf_set(49152 * 0x1p-104f)), vf_set(0x1p104f), small), scale);
    return vf_select(vi_eq(code, vi_set(-128)), vf_set_bits(0x7fc00000), value);
}

static ALWAYS_INLINE vf vf_load_hifloat8(const uint8_t *from) {
    return vf_hifloat8_value(vi_load_int8((const int8_t *)from));
}
static ALWAYS_INLINE void vf_store_hifloat8(uint8_t *to, vf x) { vi_store_uint8(to, vi_hifloat8_code(x)); }

/* Widens the start of a run, and gives how many it has done. A target may have a faster way for that. */
static inline ptrdiff_t widen_run_hifloat8(float *to, const uint8_t *from, ptrdiff_t count) {
    const ptrdiff_t whole = count - count % LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES) vf_store(to + i, vf_load_hifloat8(from + i));
    return whole;
}

static inline float hifloat8_widen(uint8_t code) { return vf_first(vf_hifloat8_value(vi_set((int8_t)code))); }

static inline uint8_t hifloat8_narrow(float x) {
    return (uint8_t)vf_first(vf_from_int(vi_hifloat8_code(vf_set(x))));
}
