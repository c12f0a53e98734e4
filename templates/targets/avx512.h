/* The vector vocabulary in AVX-512 F, BW, DQ and VL. generic.h gives each primitive's meaning. */

/* What no operator on vectors does is spelt twice:
   as Intel's intrinsic, and as gcc's builtin for the same instruction.
   gcc takes longer to read <immintrin.h> than to compile a small model.
   A builtin may also take the values of masked lanes, a mask, and a rounding mode,
   of which 4 is the current one. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 11 && __GNUC__ <= 16
#define INTRINSIC(intel, gcc) __builtin_ia32_##gcc
#else
#include <immintrin.h>
#define INTRINSIC(intel, gcc) intel
#endif

typedef float __attribute__((vector_size(64), may_alias)) vf;
typedef int32_t __attribute__((vector_size(64), may_alias)) vi;
typedef uint16_t vm;
typedef uint32_t __attribute__((vector_size(64))) u32x16;
typedef int16_t __attribute__((vector_size(64))) i16x32;
typedef uint16_t __attribute__((vector_size(64))) u16x32;
typedef char __attribute__((vector_size(64))) i8x64;
typedef uint8_t __attribute__((vector_size(64))) u8x64;
typedef double __attribute__((vector_size(64))) f64x8;
typedef int32_t __attribute__((vector_size(32))) i32x8;
typedef float __attribute__((vector_size(64), may_alias, aligned(1))) f32x16;
typedef long long __attribute__((vector_size(64), may_alias, aligned(1))) i64x8;
typedef long long __attribute__((vector_size(32), may_alias, aligned(1))) i64x4;
typedef long long __attribute__((vector_size(16), may_alias, aligned(1))) i64x2;
typedef int16_t __attribute__((vector_size(32), may_alias, aligned(1))) i16x16;
typedef char __attribute__((vector_size(16), may_alias, aligned(1))) i8x16;

static inline vf vf_set(float x) { return (vf){x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x}; }
static inline float vf_first(vf x) { return x[0]; }
static inline vf vf_load(const float *from) { return *(const f32x16 *)from; }
static inline void vf_store(float *to, vf x) { *(f32x16 *)to = x; }
static inline vm vm_first(ptrdiff_t lanes) { return (vm)(lanes >= 16 ? 0xffff : (1u << lanes) - 1); }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    const vm mask = vm_first(lanes);
    return INTRINSIC(_mm512_maskz_loadu_ps(mask, from), loadups512_mask(from, (vf){0}, mask));
}

static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    const vm mask = vm_first(lanes);
    INTRINSIC(_mm512_mask_storeu_ps(to, mask, x), storeups512_mask(to, x, mask));
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return (vf){from[0],           from[stride],      from[2 * stride],  from[3 * stride],
                from[4 * stride],  from[5 * stride],  from[6 * stride],  from[7 * stride],
                from[8 * stride],  from[9 * stride],  from[10 * stride], from[11 * stride],
                from[12 * stride], from[13 * stride], from[14 * stride], from[15 * stride]};
}

static inline vf from_float16_lanes(i16x16 x) {
    return INTRINSIC(_mm512_cvtph_ps((__m256i)x), vcvtph2ps512_mask(x, (vf){0}, -1, 4));
}
static inline i16x16 float16_lanes(vf x) {
    return (i16x16)INTRINSIC(_mm512_maskz_cvtps_ph(0xffff, x, 0), vcvtps2ph512_mask(x, 0, (i16x16){0}, -1));
}
static inline vf vf_load_float16(const uint16_t *from) { return from_float16_lanes(*(const i16x16 *)from); }
static inline void vf_store_float16(uint16_t *to, vf x) { *(i64x4 *)to = (i64x4)float16_lanes(x); }
static inline vf vf_round_float16(vf x) { return from_float16_lanes(float16_lanes(x)); }

static inline vf vf_round_bfloat16(vf x) {
    const u32x16 bits = (u32x16)x, raised = bits + (bits >> 16 & 1) + 0x7fff;
    return vf_and(vf_select(vf_eq(x, x), (vf)raised, vf_set_bits(0xffffffff)), vf_set_bits(0xffff0000));
}

static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline vf vf_unfused(vf x) {
#ifdef __clang__
    __asm__("" : "+v"(x));
#endif
    return x;
}

static inline vf vf_mul(vf a, vf b) { return vf_unfused(a * b); }
static inline vf vf_div(vf a, vf b) { return vf_unfused(a / b); }
static inline vf vf_fma(vf a, vf b, vf c) {
    return INTRINSIC(_mm512_fmadd_ps(a, b, c), vfmaddps512_mask(a, b, c, -1, 4));
}
static inline vf vf_sqrt(vf x) { return INTRINSIC(_mm512_sqrt_ps(x), sqrtps512_mask(x, x, -1, 4)); }
static inline vf vf_floor(vf x) { return INTRINSIC(_mm512_floor_ps(x), rndscaleps_mask(x, 1, x, -1, 4)); }
static inline vf vf_ceil(vf x) { return INTRINSIC(_mm512_ceil_ps(x), rndscaleps_mask(x, 2, x, -1, 4)); }

static inline vf vf_round(vf x) {
    return INTRINSIC(_mm512_maskz_roundscale_ps(0xffff, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC),
                     rndscaleps_mask(x, 8, x, -1, 4));
}

static inline vf vf_at_least(vf bound, vf x) {
    return INTRINSIC(_mm512_max_ps(bound, x), maxps512_mask(bound, x, (vf){0}, -1, 4));
}
static inline vf vf_at_most(vf bound, vf x) {
    return INTRINSIC(_mm512_min_ps(bound, x), minps512_mask(bound, x, (vf){0}, -1, 4));
}

static inline vf vf_set_bits(uint32_t bits) { return (vf)vi_set((int32_t)bits); }
static inline vf vf_and(vf a, vf b) { return INTRINSIC(_mm512_and_ps(a, b), andps512_mask(a, b, a, -1)); }
static inline vf vf_xor(vf a, vf b) { return INTRINSIC(_mm512_xor_ps(a, b), xorps512_mask(a, b, a, -1)); }
static inline vf vf_shift_left(vf x, int places) { return (vf)((u32x16)x << places); }
static inline vf vf_shift_right(vf x, int places) { return (vf)((u32x16)x >> places); }

static inline vm vf_eq(vf a, vf b) {
    return INTRINSIC(_mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ), cmpps512_mask(a, b, 0, -1, 4));
}
static inline vm vf_lt(vf a, vf b) {
    return INTRINSIC(_mm512_cmp_ps_mask(a, b, _CMP_LT_OQ), cmpps512_mask(a, b, 17, -1, 4));
}
static inline vm vf_le(vf a, vf b) {
    return INTRINSIC(_mm512_cmp_ps_mask(a, b, _CMP_LE_OQ), cmpps512_mask(a, b, 18, -1, 4));
}
static inline vf vf_select(vm mask, vf a, vf b) {
    return INTRINSIC(_mm512_mask_blend_ps(mask, b, a), blendmps_512_mask(b, a, mask));
}
static inline vf vf_masked(vm mask, vf x) {
    return INTRINSIC(_mm512_maskz_mov_ps(mask, x), movaps512_mask(x, (vf){0}, mask));
}
static inline vm vm_set(bool x) { return x ? 0xffff : 0; }
static inline vm vm_and(vm a, vm b) { return INTRINSIC(_mm512_kand(a, b), kandhi(a, b)); }
static inline vm vm_or(vm a, vm b) { return INTRINSIC(_mm512_kor(a, b), korhi(a, b)); }
static inline vm vm_xor(vm a, vm b) { return INTRINSIC(_mm512_kxor(a, b), kxorhi(a, b)); }
static inline bool vm_any(vm x) { return x != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }
static inline void vm_store(uint8_t *to, vm x) {
    vi_store_uint8(to, (vi)INTRINSIC(_mm512_maskz_set1_epi32(x, 1), pbroadcastd512_gpr_mask(1, (vi){0}, x)));
}

static inline vi vi_set(int32_t x) { return (vi){x, x, x, x, x, x, x, x, x, x, x, x, x, x, x, x}; }
static inline vi vi_load(const int32_t *from) { return (vi)(*(const i64x8 *)from); }

static inline vi vi_load_int8(const int8_t *from) {
    const i8x16 x = *(const i8x16 *)from;
    return (vi)INTRINSIC(_mm512_cvtepi8_epi32((__m128i)x), pmovsxbd512_mask(x, (vi){0}, -1));
}

static inline vi vi_load_uint8(const uint8_t *from) {
    const i8x16 x = *(const i8x16 *)from;
    return (vi)INTRINSIC(_mm512_cvtepu8_epi32((__m128i)x), pmovzxbd512_mask(x, (vi){0}, -1));
}

static inline vi vi_load_int16(const int16_t *from) {
    const i16x16 x = *(const i16x16 *)from;
    return (vi)INTRINSIC(_mm512_cvtepi16_epi32((__m256i)x), pmovsxwd512_mask(x, (vi){0}, -1));
}

static inline vi vi_load_uint16(const uint16_t *from) {
    const i16x16 x = *(const i16x16 *)from;
    return (vi)INTRINSIC(_mm512_cvtepu16_epi32((__m256i)x), pmovzxwd512_mask(x, (vi){0}, -1));
}

static inline i32x8 low_lanes(vi x) {
    return (i32x8)INTRINSIC(_mm512_castsi512_si256((__m512i)x),
                            extracti64x4_mask((i64x8)x, 0, (i64x4){0}, -1));
}
static inline i32x8 high_lanes(vi x) {
    return (i32x8)INTRINSIC(_mm512_extracti64x4_epi64((__m512i)x, 1),
                            extracti64x4_mask((i64x8)x, 1, (i64x4){0}, -1));
}

static inline vi joined_lanes(i32x8 low, i32x8 high) {
    const i64x8 x = (i64x8)INTRINSIC(_mm512_castsi256_si512((__m256i)low), si512_256si(low));
    return (vi)INTRINSIC(_mm512_inserti64x4(x, (__m256i)high, 1), inserti64x4_mask(x, (i64x4)high, 1, x, -1));
}

static inline i32x8 wrapped_lanes(i64x8 x) {
    return (i32x8)INTRINSIC(_mm512_cvtepi64_epi32(x), pmovqd512_mask(x, (i32x8){0}, -1));
}
static inline i32x8 saturated_lanes(i64x8 x) {
    return (i32x8)INTRINSIC(_mm512_cvtsepi64_epi32(x), pmovsqd512_mask(x, (i32x8){0}, -1));
}

static inline vi vi_load_int64(const int64_t *from) {
    return joined_lanes(wrapped_lanes(*(const i64x8 *)from), wrapped_lanes(*(const i64x8 *)(from + 8)));
}

static inline vi vi_load_saturated(const int64_t *from) {
    return joined_lanes(saturated_lanes(*(const i64x8 *)from), saturated_lanes(*(const i64x8 *)(from + 8)));
}

static inline void vi_store(int32_t *to, vi x) { *(i64x8 *)to = (i64x8)x; }
static inline void vi_store_uint8(uint8_t *to, vi x) {
    *(i64x2 *)to = (i64x2)INTRINSIC(_mm512_cvtepi32_epi8((__m512i)x), pmovdb512_mask(x, (i8x16){0}, -1));
}
static inline void vi_store_clamped_uint8(uint8_t *to, vi x) {
    const vi natural = vi_max(x, vi_set(0));
    *(i64x2 *)to =
        (i64x2)INTRINSIC(_mm512_cvtusepi32_epi8((__m512i)natural), pmovusdb512_mask(natural, (i8x16){0}, -1));
}
static inline void vi_store_clamped_int8(int8_t *to, vi x) {
    *(i64x2 *)to = (i64x2)INTRINSIC(_mm512_cvtsepi32_epi8((__m512i)x), pmovsdb512_mask(x, (i8x16){0}, -1));
}

static inline void load_few_bytes(void *to, const void *from, ptrdiff_t count) {
    const vm mask = vm_first(count);
    *(i8x16 *)to =
        (i8x16)INTRINSIC(_mm_maskz_loadu_epi8(mask, from), loaddquqi128_mask(from, (i8x16){0}, mask));
}

static inline void store_few_bytes(void *to, const void *from, ptrdiff_t count) {
    const vm mask = vm_first(count);
    const i8x16 x = *(const i8x16 *)from;
    INTRINSIC(_mm_mask_storeu_epi8(to, mask, (__m128i)x), storedquqi128_mask(to, x, mask));
}

static inline void vi_store_uint16(uint16_t *to, vi x) {
    *(i64x4 *)to = (i64x4)INTRINSIC(_mm512_cvtepi32_epi16((__m512i)x), pmovdw512_mask(x, (i16x16){0}, -1));
}
static inline i64x8 long_lanes(i32x8 x) {
    return (i64x8)INTRINSIC(_mm512_cvtepi32_epi64((__m256i)x), pmovsxdq512_mask(x, (i64x8){0}, -1));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    *(i64x8 *)to = long_lanes(low_lanes(x));
    *(i64x8 *)(to + 8) = long_lanes(high_lanes(x));
}

static inline vf vf_gather(const float *from, vi offsets) {
    return INTRINSIC(_mm512_i32gather_ps((__m512i)offsets, from, 4),
                     gathersiv16sf((vf){0}, from, offsets, -1, 4));
}
static inline vf vf_permute(vf x, vi places) {
    return INTRINSIC(_mm512_permutexvar_ps((__m512i)places, x), permvarsf512_mask(x, places, x, -1));
}

static inline vf zipped_from(vf a, vf b, int32_t first) {
    const vi places = (vi){0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23} + first;
    return INTRINSIC(_mm512_permutex2var_ps(a, (__m512i)places, b), vpermt2varps512_mask(places, a, b, -1));
}

static inline vf vf_zip_low(vf a, vf b) { return zipped_from(a, b, 0); }
static inline vf vf_zip_high(vf a, vf b) { return zipped_from(a, b, 8); }

static inline vi vi_bits(vf x) { return (vi)x; }
static inline vf vf_from_bits(vi x) { return (vf)x; }
static inline vf vf_from_int(vi x) {
    return INTRINSIC(_mm512_cvtepi32_ps((__m512i)x), cvtdq2ps512_mask(x, (vf){0}, -1, 4));
}
static inline vi vi_truncate(vf x) {
    return (vi)INTRINSIC(_mm512_cvttps_epi32(x), cvttps2dq512_mask(x, (vi){0}, -1, 4));
}
static inline vi vi_nearest(vf x) {
    return (vi)INTRINSIC(_mm512_cvtps_epi32(x), cvtps2dq512_mask(x, (vi){0}, -1, 4));
}

static inline vi vi_add(vi a, vi b) { return (vi)((u32x16)a + (u32x16)b); }
static inline vi vi_sub(vi a, vi b) { return (vi)((u32x16)a - (u32x16)b); }
static inline vi vi_mul(vi a, vi b) { return (vi)((u32x16)a * (u32x16)b); }
static inline vi vi_dot_words(vi sums, vi a, vi b) {
    return vi_add(sums, (vi)INTRINSIC(_mm512_madd_epi16((__m512i)a, (__m512i)b),
                                      pmaddwd512_mask((i16x32)a, (i16x32)b, (vi){0}, -1)));
}
static inline vi vi_sub_words(vi a, vi b) { return (vi)((u16x32)a - (u16x32)b); }
static inline vi vi_max_bytes(vi a, vi b) {
    return (vi)INTRINSIC(_mm512_max_epu8((__m512i)a, (__m512i)b),
                         pmaxub512_mask((i8x64)a, (i8x64)b, (i8x64)a, -1));
}
static inline vi vi_max(vi a, vi b) {
    return (vi)INTRINSIC(_mm512_max_epi32((__m512i)a, (__m512i)b), pmaxsd512_mask(a, b, a, -1));
}
static inline vi vi_min(vi a, vi b) {
    return (vi)INTRINSIC(_mm512_min_epi32((__m512i)a, (__m512i)b), pminsd512_mask(a, b, a, -1));
}
static inline vi vi_and(vi a, vi b) { return a & b; }
static inline vi vi_or(vi a, vi b) { return a | b; }
static inline vi vi_xor(vi a, vi b) { return a ^ b; }
static inline vi vi_shift_left(vi x, vi places) {
    return (vi)INTRINSIC(_mm512_sllv_epi32((__m512i)x, (__m512i)places), psllv16si_mask(x, places, x, -1));
}
static inline vi vi_shift_right(vi x, vi places) {
    return (vi)INTRINSIC(_mm512_srlv_epi32((__m512i)x, (__m512i)places), psrlv16si_mask(x, places, x, -1));
}
static inline vi vi_shift_right_signed(vi x, int places) { return x >> places; }
static inline vm vi_eq(vi a, vi b) {
    return INTRINSIC(_mm512_cmpeq_epi32_mask((__m512i)a, (__m512i)b), pcmpeqd512_mask(a, b, -1));
}
static inline vm vi_lt(vi a, vi b) {
    return INTRINSIC(_mm512_cmplt_epi32_mask((__m512i)a, (__m512i)b), cmpd512_mask(a, b, 1, -1));
}
static inline vi vi_select(vm mask, vi a, vi b) {
    return (vi)INTRINSIC(_mm512_mask_blend_epi32(mask, (__m512i)b, (__m512i)a), blendmd_512_mask(b, a, mask));
}

static inline f64x8 double_lanes(i32x8 x) {
    return INTRINSIC(_mm512_cvtepi32_pd((__m256i)x), cvtdq2pd512_mask(x, (f64x8){0}, -1));
}

/* A quotient of doubles never rounds up to a whole number, and 2^31 converts to INT32_MIN. */
static inline i32x8 quotients(i32x8 a, i32x8 b) {
    const f64x8 exact = double_lanes(a) / double_lanes(b);
    return (i32x8)INTRINSIC(_mm512_cvttpd_epi32(exact), cvttpd2dq512_mask(exact, (i32x8){0}, -1, 4));
}

static inline vi vi_div(vi a, vi b) {
    const i32x8 low = quotients(low_lanes(a), low_lanes(b)), high = quotients(high_lanes(a), high_lanes(b));
    return vi_select(vi_eq(b, vi_set(0)), b, joined_lanes(low, high));
}

static inline i16x32 select_words(i16x32 signs, i16x32 a, i16x32 b) {
    return (signs >> 15 & a) | (~(signs >> 15) & b);
}

static inline vi vi_one_of_16(const uint8_t *entries, vi places) {
    return vi_bits(vf_permute(vf_from_bits(vi_load_uint8(entries)), places));
}

/* Of 64 words, by each place's low six bits. */
static inline i16x32 pair_of_entries(const uint8_t *entries, i16x32 places) {
    const i16x32 low = (i16x32)(*(const i64x8 *)entries), high = (i16x32)(*(const i64x8 *)(entries + 64));
    return (i16x32)INTRINSIC(_mm512_permutex2var_epi16((__m512i)low, (__m512i)places, (__m512i)high),
                             vpermt2varhi512_mask(places, low, high, -1));
}

/* The entry for the high byte of each word, as a low byte. */
static inline u32x16 entries_of_high_bytes(u32x16 x, const uint8_t *table) {
    const i16x32 places = (i16x32)(x >> 9);
    const i16x32 pair =
        select_words((i16x32)x, pair_of_entries(table + 128, places), pair_of_entries(table, places));
    return (u32x16)select_words((i16x32)(x << 7), pair >> 8, pair) & 0x00ff00ff;
}

static inline void look_up_register(uint8_t *to, const uint8_t *from, const uint8_t *table) {
    const u32x16 x = (u32x16)(*(const i64x8 *)from);
    *(i64x8 *)to = (i64x8)(entries_of_high_bytes(x, table) << 8 | entries_of_high_bytes(x << 8, table));
}

static inline vi vi_add_words(vi a, vi b) { return (vi)((u16x32)a + (u16x32)b); }
static inline vi vi_mul_words(int16_t factor, vi x) { return (vi)((u16x32)x * (uint16_t)factor); }
static inline vi vi_load_some_bytes(const void *from, ptrdiff_t lanes) {
    return (vi)vf_load_part(from, lanes);
}
static inline vi vi_sub_bytes(vi a, vi b) { return (vi)((u8x64)a - (u8x64)b); }
static inline vi vi_even_bytes(vi x) { return vi_odd_bytes((vi)((u16x32)x << 8)); }
static inline vi vi_odd_bytes(vi x) { return (vi)((i16x32)x >> 8); }
static inline vi vi_pair_products(vi a, vi b) {
    return (vi)INTRINSIC(_mm512_maddubs_epi16((__m512i)a, (__m512i)b),
                         pmaddubsw512_mask((i8x64)a, (i8x64)b, (i16x32){0}, -1));
}
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    return vi_settled(vi_add_words(partial, vi_pair_products(levels, inputs)));
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vi_dot_words(sums, partial, vi_set(factor * 0x10001));
}
static inline uint32_t vm_bits(vm x) { return x; }

/* x itself, hidden from the compiler, which would regroup sums and run out of registers. */
static inline vi vi_settled(vi x) {
    __asm__("" : "+v"(x));
    return x;
}
