/* What Arm's DSP extension replaces in generic.h. */

#if !defined(__ARM_FEATURE_SIMD32) || !defined(__ARMEL__)
#error "This target needs a compiler for a Cortex-M: add --no_compile, then use arm-none-eabi-gcc with -mcpu."
#endif
#ifndef __clang__ /* gcc would move loads so far ahead that the sums lose their registers */
#pragma GCC optimize("no-schedule-insns")
#endif
#include <arm_acle.h>

static inline vi vi_dot_words(vi sums, vi a, vi b) {
    __asm__("smlad %0, %1, %2, %3" : "=r"(sums) : "r"(a), "r"(b), "r"(sums));
    return sums;
}
static inline vi vi_add_words(vi a, vi b) { return __sadd16(a, b); }
static inline vi vi_sub_words(vi a, vi b) { return __ssub16(a, b); }
static inline vi vi_even_bytes(vi x) { return __sxtb16(x); }
static inline vi vi_odd_bytes(vi x) {
    __asm__("sxtb16 %0, %1, ror #8" : "=r"(x) : "r"(x));
    return x;
}
static inline vi vi_max_bytes(vi a, vi b) { return vi_add(b, (vi)__uqsub8((uint32_t)a, (uint32_t)b)); }

static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    partial = vi_dot_words(partial, vi_even_bytes(levels), vi_even_bytes(inputs));
    return vi_dot_words(partial, vi_odd_bytes(levels), vi_odd_bytes(inputs));
}

/* The M4's FPU has no instruction for rintf. */
static inline vi vi_nearest(vf x) {
#ifdef __ARM_FP
    __asm__("vcvtr.s32.f32 %0, %1" : "=t"(x) : "t"(x));
    return vi_bits(x);
#else
    return (vi)__builtin_rintf(x);
#endif
}

static inline void vi_store_clamped_uint8(uint8_t *to, vi x) { *to = (uint8_t)__usat(x, 8); }
static inline void vi_store_clamped_int8(int8_t *to, vi x) { *to = (int8_t)__ssat(x, 8); }

/* As vi_rescale, for a multiplier from 2^30 up and 1 to 32 places. Twice the multiplier wraps, which adding x
   undoes. The last bit that is shifted out rounds, once a negative number has lost 1. */
static inline vi vi_rescale_down(vi x, vi multiplier, vi places) {
    __asm__("smmlar %0, %0, %1, %0\nadd %0, %0, %0, asr #31\nasrs %0, %0, %2\nadc %0, %0, #0"
            : "+&r"(x)
            : "r"(2 * (uint32_t)multiplier), "r"(places)
            : "cc");
    return x;
}

/* Layers that go pixel by pixel. A line_up takes `count` inputs of each pixel, a multiple of 4. A multiply
   adds the products of `length` of them with one panel to `sums`, pixel by pixel, and gives the next panel.
 */

/* The even bytes or the odd ones, each less the zero point, as two words. */
static ALWAYS_INLINE vi centred_words(vi bytes, bool odd, int32_t zero, bool is_signed) {
    const uint32_t offsets = (uint16_t)-zero * 0x10001u;
    vi words;
    if (zero == 0 && !is_signed && odd)
        __asm__("uxtb16 %0, %1, ror #8" : "=r"(words) : "r"(bytes));
    else if (zero == 0 && !is_signed)
        __asm__("uxtb16 %0, %1" : "=r"(words) : "r"(bytes));
    else if (is_signed && odd)
        __asm__("sxtab16 %0, %1, %2, ror #8" : "=r"(words) : "r"(offsets), "r"(bytes));
    else if (is_signed)
        __asm__("sxtab16 %0, %1, %2" : "=r"(words) : "r"(offsets), "r"(bytes));
    else if (odd)
        __asm__("uxtab16 %0, %1, %2, ror #8" : "=r"(words) : "r"(offsets), "r"(bytes));
    else
        __asm__("uxtab16 %0, %1, %2" : "=r"(words) : "r"(offsets), "r"(bytes));
    return words;
}

/* For every four inputs: the even ones of each pixel, and then the odd ones. */
static ALWAYS_INLINE void line_up_2x2(vi *lines, const uint8_t *first, const uint8_t *second, ptrdiff_t count,
                                      int32_t zero, bool is_signed) {
#pragma GCC unroll 2
    for (ptrdiff_t k = 0; k < count; k += 4, lines += 4) {
        const vi one = vi_load_bytes(first + k), other = vi_load_bytes(second + k);
        lines[0] = centred_words(one, false, zero, is_signed);
        lines[1] = centred_words(other, false, zero, is_signed);
        lines[2] = centred_words(one, true, zero, is_signed);
        lines[3] = centred_words(other, true, zero, is_signed);
    }
}

/* A word of weights has two columns in turn, for two even inputs or for two odd ones. The loops are in
   assembly because they need nearly every register, and gcc 12 neither pairs their loads nor keeps the sums.
 */
static ALWAYS_INLINE const int8_t *multiply_2x2(int32_t *sums, const void *lines, const int8_t *weights,
                                                ptrdiff_t length) {
    const int8_t *const end = weights + 2 * length;
    vi even, odd, column, first, second;
    __asm__("1:\n"
            ".rept 2\n"
            "ldrd %[even], %[odd], [%[weights]], #8\n"
            ".irp word, %[even], %[odd]\n"
            "ldrd %[first], %[second], [%[lines]], #8\n"
            "sxtb16 %[column], \\word\n"
            "smlad %[a], %[first], %[column], %[a]\n"
            "smlad %[c], %[second], %[column], %[c]\n"
            "sxtb16 %[column], \\word, ror #8\n"
            "smlad %[b], %[first], %[column], %[b]\n"
            "smlad %[d], %[second], %[column], %[d]\n"
            ".endr\n"
            ".endr\n"
            "cmp %[weights], %[end]\n"
            "bne 1b"
            : [a] "+&r"(sums[0]), [b] "+&r"(sums[1]), [c] "+&r"(sums[2]), [d] "+&r"(sums[3]),
              [lines] "+&r"(lines), [weights] "+&r"(weights), [even] "=&r"(even), [odd] "=&r"(odd),
              [column] "=&r"(column), [first] "=&r"(first), [second] "=&r"(second)
            : [end] "r"(end)
            : "cc", "memory");
    return weights;
}

/* One pixel by four columns. It reads the bytes where they lie, so the sums' starts make up for the zero
 * point.
 */
static ALWAYS_INLINE const int8_t *multiply_row(int32_t *sums, const uint8_t *row, const int8_t *weights,
                                                ptrdiff_t length, bool is_signed) {
    const uint8_t *const end = row + length;
    vi even, odd, column, first, second;
#define ROW_LOOP(words, widen)                                                                               \
    __asm__("1:\n"                                                                                           \
            ".rept " words "\n"                                                                              \
            "ldr %[second], [%[row]], #4\n" widen " %[first], %[second]\n" widen                             \
            " %[second], %[second], ror #8\n"                                                                \
            "ldrd %[even], %[odd], [%[weights]], #8\n"                                                       \
            "sxtb16 %[column], %[even]\nsmlad %[a], %[first], %[column], %[a]\n"                             \
            "sxtb16 %[column], %[even], ror #8\nsmlad %[b], %[first], %[column], %[b]\n"                     \
            "sxtb16 %[column], %[odd]\nsmlad %[a], %[second], %[column], %[a]\n"                             \
            "sxtb16 %[column], %[odd], ror #8\nsmlad %[b], %[second], %[column], %[b]\n"                     \
            "ldrd %[even], %[odd], [%[weights]], #8\n"                                                       \
            "sxtb16 %[column], %[even]\nsmlad %[c], %[first], %[column], %[c]\n"                             \
            "sxtb16 %[column], %[even], ror #8\nsmlad %[d], %[first], %[column], %[d]\n"                     \
            "sxtb16 %[column], %[odd]\nsmlad %[c], %[second], %[column], %[c]\n"                             \
            "sxtb16 %[column], %[odd], ror #8\nsmlad %[d], %[second], %[column], %[d]\n"                     \
            ".endr\n"                                                                                        \
            "cmp %[row], %[end]\n"                                                                           \
            "bne 1b"                                                                                         \
            : [a] "+&r"(sums[0]), [b] "+&r"(sums[1]), [c] "+&r"(sums[2]), [d] "+&r"(sums[3]),                \
              [row] "+&r"(row), [weights] "+&r"(weights), [even] "=&r"(even), [odd] "=&r"(odd),              \
              [column] "=&r"(column), [first] "=&r"(first), [second] "=&r"(second)                           \
            : [end] "r"(end)                                                                                 \
            : "cc", "memory")
    if (length % 16 == 0 && is_signed)
        ROW_LOOP("4", "sxtb16");
    else if (length % 16 == 0)
        ROW_LOOP("4", "uxtb16");
    else if (is_signed)
        ROW_LOOP("1", "sxtb16");
    else
        ROW_LOOP("1", "uxtb16");
#undef ROW_LOOP
    return weights;
}

/* Four int32, of neighbouring channels. */
typedef struct {
    int32_t a, b, c, d;
} vq;

static inline vq vq_load(const int32_t *from) { return (vq){from[0], from[1], from[2], from[3]}; }
static inline void vq_store(int32_t *to, vq x) { to[0] = x.a, to[1] = x.b, to[2] = x.c, to[3] = x.d; }

/* Each channel gains its input, less the zero point, times its weight. */
static ALWAYS_INLINE vq vq_add_products(vq sums, const uint8_t *inputs, const int8_t *weights, int32_t zero) {
    const vi x = vi_load_bytes(inputs), w = vi_load_bytes(weights);
    __asm__("smlabb %0, %2, %3, %0\nsmlatt %1, %2, %3, %1"
            : "+&r"(sums.a), "+r"(sums.c)
            : "r"(centred_words(x, false, zero, false)), "r"(vi_even_bytes(w)));
    __asm__("smlabb %0, %2, %3, %0\nsmlatt %1, %2, %3, %1"
            : "+&r"(sums.b), "+r"(sums.d)
            : "r"(centred_words(x, true, zero, false)), "r"(vi_odd_bytes(w)));
    return sums;
}
