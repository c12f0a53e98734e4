/* What Arm's dot products replace in neon.h.
   They are in assembly, as <arm_neon.h> may declare them only for a compiler's flag. */

static inline vi vi_dot_signed_bytes(vi sums, vi a, vi b) {
    __asm__("sdot %0.4s, %1.16b, %2.4b[0]" : "+w"(sums) : "w"(b), "w"(vf_first(vf_from_bits(a))));
    return sums;
}
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    __asm__("sdot %0.4s, %1.16b, %2.16b" : "+w"(partial) : "w"(levels), "w"(inputs));
    return partial;
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vmlaq_n_s32(sums, partial, factor);
}
