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
