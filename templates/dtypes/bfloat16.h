/* bfloat16: the high 16 bits of a float32. */

static inline float bfloat16_widen(uint16_t half) { return f32_from_bits((uint32_t)half << 16); }

/* To nearest, ties to even. */
static inline uint16_t bfloat16_narrow(float x) {
    const uint32_t bits = f32_bits(x);
    return (uint16_t)(x != x ? bits >> 16 | 0x40 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16);
}

static inline vf vf_round_bfloat16(vf x) {
    const vi odd = vi_and(vi_bits(vf_shift_right(x, 16)), vi_set(1));
    const vi raised = vi_add(vi_add(vi_bits(x), odd), vi_set(0x7fff));
    const vi quiet = vi_or(vi_bits(x), vi_set(0x400000));
    return vf_from_bits(vi_and(vi_select(vf_eq(x, x), raised, quiet), vi_set(-0x10000)));
}

static inline vf vf_load_bfloat16(const uint16_t *from) {
    return vf_shift_left(vf_from_bits(vi_load_uint16(from)), 16);
}

/* x is already rounded. */
static inline void vf_store_bfloat16(uint16_t *to, vf x) {
    vi_store_uint16(to, vi_bits(vf_shift_right(x, 16)));
}
