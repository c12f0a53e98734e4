/* What Helium adds to cortex_m4.h. */

#ifndef __ARM_FEATURE_MVE
#error "The cortex_m55 target needs Helium, as with -mcpu=cortex-m55 -mfloat-abi=hard."
#endif
#include <arm_mve.h>

/* Sixteen int8 that are neighbours along the depth. */
typedef int8x16_t byte_run;

/* Those from `count` on are 0, and are not read. */
static inline byte_run load_run(const void *from, ptrdiff_t count) {
    return count >= 16 ? vldrbq_s8(from) : vldrbq_z_s8(from, vctp8q((uint32_t)count));
}
static inline vi dot_runs(vi sum, byte_run a, byte_run b) { return vmladavaq_s8(sum, a, b); }
static inline byte_run set_run(uint8_t x) { return vdupq_n_s8((int8_t)x); }

static ALWAYS_INLINE void stage_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t stride, ptrdiff_t count) {
    const ptrdiff_t whole = stride == 1 ? count & -16 : 0;
#pragma GCC unroll 4
    for (ptrdiff_t i = 0; i < whole; i += 16) vstrbq_u8(to + i, vldrbq_u8(from + i));
    if (stride == 1 && whole < count) {
        const mve_pred16_t rest = vctp8q((uint32_t)(count - whole));
        vstrbq_p_u8(to + whole, vldrbq_z_u8(from + whole, rest), rest);
    }
    for (ptrdiff_t i = 0; stride != 1 && i < count; i++) to[i] = from[i * stride];
}

/* Each input as int8. The sums' starts make up for the zero point. */
static ALWAYS_INLINE void line_up_1x4(int8_t *lines, const uint8_t *row, ptrdiff_t count, int32_t zero,
                                      bool is_signed) {
    (void)zero;
#pragma GCC unroll 4
    for (ptrdiff_t k = 0; k < count; k += 16) {
        const byte_run run = load_run(row + k, count % 16 ? count - k : 16);
        vstrbq_s8(lines + k, is_signed ? run : veorq_s8(run, set_run(128)));
    }
}

/* In assembly, because gcc 12 neither advances a pointer with its load nor keeps the sums in even registers.
 */
static ALWAYS_INLINE const int8_t *multiply_1x4(int32_t *sums, const void *lines, const int8_t *weights,
                                                ptrdiff_t length) {
    __asm__("dls lr, %[turns]\n"
            "1:\n"
            "vldrb.8 q0, [%[lines]], #16\n"
            ".irp sum, %[a], %[b], %[c], %[d]\n"
            "vldrb.8 q1, [%[weights]], #16\n"
            "vmlava.s8 \\sum, q0, q1\n"
            ".endr\n"
            "le lr, 1b"
            : [a] "+&Te"(sums[0]), [b] "+&Te"(sums[1]), [c] "+&Te"(sums[2]), [d] "+&Te"(sums[3]),
              [lines] "+&r"(lines), [weights] "+&r"(weights)
            : [turns] "r"(length / 16)
            : "q0", "q1", "lr", "memory");
    return weights;
}

/* The same on bytes where they lie. The loop's last turn reads only as many as are left. */
static ALWAYS_INLINE const int8_t *multiply_row(int32_t *sums, const uint8_t *row, const int8_t *weights,
                                                ptrdiff_t length, bool is_signed) {
    if (is_signed && length % 16 == 0) return multiply_1x4(sums, row, weights, length);
    __asm__("dlstp.8 lr, %[length]\n"
            "1:\n"
            "vldrb.8 q0, [%[row]], #16\n"
            "veor q0, q0, %q[signs]\n"
            ".irp sum, %[a], %[b], %[c], %[d]\n"
            "vldrb.8 q1, [%[weights]], #16\n"
            "vmlava.s8 \\sum, q0, q1\n"
            ".endr\n"
            "letp lr, 1b"
            : [a] "+&Te"(sums[0]), [b] "+&Te"(sums[1]), [c] "+&Te"(sums[2]), [d] "+&Te"(sums[3]),
              [row] "+&r"(row), [weights] "+&r"(weights)
            : [length] "r"(length), [signs] "w"(set_run(is_signed ? 0 : 128))
            : "q0", "q1", "lr", "memory");
    return weights;
}

typedef int32x4_t vq;

static inline vq vq_set(int32_t x) { return vdupq_n_s32(x); }
static inline vq vq_load(const int32_t *from) { return vldrwq_s32(from); }
static inline vq vq_load_int8(const int8_t *from) { return vldrbq_s32(from); }
static inline vq vq_load_uint8(const uint8_t *from) { return (vq)vldrbq_u32(from); }
static inline void vq_store(int32_t *to, vq x) { vstrwq_s32(to, x); }

/* Sums that are in the core's registers. */
static ALWAYS_INLINE vq vq_of(const int32_t *sums) {
    vq x;
    __asm__("vmov %e0, %1, %2\nvmov %f0, %3, %4"
            : "=w"(x)
            : "r"(sums[0]), "r"(sums[1]), "r"(sums[2]), "r"(sums[3]));
    return x;
}

static inline vq vq_add(vq a, vq b) { return (vq)((uint32x4_t)a + (uint32x4_t)b); }
static inline vq vq_sub(vq a, vq b) { return (vq)((uint32x4_t)a - (uint32x4_t)b); }
static inline vq vq_mul(vq a, vq b) { return (vq)((uint32x4_t)a * (uint32x4_t)b); }
static inline vq vq_max(vq a, vq b) { return vmaxq_s32(a, b); }
static inline vq vq_min(vq a, vq b) { return vminq_s32(a, b); }

/* Helium rounds halves up, so a negative number first loses 1, unless it is not shifted. */
static inline vq vq_rescale(vq x, vq multiplier, vq places) {
    const vq high = vqrdmulhq_s32(x, multiplier), shift = vnegq_s32(places);
    return vrshlq_s32(vqaddq_s32(high, vshrq_n_s32(vandq_s32(high, shift), 31)), shift);
}

static inline vq vq_rescale_down(vq x, vq multiplier, vq places) {
    const vq high = vqrdmulhq_s32(x, multiplier);
    return vrshlq_s32(vq_add(high, high >> 31), -places);
}

static inline void vq_store_uint8(uint8_t *to, vq x) { vstrbq_u32(to, (uint32x4_t)x); }
static inline void vq_store_int8(int8_t *to, vq x) { vstrbq_s32(to, x); }

static inline void vq_store_clamped_uint8(uint8_t *to, vq x) {
    vq_store_uint8(to, vq_min(vq_max(x, vq_set(0)), vq_set(255)));
}

static inline void vq_store_clamped_int8(int8_t *to, vq x) {
    vq_store_int8(to, vq_min(vq_max(x, vq_set(-128)), vq_set(127)));
}

static ALWAYS_INLINE vq vq_add_products(vq sums, const uint8_t *inputs, const int8_t *weights, int32_t zero) {
    const vq x = vq_load_uint8(inputs);
    return vq_add(sums, vq_mul(zero ? vq_sub(x, vq_set(zero)) : x, vq_load_int8(weights)));
}
