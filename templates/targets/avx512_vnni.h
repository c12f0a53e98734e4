/* What AVX-512 VNNI adds to avx512.h, or replaces in it. */

static inline vi vi_dot_bytes(vi sums, vi a, vi b) {
    return (vi)INTRINSIC(_mm512_dpbusd_epi32((__m512i)sums, (__m512i)a, (__m512i)b),
                         vpdpbusd_v16si(sums, a, b));
}
static inline vi vi_dot_words(vi sums, vi a, vi b) {
    return (vi)INTRINSIC(_mm512_dpwssd_epi32((__m512i)sums, (__m512i)a, (__m512i)b),
                         vpdpwssd_v16si(sums, a, b));
}
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    return vi_dot_bytes(partial, levels, inputs);
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vi_add(sums, partial * factor);
}
