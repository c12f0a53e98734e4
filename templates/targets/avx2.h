/* The vector vocabulary in AVX2, FMA and F16C. generic.h gives each primitive's meaning. */

/* What no operator on vectors does is spelt twice:
   as Intel's intrinsic, and as gcc's builtin for the same instruction.
   gcc takes longer to read <immintrin.h> than to compile a small model. */
#if defined(__x86_64__) && !defined(__clang__) && __GNUC__ >= 11 && __GNUC__ <= 16
#define INTRINSIC(intel, gcc) __builtin_ia32_##gcc
#else
#include <immintrin.h>
#define INTRINSIC(intel, gcc) intel
#endif

typedef float __attribute__((vector_size(32), may_alias)) vf;
typedef int32_t __attribute__((vector_size(32), may_alias)) vi;
typedef vf vm;
typedef uint32_t __attribute__((vector_size(32))) u32x8;
typedef uint64_t __attribute__((vector_size(32))) u64x4;
typedef double __attribute__((vector_size(32))) f64x4;
typedef int32_t __attribute__((vector_size(16))) i32x4;
typedef int16_t __attribute__((vector_size(32))) i16x16;
typedef uint16_t __attribute__((vector_size(32))) u16x16;
typedef uint8_t __attribute__((vector_size(32))) u8x32;
typedef char __attribute__((vector_size(16))) i8x16;
typedef char __attribute__((vector_size(32))) i8x32;
typedef float __attribute__((vector_size(32), may_alias, aligned(1))) f32x8;
typedef float __attribute__((vector_size(16), may_alias, aligned(1))) f32x4;
typedef long long __attribute__((vector_size(32), may_alias, aligned(1))) i64x4;
typedef long long __attribute__((vector_size(16), may_alias, aligned(1))) i64x2;
typedef int16_t __attribute__((vector_size(16), may_alias, aligned(1))) i16x8;
typedef long long __attribute__((may_alias, aligned(1))) eight_bytes;

static inline vf vf_set(float x) { return (vf){x, x, x, x, x, x, x, x}; }
static inline float vf_first(vf x) { return x[0]; }
static inline vf vf_load(const float *from) { return *(const f32x8 *)from; }
static inline void vf_store(float *to, vf x) { *(f32x8 *)to = x; }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    if (lanes >= 8) return vf_load(from);
    const vi mask = vi_set((int32_t)lanes) > (vi){0, 1, 2, 3, 4, 5, 6, 7};
    return INTRINSIC(_mm256_maskload_ps(from, (__m256i)mask), maskloadps256((const void *)from, mask));
}

/* Masked stores are slow on AMD cores. */
static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    if (lanes >= 8) {
        vf_store(to, x);
        return;
    }
    f32x4 rest = INTRINSIC(_mm256_castps256_ps128(x), ps_ps256(x));
    if (lanes & 4) {
        *(f32x4 *)to = rest;
        rest = INTRINSIC(_mm256_extractf128_ps(x, 1), vextractf128_ps256(x, 1));
    }
    if (lanes & 2) {
        *(eight_bytes *)(to + (lanes & 4)) = ((i64x2)rest)[0];
        rest = INTRINSIC(_mm_movehl_ps(rest, rest), movhlps(rest, rest));
    }
    if (lanes & 1) to[lanes & 6] = rest[0];
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return (vf){from[0],          from[stride],     from[2 * stride], from[3 * stride],
                from[4 * stride], from[5 * stride], from[6 * stride], from[7 * stride]};
}

static inline vf from_float16_lanes(i16x8 x) {
    return INTRINSIC(_mm256_cvtph_ps((__m128i)x), vcvtph2ps256(x));
}
static inline i16x8 float16_lanes(vf x) {
    return (i16x8)INTRINSIC(_mm256_cvtps_ph(x, 0), vcvtps2ph256(x, 0));
}
static inline vf vf_load_float16(const uint16_t *from) { return from_float16_lanes(*(const i16x8 *)from); }
static inline void vf_store_float16(uint16_t *to, vf x) { *(i64x2 *)to = (i64x2)float16_lanes(x); }
static inline vf vf_round_float16(vf x) { return from_float16_lanes(float16_lanes(x)); }

static inline vf vf_round_bfloat16(vf x) {
    const vm is_nan = INTRINSIC(_mm256_cmp_ps(x, x, _CMP_UNORD_Q), cmpps256(x, x, 3));
    const u32x8 bits = (u32x8)x, raised = bits + (bits >> 16 & 1) + 0x7fff;
    return vf_and(vm_or((vf)raised, is_nan), vf_set_bits(0xffff0000));
}

static inline void vf_store_bfloat16(uint16_t *to, vf x) {
    *(i64x2 *)to = (i64x2)packed_words((vi)((u32x8)x >> 16));
}

static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline vf vf_unfused(vf x) {
#ifdef __clang__
    __asm__("" : "+x"(x));
#endif
    return x;
}

static inline vf vf_mul(vf a, vf b) { return vf_unfused(a * b); }
static inline vf vf_div(vf a, vf b) { return vf_unfused(a / b); }
static inline vf vf_fma(vf a, vf b, vf c) {
    return INTRINSIC(_mm256_fmadd_ps(a, b, c), vfmaddps256(a, b, c));
}
static inline vf vf_sqrt(vf x) { return INTRINSIC(_mm256_sqrt_ps(x), sqrtps256(x)); }
static inline vf vf_floor(vf x) { return INTRINSIC(_mm256_floor_ps(x), roundps256(x, 1)); }
static inline vf vf_ceil(vf x) { return INTRINSIC(_mm256_ceil_ps(x), roundps256(x, 2)); }
static inline vf vf_round(vf x) {
    return INTRINSIC(_mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC), roundps256(x, 8));
}
static inline vf vf_at_least(vf bound, vf x) {
    return INTRINSIC(_mm256_max_ps(bound, x), maxps256(bound, x));
}
static inline vf vf_at_most(vf bound, vf x) { return INTRINSIC(_mm256_min_ps(bound, x), minps256(bound, x)); }

static inline vf vf_set_bits(uint32_t bits) { return (vf)vi_set((int32_t)bits); }
static inline vf vf_and(vf a, vf b) { return INTRINSIC(_mm256_and_ps(a, b), andps256(a, b)); }
static inline vf vf_xor(vf a, vf b) { return INTRINSIC(_mm256_xor_ps(a, b), xorps256(a, b)); }
static inline vf vf_shift_left(vf x, int places) { return (vf)((u32x8)x << places); }
static inline vf vf_shift_right(vf x, int places) { return (vf)((u32x8)x >> places); }

static inline vm vf_eq(vf a, vf b) { return INTRINSIC(_mm256_cmp_ps(a, b, _CMP_EQ_OQ), cmpps256(a, b, 0)); }
static inline vm vf_lt(vf a, vf b) { return INTRINSIC(_mm256_cmp_ps(a, b, _CMP_LT_OQ), cmpps256(a, b, 17)); }
static inline vm vf_le(vf a, vf b) { return INTRINSIC(_mm256_cmp_ps(a, b, _CMP_LE_OQ), cmpps256(a, b, 18)); }
static inline vf vf_select(vm mask, vf a, vf b) {
    return INTRINSIC(_mm256_blendv_ps(b, a, mask), blendvps256(b, a, mask));
}
static inline vf vf_masked(vm mask, vf x) { return vf_and(mask, x); }
static inline vm vm_set(bool x) { return vf_set_bits(x ? 0xffffffff : 0); }
static inline vm vm_and(vm a, vm b) { return vf_and(a, b); }
static inline vm vm_or(vm a, vm b) { return INTRINSIC(_mm256_or_ps(a, b), orps256(a, b)); }
static inline vm vm_xor(vm a, vm b) { return vf_xor(a, b); }

static inline bool vm_any(vm x) { return INTRINSIC(_mm256_movemask_ps(x), movmskps256(x)) != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }

static inline vi vi_set(int32_t x) { return (vi){x, x, x, x, x, x, x, x}; }
static inline vi vi_load(const int32_t *from) { return (vi)(*(const i64x4 *)from); }

static inline vi vi_load_int8(const int8_t *from) {
    const i64x2 x = {*(const eight_bytes *)from, 0};
    return (vi)INTRINSIC(_mm256_cvtepi8_epi32(x), pmovsxbd256((i8x16)x));
}

static inline vi vi_load_uint8(const uint8_t *from) {
    const i64x2 x = {*(const eight_bytes *)from, 0};
    return (vi)INTRINSIC(_mm256_cvtepu8_epi32(x), pmovzxbd256((i8x16)x));
}

static inline vi vi_load_int16(const int16_t *from) {
    const i16x8 x = *(const i16x8 *)from;
    return (vi)INTRINSIC(_mm256_cvtepi16_epi32((__m128i)x), pmovsxwd256(x));
}

static inline vi vi_load_uint16(const uint16_t *from) {
    const i16x8 x = *(const i16x8 *)from;
    return (vi)INTRINSIC(_mm256_cvtepu16_epi32((__m128i)x), pmovzxwd256(x));
}

static inline vi load_halves(const int64_t *from, bool high) {
    const vf a = *(const f32x8 *)from, b = *(const f32x8 *)(from + 4);
    const i64x4 halves = (i64x4)(high ? INTRINSIC(_mm256_shuffle_ps(a, b, 0xdd), shufps256(a, b, 0xdd))
                                      : INTRINSIC(_mm256_shuffle_ps(a, b, 0x88), shufps256(a, b, 0x88)));
    return (vi)INTRINSIC(_mm256_permute4x64_epi64(halves, 0xd8), permdi256(halves, 0xd8));
}

static inline vi vi_load_int64(const int64_t *from) { return load_halves(from, false); }

static inline vi vi_load_saturated(const int64_t *from) {
    const vi low = load_halves(from, false), high = load_halves(from, true);
    return vi_select(vi_eq(high, low >> 31), low, (high >> 31) ^ INT32_MAX);
}

static inline i32x4 low_lanes(vi x) {
    return (i32x4)INTRINSIC(_mm256_castsi256_si128((__m256i)x), si_si256(x));
}
static inline i32x4 high_lanes(vi x) {
    return (i32x4)INTRINSIC(_mm256_extracti128_si256((__m256i)x, 1), extract128i256((i64x4)x, 1));
}

static inline vi joined_lanes(i32x4 low, i32x4 high) {
    const vi x = (vi)INTRINSIC(_mm256_castsi128_si256((__m128i)low), si256_si(low));
    return (vi)INTRINSIC(_mm256_insertf128_si256((__m256i)x, (__m128i)high, 1),
                         vinsertf128_si256(x, high, 1));
}

static inline i16x8 packed_words(vi x) {
    /* In the other order, gcc copies the register. */
    const i32x4 high = high_lanes(x), low = low_lanes(x);
    return (i16x8)INTRINSIC(_mm_packus_epi32((__m128i)low, (__m128i)high), packusdw128(low, high));
}

static inline void store_packed_bytes(uint8_t *to, vi x) {
    const i16x8 words = packed_words(x);
    const i64x2 bytes =
        (i64x2)INTRINSIC(_mm_packus_epi16((__m128i)words, (__m128i)words), packuswb128(words, words));
    *(eight_bytes *)to = bytes[0];
}

static inline i16x8 clamped_words(vi x) {
    const i32x4 high = high_lanes(x), low = low_lanes(x);
    return (i16x8)INTRINSIC(_mm_packs_epi32((__m128i)low, (__m128i)high), packssdw128(low, high));
}

static inline void vi_store_clamped_int8(int8_t *to, vi x) {
    const i16x8 words = clamped_words(x);
    const i64x2 bytes =
        (i64x2)INTRINSIC(_mm_packs_epi16((__m128i)words, (__m128i)words), packsswb128(words, words));
    *(eight_bytes *)to = bytes[0];
}

static inline void vi_store_clamped_uint8(uint8_t *to, vi x) {
    const i16x8 words = clamped_words(x);
    const i64x2 bytes =
        (i64x2)INTRINSIC(_mm_packus_epi16((__m128i)words, (__m128i)words), packuswb128(words, words));
    *(eight_bytes *)to = bytes[0];
}

static inline void vm_store(uint8_t *to, vm x) { store_packed_bytes(to, (vi)((u32x8)x >> 31)); }
static inline void vi_store(int32_t *to, vi x) { *(i64x4 *)to = (i64x4)x; }
static inline void vi_store_uint8(uint8_t *to, vi x) { store_packed_bytes(to, x & 0xff); }
static inline void vi_store_uint16(uint16_t *to, vi x) { *(i64x2 *)to = (i64x2)packed_words(x & 0xffff); }
static inline i64x4 long_lanes(i32x4 x) {
    return INTRINSIC(_mm256_cvtepi32_epi64((__m128i)x), pmovsxdq256(x));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    *(i64x4 *)to = long_lanes(low_lanes(x));
    *(i64x4 *)(to + 4) = long_lanes(high_lanes(x));
}

static inline vf vf_gather(const float *from, vi offsets) {
    const vf zero = vf_set(0), every = vf_eq(zero, zero);
    return INTRINSIC(_mm256_mask_i32gather_ps(zero, from, (__m256i)offsets, every, 4),
                     gathersiv8sf(zero, from, offsets, every, 4));
}

static inline vf vf_permute(vf x, vi places) {
    return INTRINSIC(_mm256_permutevar8x32_ps(x, (__m256i)places), permvarsf256(x, places));
}
static inline vf unpacked_low(vf a, vf b) { return INTRINSIC(_mm256_unpacklo_ps(a, b), unpcklps256(a, b)); }
static inline vf unpacked_high(vf a, vf b) { return INTRINSIC(_mm256_unpackhi_ps(a, b), unpckhps256(a, b)); }

static inline vf vf_zip_low(vf a, vf b) {
    const vf low = unpacked_low(a, b), high = unpacked_high(a, b);
    return INTRINSIC(_mm256_permute2f128_ps(low, high, 0x20), vperm2f128_ps256(low, high, 0x20));
}

static inline vf vf_zip_high(vf a, vf b) {
    const vf low = unpacked_low(a, b), high = unpacked_high(a, b);
    return INTRINSIC(_mm256_permute2f128_ps(low, high, 0x31), vperm2f128_ps256(low, high, 0x31));
}

/* Only the first round crosses the halves, which is slow. Each four vectors then get two perfect shuffles. */
static ALWAYS_INLINE void vf_transpose(vf square[LANES]) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        const vf a = square[i], b = square[i + 4];
        square[i] = INTRINSIC(_mm256_permute2f128_ps(a, b, 0x20), vperm2f128_ps256(a, b, 0x20));
        square[i + 4] = INTRINSIC(_mm256_permute2f128_ps(a, b, 0x31), vperm2f128_ps256(a, b, 0x31));
    }
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) {
        vf *const four = square + i % 2 * 4;
        const vf a = four[0], b = four[1], c = four[2], d = four[3];
        four[0] = unpacked_low(a, c), four[1] = unpacked_high(a, c);
        four[2] = unpacked_low(b, d), four[3] = unpacked_high(b, d);
    }
}

static inline vi vi_bits(vf x) { return (vi)x; }
static inline vf vf_from_bits(vi x) { return (vf)x; }
static inline vf vf_from_int(vi x) { return INTRINSIC(_mm256_cvtepi32_ps((__m256i)x), cvtdq2ps256(x)); }
static inline vi vi_truncate(vf x) { return (vi)INTRINSIC(_mm256_cvttps_epi32(x), cvttps2dq256(x)); }
static inline vi vi_nearest(vf x) { return (vi)INTRINSIC(_mm256_cvtps_epi32(x), cvtps2dq256(x)); }

static inline vi vi_add(vi a, vi b) { return (vi)((u32x8)a + (u32x8)b); }
static inline vi vi_sub(vi a, vi b) { return (vi)((u32x8)a - (u32x8)b); }
static inline vi vi_mul(vi a, vi b) { return (vi)((u32x8)a * (u32x8)b); }
static inline vi vi_dot_words(vi sums, vi a, vi b) {
    return vi_add(sums,
                  (vi)INTRINSIC(_mm256_madd_epi16((__m256i)a, (__m256i)b), pmaddwd256((i16x16)a, (i16x16)b)));
}
static inline vi vi_sub_words(vi a, vi b) { return (vi)((u16x16)a - (u16x16)b); }
static inline vi vi_max_bytes(vi a, vi b) {
    return (vi)INTRINSIC(_mm256_max_epu8((__m256i)a, (__m256i)b), pmaxub256((i8x32)a, (i8x32)b));
}

/* A lane gets a byte of `low` and one of `high`, as two int16.
   A broadcast from memory takes no shuffle, as a widening load does. */
static inline vi vi_load_pairs(const uint8_t *low, const uint8_t *high) {
    const long long a = *(const eight_bytes *)low, b = *(const eight_bytes *)high;
    const vi first = (vi)(i64x4){a, a, a, a}, second = (vi)(i64x4){b, b, b, b};
    const vi both = (vi)INTRINSIC(_mm256_blend_epi32((__m256i)first, (__m256i)second, 0xcc),
                                  pblendd256(first, second, 0xcc));
    const i8x32 places = {0, -1, 8,  -1, 1, -1, 9,  -1, 2, -1, 10, -1, 3, -1, 11, -1,
                          4, -1, 12, -1, 5, -1, 13, -1, 6, -1, 14, -1, 7, -1, 15, -1};
    return (vi)INTRINSIC(_mm256_shuffle_epi8((__m256i)both, (__m256i)places), pshufb256((i8x32)both, places));
}

static inline vi vi_max(vi a, vi b) {
    return (vi)INTRINSIC(_mm256_max_epi32((__m256i)a, (__m256i)b), pmaxsd256(a, b));
}
static inline vi vi_min(vi a, vi b) {
    return (vi)INTRINSIC(_mm256_min_epi32((__m256i)a, (__m256i)b), pminsd256(a, b));
}
static inline vi vi_and(vi a, vi b) { return a & b; }
static inline vi vi_or(vi a, vi b) { return a | b; }
static inline vi vi_xor(vi a, vi b) { return a ^ b; }
static inline vi vi_shift_left(vi x, vi places) {
    return (vi)INTRINSIC(_mm256_sllv_epi32((__m256i)x, (__m256i)places), psllv8si(x, places));
}
static inline vi vi_shift_right(vi x, vi places) {
    return (vi)INTRINSIC(_mm256_srlv_epi32((__m256i)x, (__m256i)places), psrlv8si(x, places));
}
static inline vi vi_shift_right_signed(vi x, int places) { return x >> places; }
/* Multiplies the even lanes, and leaves each product over 2^31, rounded, in the odd lane beside it. */
static inline vi high_products(vi a, vi b) {
    const i64x4 product = (i64x4)INTRINSIC(_mm256_mul_epi32((__m256i)a, (__m256i)b), pmuldq256(a, b));
    return (vi)((u64x4)(product + 0x40000000) << 1);
}
static inline vi vi_rescale(vi x, vi multiplier, vi places) {
    const vi even = high_products(x, multiplier);
    const vi odd = high_products((vi)((u64x4)x >> 32), (vi)((u64x4)multiplier >> 32));
    const vi high = (vi)((u64x4)even >> 32 | ((u64x4)odd >> 32) << 32);
    const vi mask = (vi)(((u32x8)vi_set(1) << (u32x8)places) - 1);
    return (high >> places) - ((high & mask) > (mask >> 1) - (high >> 31));
}
static inline vm vi_eq(vi a, vi b) { return (vm)(a == b); }
static inline vm vi_lt(vi a, vi b) { return (vm)(b > a); }
static inline vi vi_select(vm mask, vi a, vi b) {
    return (vi)INTRINSIC(_mm256_blendv_epi8((__m256i)b, (__m256i)a, (__m256i)mask),
                         pblendvb256((i8x32)b, (i8x32)a, (i8x32)mask));
}

static inline f64x4 double_lanes(i32x4 x) {
    return INTRINSIC(_mm256_cvtepi32_pd((__m128i)x), cvtdq2pd256(x));
}

/* A quotient of doubles never rounds up to a whole number, and 2^31 converts to INT32_MIN. */
static inline i32x4 quotients(i32x4 a, i32x4 b) {
    const f64x4 exact = double_lanes(a) / double_lanes(b);
    return (i32x4)INTRINSIC(_mm256_cvttpd_epi32(exact), cvttpd2dq256(exact));
}

static inline vi vi_div(vi a, vi b) {
    const i32x4 low = quotients(low_lanes(a), low_lanes(b)), high = quotients(high_lanes(a), high_lanes(b));
    return vi_select(vi_eq(b, vi_set(0)), b, joined_lanes(low, high));
}

/* By each place's low four bits; a place from 128 on gives 0. */
static inline vi sixteen_entries(const uint8_t *entries, vi places) {
    const i64x2 half = *(const i64x2 *)entries;
    const i64x4 both = INTRINSIC(_mm256_broadcastsi128_si256(half), vbroadcastsi256(half));
    return (vi)INTRINSIC(_mm256_shuffle_epi8(both, (__m256i)places), pshufb256((i8x32)both, (i8x32)places));
}

static inline vi vi_one_of_16(const uint8_t *entries, vi places) { return sixteen_entries(entries, places); }

/* By all but bits 5 and 6 of each place. vi_select heeds the highest bit of each byte. */
static inline vi sixty_four_entries(const uint8_t *entries, vi places) {
    const vi upper = places ^ vi_set((int32_t)0x80808080);
    return vi_select((vm)((u32x8)places << 3),
                     sixteen_entries(entries + 16, places) | sixteen_entries(entries + 144, upper),
                     sixteen_entries(entries, places) | sixteen_entries(entries + 128, upper));
}

/* Three times as fast as a load for each byte, and five times as fast as gathers. */
static inline void look_up_register(uint8_t *to, const uint8_t *from, const uint8_t *table) {
    const vi places = (vi)(*(const i64x4 *)from);
    const vm bit_6 = (vm)vi_add(places, places), bit_5 = (vm)vi_add((vi)bit_6, (vi)bit_6);
    const vi low =
        vi_select(bit_5, sixty_four_entries(table + 32, places), sixty_four_entries(table, places));
    const vi high =
        vi_select(bit_5, sixty_four_entries(table + 96, places), sixty_four_entries(table + 64, places));
    *(i64x4 *)to = (i64x4)vi_select(bit_6, high, low);
}

static inline vi vi_add_words(vi a, vi b) { return (vi)((u16x16)a + (u16x16)b); }
static inline vi vi_mul_words(int16_t factor, vi x) { return (vi)((u16x16)x * (uint16_t)factor); }
static inline vi vi_load_some_bytes(const void *from, ptrdiff_t lanes) {
    return (vi)vf_load_part(from, lanes);
}
static inline vi vi_sub_bytes(vi a, vi b) { return (vi)((u8x32)a - (u8x32)b); }
static inline vi vi_even_bytes(vi x) { return vi_odd_bytes((vi)((u16x16)x << 8)); }
static inline vi vi_odd_bytes(vi x) { return (vi)((i16x16)x >> 8); }
static inline vi vi_pair_products(vi a, vi b) {
    return (vi)INTRINSIC(_mm256_maddubs_epi16((__m256i)a, (__m256i)b), pmaddubsw256((i8x32)a, (i8x32)b));
}
static inline vi vi_swap_lanes(vi x) {
    return (vi)INTRINSIC(_mm256_shuffle_epi32((__m256i)x, 0xb1), pshufd256(x, 0xb1));
}
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    return vi_settled(vi_add_words(partial, vi_pair_products(levels, inputs)));
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vi_dot_words(sums, partial, vi_set(factor * 0x10001));
}
static inline uint32_t vm_bits(vm x) { return (uint32_t)INTRINSIC(_mm256_movemask_ps(x), movmskps256(x)); }

/* x itself, hidden from the compiler, which would regroup sums and run out of registers. */
static inline vi vi_settled(vi x) {
    __asm__("" : "+x"(x));
    return x;
}

static inline vi zipped_bytes(vi a, vi b, bool high) {
    const i8x32 x = (i8x32)a, y = (i8x32)b;
    return (vi)(high ? INTRINSIC(_mm256_unpackhi_epi8((__m256i)x, (__m256i)y), punpckhbw256(x, y))
                     : INTRINSIC(_mm256_unpacklo_epi8((__m256i)x, (__m256i)y), punpcklbw256(x, y)));
}

/* As vf_hifloat8_value, but byte by byte, and to bfloat16. It marks the bytes of infinities and NaN, which it
 * gets wrong. */
static ALWAYS_INLINE vi widen_32_hifloat8(float *to, const uint8_t *from) {
    static const uint8_t flips[16] = {0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 4, 4, 0, 0, 6, 6};
    static const uint8_t exponents[16] = {104, 127, 128, 126, 129, 130, 125, 124,
                                          131, 133, 122, 120, 135, 139, 116, 112};
    static const int8_t minus_steps[16] = {-128, -16, -16, -16, -16, -16, -16, -16,
                                           -32,  -32, -32, -32, -64, -64, -64, -64};
    /* Each output takes its first four codes from one half of the register, and the others from the other. */
    const vi order = {0, 2, 4, 6, 1, 3, 5, 7};
    const u8x32 code = (u8x32)vf_permute((vf)vi_load((const int32_t *)from), order), magnitude = code & 0x7f;
    const vi eight = (vi)((u8x32)((u16x16)code >> 3) & 15);
    const u8x32 count = (code ^ (u8x32)sixteen_entries(flips, eight)) & 7;
    const u8x32 lowest = (u8x32)sixteen_entries(exponents, eight) & ~(u8x32)(magnitude == 0);
    const vi minus_step = sixteen_entries((const uint8_t *)minus_steps, eight);
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        const vi minus_bits = vi_pair_products(zipped_bytes((vi)count, (vi)lowest, half),
                                               zipped_bytes(minus_step, vi_set((int32_t)0x80808080), half));
        const i16x16 bits = (i16x16)vi_sub_words(zipped_bytes(vi_set(0), (vi)(code ^ magnitude), half),
                                                 minus_bits),
                     zeros = {0};
        vf_store(to + 16 * half, (vf)INTRINSIC(_mm256_unpacklo_epi16((__m256i)zeros, (__m256i)bits),
                                               punpcklwd256(zeros, bits)));
        vf_store(to + 16 * half + 8, (vf)INTRINSIC(_mm256_unpackhi_epi16((__m256i)zeros, (__m256i)bits),
                                                   punpckhwd256(zeros, bits)));
    }
    return (vi)((magnitude == 0x6f) | (code == 0x80));
}

/* Gives how many it has done: none if one is not finite. Not inlined, so that its constants stay in
 * registers. */
static NEVER_INLINE ptrdiff_t widen_run_hifloat8(float *to, const uint8_t *from, ptrdiff_t count) {
    const ptrdiff_t whole = count - count % 32;
    vi wrong = vi_set(0);
    for (ptrdiff_t i = 0; i < whole; i += 32) wrong |= widen_32_hifloat8(to + i, from + i);
    return vm_bits(vi_eq(wrong, vi_set(0))) == 0xff ? whole : 0;
}
