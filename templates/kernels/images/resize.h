/* The two pixels that an output mixes along an axis, and their weights in 2048ths. */
typedef struct {
    int32_t first, second, first_weight, second_weight;
} linear_taps;

/* Each rounding is that of OpenCV's 8-bit INTER_LINEAR.
   Beyond the edge it takes one column whole, but mixes a row with itself, which rounds differently. */
static inline linear_taps taps_at(ptrdiff_t place, ptrdiff_t resized, ptrdiff_t size, bool is_column) {
    const float centre =
        (float)(f64_unfused(((double)place + 0.5) * (1 / ((double)resized / (double)size))) - 0.5);
    const ptrdiff_t before = (ptrdiff_t)__builtin_floorf(centre);
    const float share = is_column && (before < 0 || before >= size - 1) ? 0 : centre - (float)before;
    return (linear_taps){(int32_t)least(most(before, 0), size - 1), (int32_t)least(before + 1, size - 1),
                         (int32_t)__builtin_rintf((1 - share) * 2048),
                         (int32_t)__builtin_rintf(share * 2048)};
}

/* One channel of a row of RGB pixels, in 128ths. */
static inline int16_t mix_columns(const uint8_t *channel, linear_taps taps) {
    const int32_t first = channel[3 * taps.first], second = channel[3 * taps.second];
    return (int16_t)((first * taps.first_weight + second * taps.second_weight) >> 4);
}

static inline uint8_t mix_rows(int16_t upper, int16_t lower, linear_taps taps) {
    return (uint8_t)(((upper * taps.first_weight >> 16) + (lower * taps.second_weight >> 16) + 2) >> 2);
}

static inline void mix_row_of_columns(int16_t *to, const uint8_t *row, const linear_taps *columns,
                                      ptrdiff_t count, bool is_bgr) {
    for (ptrdiff_t x = 0; x < count; x++, to += 3) {
        const linear_taps taps = columns[x];
        to[is_bgr ? 2 : 0] = mix_columns(row, taps);
        to[1] = mix_columns(row + 1, taps);
        to[is_bgr ? 0 : 2] = mix_columns(row + 2, taps);
    }
}

static inline void mix_whole_rows(uint8_t *to, const int16_t *upper, const int16_t *lower, linear_taps taps,
                                  ptrdiff_t count) {
    const ptrdiff_t whole = count - count % LANES;
    for (ptrdiff_t i = 0; i < whole; i += LANES) {
        const vi first =
            vi_shift_right(vi_mul(vi_load_int16(upper + i), vi_set(taps.first_weight)), vi_set(16));
        const vi second =
            vi_shift_right(vi_mul(vi_load_int16(lower + i), vi_set(taps.second_weight)), vi_set(16));
        vi_store_uint8(to + i, vi_shift_right(vi_add(vi_add(first, second), vi_set(2)), vi_set(2)));
    }
    for (ptrdiff_t i = whole; i < count; i++) to[i] = mix_rows(upper[i], lower[i], taps);
}

/* Each rounding is that of OpenCV's INTER_NEAREST. */
static inline ptrdiff_t nearest_at(ptrdiff_t place, ptrdiff_t resized, ptrdiff_t size) {
    return least((ptrdiff_t)((double)place * (1 / ((double)resized / (double)size))), size - 1);
}
