/* The vector vocabulary in SSE2, which every x86-64 CPU has. generic.h gives each primitive's meaning. */

#ifndef __x86_64__
#error "The sse2 target needs a compiler for x86-64."
#endif
#include <emmintrin.h>

typedef __m128 vf;
typedef __m128i vi;
typedef __m128 vm;
typedef int32_t __attribute__((vector_size(16))) i32x4;
typedef uint32_t __attribute__((vector_size(16))) u32x4;

static inline vf vf_set(float x) { return _mm_set1_ps(x); }
static inline float vf_first(vf x) { return x[0]; }
static inline vf vf_load(const float *from) { return _mm_loadu_ps(from); }
static inline void vf_store(float *to, vf x) { _mm_storeu_ps(to, x); }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    if (lanes >= 4) return vf_load(from);
    return (vf){lanes > 0 ? from[0] : 0, lanes > 1 ? from[1] : 0, lanes > 2 ? from[2] : 0, 0};
}

static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    if (lanes >= 4) {
        vf_store(to, x);
        return;
    }
    if (lanes > 0) to[0] = x[0];
    if (lanes > 1) to[1] = x[1];
    if (lanes > 2) to[2] = x[2];
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return (vf){from[0], from[stride], from[2 * stride], from[3 * stride]};
}

static inline vf vf_load_float16(const uint16_t *from) {
    const vi half = vi_load_int16((const int16_t *)from), rest = vi_and(half, vi_set(0x7fff));
    const vi bias = vi_set(0x38000000), beyond = vi_masked(vi_lt(vi_set(0x7bff), rest), bias);
    const vf normal = (vf)vi_add(vi_add(_mm_slli_epi32(rest, 13), bias), beyond);
    const vf denormal = vf_mul(vf_from_int(rest), vf_set(0x1p-24f));
    return vf_xor(vf_select(vi_lt(rest, vi_set(0x400)), denormal, normal), sign_bits((vf)half));
}

/* Its sum with a magnitude is rounded as float16 is, and ends in the bits of float16's significand. */
static inline vf float16_rounder(vf magnitude) {
    const vf bounded = vf_at_least(vf_set(0x1p-14f), vf_at_most(vf_set(0x1p16f), magnitude));
    return vf_mul(vf_and(bounded, vf_set_bits(0x7f800000)), vf_set(0x1p13f));
}

static inline vf vf_round_float16(vf x) {
    const vf magnitude = vf_abs(x), rounder = float16_rounder(magnitude);
    const vf rounded = vf_sub(vf_add(magnitude, rounder), rounder);
    const vf overflow = vf_masked(vf_lt(vf_set(65504), rounded), vf_set_bits(0x7f800000));
    return vf_xor(vf_add(rounded, overflow), sign_bits(x));
}

static inline void vf_store_float16(uint16_t *to, vf x) {
    const vf magnitude = vf_at_most(vf_set(0x1p16f), vf_abs(x)), rounder = float16_rounder(magnitude);
    const vi significand = vi_sub((vi)vf_add(magnitude, rounder), (vi)rounder);
    const vi exponent = _mm_srli_epi32(vi_sub((vi)rounder, (vi)vf_set(0.5f)), 13);
    const vi rest = vi_select(vf_eq(x, x), vi_add(exponent, significand), vi_set(0x7e00));
    const vi half = vi_or(rest, _mm_srai_epi32((vi)sign_bits(x), 16));
    store_eight_bytes(to, _mm_packs_epi32(half, half));
}

static inline vf vf_load_bfloat16(const uint16_t *from) {
    return (vf)_mm_unpacklo_epi16(vi_set(0), load_eight_bytes(from));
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

/* A vector's four lanes as doubles, which hold the product of two floats exactly. */
typedef struct {
    __m128d low, high;
} doubles;

static inline doubles to_doubles(vf x) {
    return (doubles){_mm_cvtps_pd(x), _mm_cvtps_pd(_mm_movehl_ps(x, x))};
}
static inline vf to_floats(doubles x) { return _mm_movelh_ps(_mm_cvtpd_ps(x.low), _mm_cvtpd_ps(x.high)); }

/* The last 32 bits of each, of which a float lacks 29. */
static inline vi last_bits(doubles x) { return (vi)_mm_shuffle_ps((vf)x.low, (vf)x.high, 0x88); }

/* Taking the larger term from a sum is exact, so one of the two differences shows any rounding. */
static inline __m128d is_rounded(__m128d sum, __m128d a, __m128d b) {
    return _mm_or_pd(_mm_cmpneq_pd(sum - a, b), _mm_cmpneq_pd(sum - b, a));
}

static inline float f32_fma(float a, float b, float c) { return f32_fma_in_doubles(a, b, c); }

static NEVER_INLINE vf fma_by_lanes(vf a, vf b, vf c) {
    for (int lane = 0; lane < 4; lane++) c[lane] = f32_fma(a[lane], b[lane], c[lane]);
    return c;
}

/* Rounding to double first does harm only if it moves the sum onto a tie between two floats.
   Every such tie, a denormal one too, ends in 28 zeros.
   Exact ties are common among narrow floats, so they must not take the branch. */
static ALWAYS_INLINE vf vf_fma(vf a, vf b, vf c) {
    const doubles x = to_doubles(a), y = to_doubles(b), z = to_doubles(c);
    const doubles product = {x.low * y.low, x.high * y.high};
    const doubles sum = {product.low + z.low, product.high + z.high};
    const doubles moved = {is_rounded(sum.low, product.low, z.low),
                           is_rounded(sum.high, product.high, z.high)};
    const vm is_short = vi_eq(_mm_slli_epi32(last_bits(sum), 4), vi_set(0));
    if (__builtin_expect(vm_any(vm_and(is_short, (vm)last_bits(moved))), 0)) return fma_by_lanes(a, b, c);
    return to_floats(sum);
}

/* The magnitude digits * 2^exponent. */
typedef struct {
    __uint128_t digits;
    int exponent;
} long_float;

/* With 53 digits, of a number that is finite and not zero. */
static inline long_float f64_apart(double x) {
    const uint64_t field = f64_bits(x) >> 52 & 0x7ff, fraction = f64_bits(x) << 12 >> 12;
    const int missing = field ? 0 : __builtin_clzll(fraction) - 11;
    return (long_float){fraction << missing | 1ull << 52, (field ? (int)field : 1) - 1075 - missing};
}

/* At an exponent that is no lower. The last digit is set if any was lost. */
static inline __uint128_t digits_at(long_float x, int exponent) {
    const int places = exponent - x.exponent < 127 ? exponent - x.exponent : 127;
    return x.digits >> places | (x.digits >> places << places != x.digits);
}

/* Half to even. The digits are not zero. */
static inline double f64_rounded(long_float x) {
    while (!(x.digits >> 126)) x.digits <<= 1, x.exponent--;
    const int last = x.exponent + 74 > -1074 ? x.exponent + 74 : -1074;
    if (last > 971) return __builtin_inf();
    const uint64_t quarters = (uint64_t)digits_at(x, last - 2);
    return f64_from_bits(((uint64_t)(last + 1074) << 52) + ((quarters + 1 + (quarters >> 2 & 1)) >> 2));
}

/* In integers, because some systems' libm rounds twice without the instruction. */
static NEVER_INLINE double f64_fma(double a, double b, double c) {
    if (a == 0 || b == 0 || a - a != 0 || b - b != 0) return a * b + c;
    if (c == 0 || c - c != 0) return c == 0 ? a * b : c + c;
    const long_float x = f64_apart(a), y = f64_apart(b), z = f64_apart(c);
    const long_float product = {x.digits * y.digits << 20, x.exponent + y.exponent - 20};
    const long_float term = {z.digits << 73, z.exponent - 73};
    const int exponent = product.exponent > term.exponent ? product.exponent : term.exponent;
    const __int128_t first = (__int128_t)digits_at(product, exponent),
                     second = (__int128_t)digits_at(term, exponent);
    const __int128_t sum = ((a < 0) != (b < 0) ? -first : first) + (c < 0 ? -second : second);
    const double size = sum ? f64_rounded((long_float){(__uint128_t)(sum < 0 ? -sum : sum), exponent}) : 0;
    return sum < 0 ? -size : size;
}

static inline vf vf_sqrt(vf x) { return _mm_sqrt_ps(x); }
static inline vf sign_bits(vf x) { return vf_and(x, vf_set_bits(0x80000000)); }

/* Floats from 2^23 on are whole. */
static inline vf vf_round(vf x) {
    const vf magnitude = vf_abs(x), rounder = vf_masked(vf_lt(magnitude, vf_set(0x1p23f)), vf_set(0x1p23f));
    return vf_xor(vf_sub(vf_add(magnitude, rounder), rounder), sign_bits(x));
}

static inline vf vf_floor(vf x) {
    const vf nearest = vf_round(x);
    return vf_sub(nearest, vf_masked(vf_lt(x, nearest), vf_set(1)));
}

static inline vf vf_ceil(vf x) { return vf_neg(vf_floor(vf_neg(x))); }
static inline vf vf_at_least(vf bound, vf x) { return _mm_max_ps(bound, x); }
static inline vf vf_at_most(vf bound, vf x) { return _mm_min_ps(bound, x); }

static inline vf vf_set_bits(uint32_t bits) { return (vf)vi_set((int32_t)bits); }
static inline vf vf_and(vf a, vf b) { return _mm_and_ps(a, b); }
static inline vf vf_xor(vf a, vf b) { return _mm_xor_ps(a, b); }
static inline vf vf_shift_left(vf x, int places) { return (vf)((u32x4)x << places); }
static inline vf vf_shift_right(vf x, int places) { return (vf)((u32x4)x >> places); }

static inline vm vf_eq(vf a, vf b) { return _mm_cmpeq_ps(a, b); }
static inline vm vf_lt(vf a, vf b) { return _mm_cmplt_ps(a, b); }
static inline vm vf_le(vf a, vf b) { return _mm_cmple_ps(a, b); }
static inline vf vf_select(vm mask, vf a, vf b) { return _mm_or_ps(vf_and(mask, a), _mm_andnot_ps(mask, b)); }
static inline vf vf_masked(vm mask, vf x) { return vf_and(mask, x); }
static inline vm vm_set(bool x) { return vf_set_bits(x ? 0xffffffff : 0); }
static inline vm vm_and(vm a, vm b) { return vf_and(a, b); }
static inline vm vm_or(vm a, vm b) { return _mm_or_ps(a, b); }
static inline vm vm_xor(vm a, vm b) { return vf_xor(a, b); }
static inline uint32_t vm_bits(vm x) { return (uint32_t)_mm_movemask_ps(x); }
static inline bool vm_any(vm x) { return vm_bits(x) != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }
static inline void vm_store(uint8_t *to, vm x) { vi_store_clamped_uint8(to, _mm_srli_epi32((vi)x, 31)); }

static inline vi load_four_bytes(const void *from) {
    int32_t bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return _mm_cvtsi32_si128(bytes);
}

static inline vi load_eight_bytes(const void *from) {
    long long bytes;
    __builtin_memcpy(&bytes, from, sizeof bytes);
    return _mm_cvtsi64_si128(bytes);
}

static inline void store_four_bytes(void *to, vi x) { __builtin_memcpy(to, &x, 4); }
static inline void store_eight_bytes(void *to, vi x) { __builtin_memcpy(to, &x, 8); }

static inline vi vi_set(int32_t x) { return _mm_set1_epi32(x); }
static inline vi vi_load(const int32_t *from) { return vi_load_bytes(from); }

static inline vi vi_load_int8(const int8_t *from) {
    const vi bytes = load_four_bytes(from), words = _mm_unpacklo_epi8(bytes, bytes);
    return _mm_srai_epi32(_mm_unpacklo_epi16(words, words), 24);
}

static inline vi vi_load_uint8(const uint8_t *from) {
    return _mm_unpacklo_epi16(_mm_unpacklo_epi8(load_four_bytes(from), vi_set(0)), vi_set(0));
}

static inline vi vi_load_int16(const int16_t *from) {
    const vi words = load_eight_bytes(from);
    return _mm_srai_epi32(_mm_unpacklo_epi16(words, words), 16);
}

static inline vi vi_load_uint16(const uint16_t *from) {
    return _mm_unpacklo_epi16(load_eight_bytes(from), vi_set(0));
}

static inline vi vi_load_int64(const int64_t *from) {
    return (vi)_mm_shuffle_ps((vf)vi_load_bytes(from), (vf)vi_load_bytes(from + 2), 0x88);
}

static inline vi vi_load_saturated(const int64_t *from) {
    const vi low = vi_load_int64(from);
    const vi high = (vi)_mm_shuffle_ps((vf)vi_load_bytes(from), (vf)vi_load_bytes(from + 2), 0xdd);
    const vi bound = vi_xor(_mm_srai_epi32(high, 31), vi_set(INT32_MAX));
    return vi_select(vi_eq(high, _mm_srai_epi32(low, 31)), low, bound);
}

static inline vi vi_load_pairs(const uint8_t *low, const uint8_t *high) {
    return _mm_unpacklo_epi8(_mm_unpacklo_epi8(load_four_bytes(low), load_four_bytes(high)), vi_set(0));
}

static inline void vi_store(int32_t *to, vi x) { vi_store_bytes(to, x); }
static inline void vi_store_uint8(uint8_t *to, vi x) { vi_store_clamped_uint8(to, vi_and(x, vi_set(0xff))); }

static inline void vi_store_clamped_int8(int8_t *to, vi x) {
    const vi words = _mm_packs_epi32(x, x);
    store_four_bytes(to, _mm_packs_epi16(words, words));
}

static inline void vi_store_clamped_uint8(uint8_t *to, vi x) {
    const vi words = _mm_packs_epi32(x, x);
    store_four_bytes(to, _mm_packus_epi16(words, words));
}

static inline void vi_store_uint16(uint16_t *to, vi x) {
    const vi wrapped = _mm_srai_epi32(_mm_slli_epi32(x, 16), 16);
    store_eight_bytes(to, _mm_packs_epi32(wrapped, wrapped));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    vi_store_bytes(to, _mm_unpacklo_epi32(x, _mm_srai_epi32(x, 31)));
    vi_store_bytes(to + 2, _mm_unpackhi_epi32(x, _mm_srai_epi32(x, 31)));
}

static inline vf vf_gather(const float *from, vi offsets) {
    const i32x4 at = (i32x4)offsets;
    return (vf){from[at[0]], from[at[1]], from[at[2]], from[at[3]]};
}

/* Constant places become one shuffle. */
static inline vf vf_permute(vf x, vi places) {
    const i32x4 at = (i32x4)places & 3;
    return (vf){x[at[0]], x[at[1]], x[at[2]], x[at[3]]};
}

static inline vf vf_zip_low(vf a, vf b) { return _mm_unpacklo_ps(a, b); }
static inline vf vf_zip_high(vf a, vf b) { return _mm_unpackhi_ps(a, b); }

static inline vi vi_bits(vf x) { return (vi)x; }
static inline vf vf_from_bits(vi x) { return (vf)x; }
static inline vf vf_from_int(vi x) { return _mm_cvtepi32_ps(x); }
static inline vi vi_truncate(vf x) { return _mm_cvttps_epi32(x); }
static inline vi vi_nearest(vf x) { return _mm_cvtps_epi32(x); }

static inline vi vi_add(vi a, vi b) { return _mm_add_epi32(a, b); }
static inline vi vi_sub(vi a, vi b) { return _mm_sub_epi32(a, b); }
static inline vi vi_mul(vi a, vi b) { return (vi)((u32x4)a * (u32x4)b); }
static inline vi vi_max(vi a, vi b) { return vi_select(vi_lt(b, a), a, b); }
static inline vi vi_min(vi a, vi b) { return vi_select(vi_lt(a, b), a, b); }
static inline vi vi_and(vi a, vi b) { return a & b; }
static inline vi vi_or(vi a, vi b) { return a | b; }
static inline vi vi_xor(vi a, vi b) { return a ^ b; }

/* Constant places become one shift, and others go lane by lane. */
static inline vi vi_shift_left(vi x, vi places) {
    return (vi)((u32x4)x << ((u32x4)places & 31)) & (vi)((u32x4)places < 32);
}

static inline vi vi_shift_right(vi x, vi places) {
    return (vi)((u32x4)x >> ((u32x4)places & 31)) & (vi)((u32x4)places < 32);
}

static inline vi vi_shift_right_signed(vi x, int places) { return (vi)((i32x4)x >> places); }
static inline vm vi_eq(vi a, vi b) { return (vm)_mm_cmpeq_epi32(a, b); }
static inline vm vi_lt(vi a, vi b) { return (vm)_mm_cmplt_epi32(a, b); }
static inline vi vi_select(vm mask, vi a, vi b) { return ((vi)mask & a) | _mm_andnot_si128((vi)mask, b); }

/* Of the first two lanes. A quotient of doubles never rounds up to a whole number,
   and 2^31 converts to INT32_MIN. */
static inline vi quotients(vi a, vi b) { return _mm_cvttpd_epi32(_mm_cvtepi32_pd(a) / _mm_cvtepi32_pd(b)); }

static inline vi vi_div(vi a, vi b) {
    const vi high = quotients(_mm_unpackhi_epi64(a, a), _mm_unpackhi_epi64(b, b));
    return vi_select(vi_eq(b, vi_set(0)), b, _mm_unpacklo_epi64(quotients(a, b), high));
}

static inline vi vi_one_of_16(const uint8_t *entries, vi places) {
    const i32x4 at = (i32x4)places;
    return (vi)(i32x4){entries[at[0]], entries[at[1]], entries[at[2]], entries[at[3]]};
}

static inline void look_up_register(uint8_t *to, const uint8_t *from, const uint8_t *table) {
#pragma GCC unroll 16
    for (int i = 0; i < 16; i++) to[i] = table[from[i]];
}

static inline vi vi_dot_words(vi sums, vi a, vi b) { return vi_add(sums, _mm_madd_epi16(a, b)); }
static inline vi vi_add_words(vi a, vi b) { return _mm_add_epi16(a, b); }
static inline vi vi_sub_words(vi a, vi b) { return _mm_sub_epi16(a, b); }
static inline vi vi_mul_words(int16_t factor, vi x) { return _mm_mullo_epi16(x, _mm_set1_epi16(factor)); }
static inline vi vi_max_bytes(vi a, vi b) { return _mm_max_epu8(a, b); }
static inline vi vi_even_bytes(vi x) { return vi_odd_bytes(_mm_slli_epi16(x, 8)); }
static inline vi vi_odd_bytes(vi x) { return _mm_srai_epi16(x, 8); }

static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    const vi even = _mm_mullo_epi16(vi_and(levels, vi_set(0x00ff00ff)), vi_even_bytes(inputs));
    const vi odd = _mm_mullo_epi16(_mm_srli_epi16(levels, 8), vi_odd_bytes(inputs));
    return vi_settled(vi_add_words(partial, vi_add_words(even, odd)));
}

static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) {
    return vi_dot_words(sums, partial, vi_set(factor * 0x10001));
}

/* x itself, hidden from the compiler, which would regroup sums and run out of registers. */
static inline vi vi_settled(vi x) {
    __asm__("" : "+x"(x));
    return x;
}
