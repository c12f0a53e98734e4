/* Magnitudes of floats as integers, which keep their order and put NaN last. */
static ALWAYS_INLINE vi magnitude_bits(vf x) { return vi_and(vi_bits(x), vi_set(INT32_MAX)); }

static ALWAYS_INLINE float largest_magnitude(vi magnitudes) {
    int32_t each[LANES], largest = 0;
    vi_store(each, magnitudes);
    for (int lane = 0; lane < LANES; lane++) largest = each[lane] > largest ? each[lane] : largest;
    return f32_from_bits((uint32_t)largest);
}
