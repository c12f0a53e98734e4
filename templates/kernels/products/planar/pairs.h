/* Integers in the planes of a convolution with few filters: each element is two channels, as int16. */

/* The second channel lies `apart` bytes after the first. */
static inline void stage_pairs(int32_t *to, const uint8_t *from, ptrdiff_t apart, ptrdiff_t stride,
                               ptrdiff_t count, uint8_t zero) {
    const ptrdiff_t whole = stride == 1 ? count - count % LANES : 0;
    for (ptrdiff_t i = 0; i < whole; i += LANES)
        vi_store(to + i, vi_sub_words(vi_load_pairs(from + i, from + i + apart), vi_set(zero * 0x10001)));
#pragma GCC unroll 4
    for (ptrdiff_t i = whole; i < count; i++)
        to[i] = (from[i * stride + apart] - zero) * 0x10000 | (uint16_t)(from[i * stride] - zero);
}

static inline void stage_zero_pairs(int32_t *to, ptrdiff_t count) { fill_bytes((uint8_t *)to, 4 * count, 0); }
