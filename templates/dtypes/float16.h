/* IEEE 754's half precision. The vector forms go lane by lane, for a target with no instructions for it. */

static inline float float16_widen(uint16_t half) {
    const uint32_t sign = (uint32_t)(half & 0x8000) << 16, rest = half & 0x7fff;
    if (rest >= 0x7c00) return f32_from_bits(sign | 0x7f800000 | rest << 13);
    if (rest < 0x0400) return f32_from_bits(sign | f32_bits((float)rest * 0x1p-24f));
    return f32_from_bits(sign | ((rest << 13) + 0x38000000));
}

/* To nearest, ties to even. */
static inline uint16_t float16_narrow(float x) {
    const uint32_t sign = f32_bits(x) >> 16 & 0x8000, rest = f32_bits(x) & 0x7fffffff;
    if (rest > 0x7f800000) return (uint16_t)(sign | 0x7e00 | (rest >> 13 & 0x3ff));
    if (rest >= 0x477ff000) return (uint16_t)(sign | 0x7c00);
    /* Adding a half leaves a denormal's bits, rounded, at the bottom of the mantissa. */
    if (rest < 0x38800000) return (uint16_t)(sign | (f32_bits(f32_from_bits(rest) + 0.5f) & 0x7ff));
    return (uint16_t)(sign | (rest - 0x38000000 + 0xfff + (rest >> 13 & 1)) >> 13);
}

static inline vf vf_round_float16(vf x) {
    float lanes[LANES];
    vf_store(lanes, x);
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = float16_widen(float16_narrow(lanes[lane]));
    return vf_load(lanes);
}

static inline vf vf_load_float16(const uint16_t *from) {
    float lanes[LANES];
    for (int lane = 0; lane < LANES; lane++) lanes[lane] = float16_widen(from[lane]);
    return vf_load(lanes);
}

static inline void vf_store_float16(uint16_t *to, vf x) {
    float lanes[LANES];
    vf_store(lanes, x);
    for (int lane = 0; lane < LANES; lane++) to[lane] = float16_narrow(lanes[lane]);
}
