/* The vector vocabulary in Arm's Advanced SIMD. generic.h gives each primitive's meaning. */

#ifndef __AARCH64EL__
#error "The neon target needs a compiler for 64-bit Arm, as in --cc aarch64-linux-gnu-gcc."
#endif
#include <arm_neon.h>

typedef float32x4_t vf;
typedef int32x4_t vi;
typedef uint32x4_t vm;

static inline uint32x4_t raw_bits(vf x) { return vreinterpretq_u32_f32(x); }
static inline vf from_raw_bits(uint32x4_t x) { return vreinterpretq_f32_u32(x); }
static inline uint32x4_t as_unsigned(vi x) { return vreinterpretq_u32_s32(x); }
static inline vi as_signed(uint32x4_t x) { return vreinterpretq_s32_u32(x); }

static inline vf vf_set(float x) { return vdupq_n_f32(x); }
static inline float vf_first(vf x) { return vgetq_lane_f32(x, 0); }
static inline vf vf_load(const float *from) { return vld1q_f32(from); }
static inline void vf_store(float *to, vf x) { vst1q_f32(to, x); }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    if (lanes >= 4) return vld1q_f32(from);
    return (vf){lanes > 0 ? from[0] : 0, lanes > 1 ? from[1] : 0, lanes > 2 ? from[2] : 0, 0};
}

static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    if (lanes >= 4) {
        vst1q_f32(to, x);
        return;
    }
    if (lanes > 0) to[0] = vgetq_lane_f32(x, 0);
    if (lanes > 1) to[1] = vgetq_lane_f32(x, 1);
    if (lanes > 2) to[2] = vgetq_lane_f32(x, 2);
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return (vf){from[0], from[stride], from[2 * stride], from[3 * stride]};
}

static inline vf vf_load_float16(const uint16_t *from) {
    return vcvt_f32_f16(vreinterpret_f16_u16(vld1_u16(from)));
}
static inline void vf_store_float16(uint16_t *to, vf x) {
    vst1_u16(to, vreinterpret_u16_f16(vcvt_f16_f32(x)));
}
static inline vf vf_round_float16(vf x) { return vcvt_f32_f16(vcvt_f16_f32(x)); }

static inline vf vf_load_bfloat16(const uint16_t *from) {
    return from_raw_bits(vshll_n_u16(vld1_u16(from), 16));
}

static inline vf vf_round_bfloat16(vf x) {
    const uint32x4_t odd = vandq_u32(vshrq_n_u32(raw_bits(x), 16), vdupq_n_u32(1));
    const uint32x4_t raised = vaddq_u32(vaddq_u32(raw_bits(x), odd), vdupq_n_u32(0x7fff));
    return vf_and(from_raw_bits(vornq_u32(raised, vf_eq(x, x))), vf_set_bits(0xffff0000));
}

static inline void vf_store_bfloat16(uint16_t *to, vf x) { vst1_u16(to, vshrn_n_u32(raw_bits(x), 16)); }

static inline vf vf_add(vf a, vf b) { return vaddq_f32(a, b); }
static inline vf vf_sub(vf a, vf b) { return vsubq_f32(a, b); }

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline vf vf_unfused(vf x) {
#ifdef __clang__
    __asm__("" : "+w"(x));
#endif
    return x;
}

static inline vf vf_mul(vf a, vf b) { return vf_unfused(vmulq_f32(a, b)); }
static inline vf vf_div(vf a, vf b) { return vf_unfused(vdivq_f32(a, b)); }
static inline vf vf_fma(vf a, vf b, vf c) { return vfmaq_f32(c, a, b); }
static inline vf vf_sqrt(vf x) { return vsqrtq_f32(x); }
static inline vf vf_floor(vf x) { return vrndmq_f32(x); }
static inline vf vf_ceil(vf x) { return vrndpq_f32(x); }
static inline vf vf_round(vf x) { return vrndnq_f32(x); }
/* Not FMAX, which treats NaN and -0 unlike the other targets. */
static inline vf vf_at_least(vf bound, vf x) { return vf_select(vf_lt(x, bound), bound, x); }
/* Not FMIN, which treats NaN and -0 unlike the other targets. */
static inline vf vf_at_most(vf bound, vf x) { return vf_select(vf_lt(bound, x), bound, x); }

static inline vf vf_set_bits(uint32_t bits) { return from_raw_bits(vdupq_n_u32(bits)); }
static inline vf vf_and(vf a, vf b) { return from_raw_bits(vandq_u32(raw_bits(a), raw_bits(b))); }
static inline vf vf_xor(vf a, vf b) { return from_raw_bits(veorq_u32(raw_bits(a), raw_bits(b))); }
static inline vf vf_shift_left(vf x, int places) { return from_raw_bits(raw_bits(x) << places); }
static inline vf vf_shift_right(vf x, int places) { return from_raw_bits(raw_bits(x) >> places); }

static inline vm vf_eq(vf a, vf b) { return vceqq_f32(a, b); }
static inline vm vf_lt(vf a, vf b) { return vcltq_f32(a, b); }
static inline vm vf_le(vf a, vf b) { return vcleq_f32(a, b); }
static inline vf vf_select(vm mask, vf a, vf b) { return vbslq_f32(mask, a, b); }
static inline vf vf_masked(vm mask, vf x) { return from_raw_bits(vandq_u32(mask, raw_bits(x))); }
static inline vm vm_set(bool x) { return vdupq_n_u32(x ? 0xffffffff : 0); }
static inline vm vm_and(vm a, vm b) { return vandq_u32(a, b); }
static inline vm vm_or(vm a, vm b) { return vorrq_u32(a, b); }
static inline vm vm_xor(vm a, vm b) { return veorq_u32(a, b); }
static inline bool vm_any(vm x) { return vmaxvq_u32(x) != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }
static inline void vm_store(uint8_t *to, vm x) { vi_store_uint8(to, as_signed(vshrq_n_u32(x, 31))); }

static inline uint8x8_t load_four_bytes(const void *from) {
    uint32_t bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return vcreate_u8(bytes);
}

static inline vi vi_set(int32_t x) { return vdupq_n_s32(x); }
static inline vi vi_load(const int32_t *from) { return vld1q_s32(from); }
static inline vi vi_load_int8(const int8_t *from) {
    return vmovl_s16(vget_low_s16(vmovl_s8(vreinterpret_s8_u8(load_four_bytes(from)))));
}
static inline vi vi_load_uint8(const uint8_t *from) {
    return as_signed(vmovl_u16(vget_low_u16(vmovl_u8(load_four_bytes(from)))));
}
static inline vi vi_load_int16(const int16_t *from) { return vmovl_s16(vld1_s16(from)); }
static inline vi vi_load_uint16(const uint16_t *from) { return as_signed(vmovl_u16(vld1_u16(from))); }
static inline vi vi_load_int64(const int64_t *from) {
    return vmovn_high_s64(vmovn_s64(vld1q_s64(from)), vld1q_s64(from + 2));
}
static inline vi vi_load_saturated(const int64_t *from) {
    return vqmovn_high_s64(vqmovn_s64(vld1q_s64(from)), vld1q_s64(from + 2));
}

static inline int64x2_t low_lanes(vi x) { return vmovl_s32(vget_low_s32(x)); }
static inline int64x2_t high_lanes(vi x) { return vmovl_high_s32(x); }
static inline void vi_store(int32_t *to, vi x) { vst1q_s32(to, x); }
static inline void vi_store_uint16(uint16_t *to, vi x) { vst1_u16(to, vmovn_u32(as_unsigned(x))); }

static inline void store_four_bytes(void *to, uint8x8_t x) {
    const uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(x), 0);
    __builtin_memcpy(to, &bytes, sizeof bytes);
}

static inline void vi_store_uint8(uint8_t *to, vi x) {
    const uint16x4_t words = vmovn_u32(as_unsigned(x));
    const uint32_t bytes = vget_lane_u32(vreinterpret_u32_u8(vmovn_u16(vcombine_u16(words, words))), 0);
    __builtin_memcpy(to, &bytes, sizeof bytes);
}
static inline void vi_store_clamped_uint8(uint8_t *to, vi x) {
    store_four_bytes(to, vqmovun_s16(vcombine_s16(vqmovn_s32(x), vdup_n_s16(0))));
}
static inline void vi_store_clamped_int8(int8_t *to, vi x) {
    store_four_bytes(to, vreinterpret_u8_s8(vqmovn_s16(vcombine_s16(vqmovn_s32(x), vdup_n_s16(0)))));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    vst1q_s64(to, low_lanes(x));
    vst1q_s64(to + 2, high_lanes(x));
}

static inline vf vf_gather(const float *from, vi offsets) {
    return (vf){from[offsets[0]], from[offsets[1]], from[offsets[2]], from[offsets[3]]};
}

/* The table instruction picks bytes, so each place becomes those of its lane's four. */
static inline vf vf_permute(vf x, vi places) {
    const vi bytes = vi_add(vi_mul(vi_and(places, vi_set(3)), vi_set(0x04040404)), vi_set(0x03020100));
    return vreinterpretq_f32_u8(vqtbl1q_u8(vreinterpretq_u8_f32(x), vreinterpretq_u8_s32(bytes)));
}

static inline vf vf_zip_low(vf a, vf b) { return vzip1q_f32(a, b); }
static inline vf vf_zip_high(vf a, vf b) { return vzip2q_f32(a, b); }

static inline vi vi_bits(vf x) { return vreinterpretq_s32_f32(x); }
static inline vf vf_from_bits(vi x) { return vreinterpretq_f32_s32(x); }
static inline vf vf_from_int(vi x) { return vcvtq_f32_s32(x); }
static inline vi vi_truncate(vf x) { return vcvtq_s32_f32(x); }
static inline vi vi_nearest(vf x) { return vcvtnq_s32_f32(x); }

/* Unsigned, because gcc takes the overflow of signed lanes as undefined. */
static inline vi vi_add(vi a, vi b) { return as_signed(vaddq_u32(as_unsigned(a), as_unsigned(b))); }
static inline vi vi_sub(vi a, vi b) { return as_signed(vsubq_u32(as_unsigned(a), as_unsigned(b))); }
static inline vi vi_mul(vi a, vi b) { return as_signed(vmulq_u32(as_unsigned(a), as_unsigned(b))); }

/* The lanes' first words, and then their second ones. A tile does this once for each operand. */
static inline int8x16_t words_apart(vi x) {
    return vqtbl1q_s8(vreinterpretq_s8_s32(x),
                      (uint8x16_t){0, 1, 4, 5, 8, 9, 12, 13, 2, 3, 6, 7, 10, 11, 14, 15});
}

static inline vi vi_dot_words(vi sums, vi a, vi b) {
    const int16x8_t x = vreinterpretq_s16_s8(words_apart(a)), y = vreinterpretq_s16_s8(words_apart(b));
    return vi_settled(vmlal_high_s16(vmlal_s16(sums, vget_low_s16(x), vget_low_s16(y)), x, y));
}
static inline vi vi_sub_words(vi a, vi b) {
    return vreinterpretq_s32_u16(vsubq_u16(vreinterpretq_u16_s32(a), vreinterpretq_u16_s32(b)));
}
static inline vi vi_max_bytes(vi a, vi b) {
    return vreinterpretq_s32_u8(vmaxq_u8(vreinterpretq_u8_s32(a), vreinterpretq_u8_s32(b)));
}
static inline vi vi_load_pairs(const uint8_t *low, const uint8_t *high) {
    return vreinterpretq_s32_u16(vmovl_u8(vzip1_u8(load_four_bytes(low), load_four_bytes(high))));
}
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    const int8x16_t x = vreinterpretq_s8_s32(levels), y = vreinterpretq_s8_s32(inputs);
    const int16x8_t pairs = vpaddq_s16(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmull_high_s8(x, y));
    return vi_add_words(partial, vreinterpretq_s32_s16(pairs));
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vmlaq_n_s32(sums, vpaddlq_s16(vreinterpretq_s16_s32(partial)), factor);
}
static inline vi vi_max(vi a, vi b) { return vmaxq_s32(a, b); }
static inline vi vi_min(vi a, vi b) { return vminq_s32(a, b); }
static inline vi vi_and(vi a, vi b) { return vandq_s32(a, b); }
static inline vi vi_or(vi a, vi b) { return vorrq_s32(a, b); }
static inline vi vi_xor(vi a, vi b) { return veorq_s32(a, b); }

/* A shift reads only the low byte of its count, and that as signed. */
static inline vi shift_count(vi places) { return as_signed(vminq_u32(as_unsigned(places), vdupq_n_u32(32))); }
static inline vi vi_shift_left(vi x, vi places) {
    return as_signed(vshlq_u32(as_unsigned(x), shift_count(places)));
}
static inline vi vi_shift_right(vi x, vi places) {
    return as_signed(vshlq_u32(as_unsigned(x), vnegq_s32(shift_count(places))));
}

static inline vi vi_shift_right_signed(vi x, int places) { return vshlq_s32(x, vdupq_n_s32(-places)); }
/* The shift rounds ties up, so a negative value first loses 1. */
static inline vi vi_rescale(vi x, vi multiplier, vi places) {
    const vi high = vqrdmulhq_s32(x, multiplier), shift = vnegq_s32(places);
    return vrshlq_s32(vqaddq_s32(high, vshrq_n_s32(vandq_s32(high, shift), 31)), shift);
}
static inline vm vi_eq(vi a, vi b) { return vceqq_s32(a, b); }
static inline vm vi_lt(vi a, vi b) { return vcltq_s32(a, b); }
static inline vi vi_select(vm mask, vi a, vi b) { return vbslq_s32(mask, a, b); }

/* A quotient of doubles never rounds up to a whole number, and 2^31 narrows to INT32_MIN. */
static inline int32x2_t quotients(int64x2_t a, int64x2_t b) {
    return vmovn_s64(vcvtq_s64_f64(vdivq_f64(vcvtq_f64_s64(a), vcvtq_f64_s64(b))));
}

static inline vi vi_div(vi a, vi b) {
    const int32x2_t low = quotients(low_lanes(a), low_lanes(b));
    const int32x2_t high = quotients(high_lanes(a), high_lanes(b));
    return vi_select(vi_eq(b, vi_set(0)), b, vcombine_s32(low, high));
}

static inline vi vi_one_of_16(const uint8_t *entries, vi places) {
    return vreinterpretq_s32_u8(vqtbl1q_u8(vld1q_u8(entries), vreinterpretq_u8_s32(places)));
}

/* A table instruction reaches 64 entries, and leaves a byte alone whose place is beyond them. */
static inline void look_up_register(uint8_t *to, const uint8_t *from, const uint8_t *table) {
    const uint8x16_t places = vld1q_u8(from);
    uint8x16_t entries = vqtbl4q_u8(vld1q_u8_x4(table), places);
#pragma GCC unroll 3
    for (int first = 64; first < 256; first += 64)
        entries =
            vqtbx4q_u8(entries, vld1q_u8_x4(table + first), vsubq_u8(places, vdupq_n_u8((uint8_t)first)));
    vst1q_u8(to, entries);
}

static inline vi vi_add_words(vi a, vi b) {
    return vreinterpretq_s32_u16(vaddq_u16(vreinterpretq_u16_s32(a), vreinterpretq_u16_s32(b)));
}

static inline vi vi_mul_words(int16_t factor, vi x) {
    return vreinterpretq_s32_u16(vmulq_n_u16(vreinterpretq_u16_s32(x), (uint16_t)factor));
}

static inline vi vi_even_bytes(vi x) { return vi_odd_bytes(vshlq_n_s32(x, 8)); }
static inline vi vi_odd_bytes(vi x) {
    return vreinterpretq_s32_s16(vshrq_n_s16(vreinterpretq_s16_s32(x), 8));
}

/* Two products of -128 by -128 would overflow a word. So the second is x + 1 times y, as -(~x * y). */
static inline vi vi_dot_signed_bytes(vi sums, vi a, vi b) {
    const int8x16_t x = words_apart(a), y = words_apart(b);
    return vpadalq_s16(sums, vmlsl_high_s8(vmull_s8(vget_low_s8(x), vget_low_s8(y)), vmvnq_s8(x), y));
}

/* Volatile, or gcc would start all of a tile's products before it adds any. */
static inline vi vi_settled(vi x) {
    __asm__ volatile("" : "+w"(x));
    return x;
}
