/* Levels that are packed in words, and inputs that are quantised to meet them. */

static ALWAYS_INLINE vi vi_field(vi words, int shift, int32_t mask) {
    return vi_and(vi_bits(vf_shift_right(vf_from_bits(words), shift)), vi_set(mask));
}

/* A word's first four levels are in the lowest bits of its bytes, the next four above those, and so on. */
static ALWAYS_INLINE vf vf_dequantised(vi words, int place, int bits, vf zero, vf scale) {
    const vi level = vi_field(words, place % 4 * 8 + place / 4 * bits, (1 << bits) - 1);
    return vf_mul(vf_sub(vf_from_int(level), zero), scale);
}

static ALWAYS_INLINE vi vi_swapped(vi x, int32_t distance) {
    static const int32_t places[] = {0, 1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12, 13, 14, 15};
    return vi_bits(vf_permute(vf_from_bits(x), vi_xor(vi_load(places), vi_set(distance))));
}

/* Writes the scale of `count` values as float32, after room for as many int8, and then 1 over it, or else 0.
   A value that is not finite makes the scale so. */
static ALWAYS_INLINE void measure_block(int32_t *to, const float *values, ptrdiff_t count) {
    vi sizes = vi_set(0);
#pragma GCC unroll 4
    for (ptrdiff_t at = 0; at < count; at += LANES)
        sizes = vi_max(sizes, vi_and(vi_bits(vf_load(values + at)), vi_set(INT32_MAX)));
#pragma GCC unroll 4
    for (int32_t distance = LANES / 2; distance > 0; distance /= 2)
        sizes = vi_max(sizes, vi_swapped(sizes, distance));
    const vf largest = vf_from_bits(sizes);
    const vf inverse = vf_masked(vf_lt(vf_set(0x1p-120f), largest), vf_div(vf_set(127), largest));
    to[count / 4] = (int32_t)f32_bits(vf_first(vf_div(largest, vf_set(127))));
    to[count / 4 + 1] = (int32_t)f32_bits(vf_first(inverse));
}

/* After measure_block, writes `count` int8 from -127 to 127, and after the scale their sum times minus the
 * factor. */
static ALWAYS_INLINE void quantise_block(int32_t *to, const float *values, ptrdiff_t count, float factor) {
    const vf inverse = vf_from_bits(vi_set(to[count / 4 + 1]));
    const vm is_usable = vf_lt(vf_set(0), inverse);
    vi sum = vi_set(0);
#pragma GCC unroll 4
    for (ptrdiff_t at = 0; at < count; at += LANES) {
        const vi levels = vi_nearest(vf_masked(is_usable, vf_mul(vf_load(values + at), inverse)));
        vi_store_clamped_int8((int8_t *)to + at, levels);
        sum = vi_sub(sum, levels);
    }
#pragma GCC unroll 4
    for (int32_t distance = LANES / 2; distance > 0; distance /= 2)
        sum = vi_add(sum, vi_swapped(sum, distance));
    to[count / 4 + 1] = (int32_t)f32_bits(vf_first(vf_mul(vf_from_int(sum), vf_set(factor))));
}
