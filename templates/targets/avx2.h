/* The vector vocabulary in AVX2, FMA and F16C. generic.h gives each primitive's meaning. */

typedef __m256 vf;
typedef __m256i vi;
typedef __m256 vm;

static inline vf vf_set(float x) { return _mm256_set1_ps(x); }
static inline float vf_first(vf x) { return _mm256_cvtss_f32(x); }
static inline vf vf_load(const float *from) { return _mm256_loadu_ps(from); }
static inline void vf_store(float *to, vf x) { _mm256_storeu_ps(to, x); }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    if (lanes >= 8) return _mm256_loadu_ps(from);
    const __m256i places = _mm256_setr_epi32(0, 1, 2, 3, 4, 5, 6, 7);
    return _mm256_maskload_ps(from, _mm256_cmpgt_epi32(_mm256_set1_epi32((int)lanes), places));
}

/* Masked stores are slow on AMD cores. */
static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    if (lanes >= 8) {
        _mm256_storeu_ps(to, x);
        return;
    }
    __m128 rest = _mm256_castps256_ps128(x);
    if (lanes & 4) {
        _mm_storeu_ps(to, rest);
        rest = _mm256_extractf128_ps(x, 1);
    }
    if (lanes & 2) {
        _mm_storeu_si64(to + (lanes & 4), _mm_castps_si128(rest));
        rest = _mm_movehl_ps(rest, rest);
    }
    if (lanes & 1) _mm_store_ss(to + (lanes & 6), rest);
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return _mm256_setr_ps(from[0], from[stride], from[2 * stride], from[3 * stride], from[4 * stride],
                          from[5 * stride], from[6 * stride], from[7 * stride]);
}

static inline vf vf_load_float16(const uint16_t *from) {
    return _mm256_cvtph_ps(_mm_loadu_si128((const void *)from));
}
static inline void vf_store_float16(uint16_t *to, vf x) {
    _mm_storeu_si128((void *)to, _mm256_cvtps_ph(x, 0));
}
static inline vf vf_round_float16(vf x) { return _mm256_cvtph_ps(_mm256_cvtps_ph(x, 0)); }

static inline vf vf_round_bfloat16(vf x) {
    const __m256i bits = _mm256_castps_si256(x);
    const __m256i odd = _mm256_and_si256(_mm256_srli_epi32(bits, 16), _mm256_set1_epi32(1));
    const vf raised =
        _mm256_castsi256_ps(_mm256_add_epi32(_mm256_add_epi32(bits, odd), _mm256_set1_epi32(0x7fff)));
    return vf_and(_mm256_or_ps(raised, _mm256_cmp_ps(x, x, _CMP_UNORD_Q)), vf_set_bits(0xffff0000));
}

static inline void vf_store_bfloat16(uint16_t *to, vf x) {
    const __m256i halves = _mm256_srli_epi32(_mm256_castps_si256(x), 16);
    _mm_storeu_si128((void *)to,
                     _mm_packus_epi32(_mm256_castsi256_si128(halves), _mm256_extracti128_si256(halves, 1)));
}

static inline vf vf_add(vf a, vf b) { return _mm256_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm256_sub_ps(a, b); }

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline vf vf_unfused(vf x) {
#ifdef __clang__
    __asm__("" : "+x"(x));
#endif
    return x;
}

static inline vf vf_mul(vf a, vf b) { return vf_unfused(_mm256_mul_ps(a, b)); }
static inline vf vf_div(vf a, vf b) { return vf_unfused(_mm256_div_ps(a, b)); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm256_fmadd_ps(a, b, c); }
static inline vf vf_sqrt(vf x) { return _mm256_sqrt_ps(x); }
static inline vf vf_floor(vf x) { return _mm256_floor_ps(x); }
static inline vf vf_ceil(vf x) { return _mm256_ceil_ps(x); }
static inline vf vf_round(vf x) { return _mm256_round_ps(x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC); }
static inline vf vf_at_least(vf bound, vf x) { return _mm256_max_ps(bound, x); }
static inline vf vf_at_most(vf bound, vf x) { return _mm256_min_ps(bound, x); }

static inline vf vf_set_bits(uint32_t bits) { return _mm256_castsi256_ps(_mm256_set1_epi32((int)bits)); }
static inline vf vf_and(vf a, vf b) { return _mm256_and_ps(a, b); }
static inline vf vf_xor(vf a, vf b) { return _mm256_xor_ps(a, b); }
static inline vf vf_shift_left(vf x, int places) {
    return _mm256_castsi256_ps(_mm256_slli_epi32(_mm256_castps_si256(x), places));
}
static inline vf vf_shift_right(vf x, int places) {
    return _mm256_castsi256_ps(_mm256_srli_epi32(_mm256_castps_si256(x), places));
}

static inline vm vf_eq(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_EQ_OQ); }
static inline vm vf_lt(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LT_OQ); }
static inline vm vf_le(vf a, vf b) { return _mm256_cmp_ps(a, b, _CMP_LE_OQ); }
static inline vf vf_select(vm mask, vf a, vf b) { return _mm256_blendv_ps(b, a, mask); }
static inline vf vf_masked(vm mask, vf x) { return _mm256_and_ps(mask, x); }
static inline vm vm_set(bool x) { return vf_set_bits(x ? 0xffffffff : 0); }
static inline vm vm_and(vm a, vm b) { return _mm256_and_ps(a, b); }
static inline vm vm_or(vm a, vm b) { return _mm256_or_ps(a, b); }
static inline vm vm_xor(vm a, vm b) { return _mm256_xor_ps(a, b); }

static inline bool vm_any(vm x) { return _mm256_movemask_ps(x) != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }

static inline vi vi_set(int32_t x) { return _mm256_set1_epi32(x); }
static inline vi vi_load(const int32_t *from) { return _mm256_loadu_si256((const void *)from); }
static inline vi vi_load_int8(const int8_t *from) { return _mm256_cvtepi8_epi32(_mm_loadu_si64(from)); }
static inline vi vi_load_uint8(const uint8_t *from) { return _mm256_cvtepu8_epi32(_mm_loadu_si64(from)); }
static inline vi vi_load_int16(const int16_t *from) {
    return _mm256_cvtepi16_epi32(_mm_loadu_si128((const void *)from));
}
static inline vi vi_load_uint16(const uint16_t *from) {
    return _mm256_cvtepu16_epi32(_mm_loadu_si128((const void *)from));
}

static inline vi load_halves(const int64_t *from, bool high) {
    const vf a = vf_from_bits(_mm256_loadu_si256((const void *)from));
    const vf b = vf_from_bits(_mm256_loadu_si256((const void *)(from + 4)));
    const vf halves = high ? _mm256_shuffle_ps(a, b, 0xdd) : _mm256_shuffle_ps(a, b, 0x88);
    return _mm256_permute4x64_epi64(vi_bits(halves), 0xd8);
}

static inline vi vi_load_int64(const int64_t *from) { return load_halves(from, false); }

static inline vi vi_load_saturated(const int64_t *from) {
    const vi low = load_halves(from, false), high = load_halves(from, true);
    const vi limit = vi_xor(_mm256_srai_epi32(high, 31), vi_set(INT32_MAX));
    return vi_select(vi_eq(high, _mm256_srai_epi32(low, 31)), low, limit);
}

static inline __m128i low_lanes(vi x) { return _mm256_castsi256_si128(x); }
static inline __m128i high_lanes(vi x) { return _mm256_extracti128_si256(x, 1); }
static inline __m128i packed_words(vi x) { return _mm_packus_epi32(low_lanes(x), high_lanes(x)); }
static inline void vi_store(int32_t *to, vi x) { _mm256_storeu_si256((void *)to, x); }

static inline void store_packed_bytes(uint8_t *to, vi x) {
    const __m128i words = packed_words(x);
    _mm_storeu_si64(to, _mm_packus_epi16(words, words));
}

static inline void vm_store(uint8_t *to, vm x) { store_packed_bytes(to, _mm256_srli_epi32(vi_bits(x), 31)); }
static inline void vi_store_uint8(uint8_t *to, vi x) { store_packed_bytes(to, vi_and(x, vi_set(0xff))); }

static inline void vi_store_uint16(uint16_t *to, vi x) {
    _mm_storeu_si128((void *)to, packed_words(vi_and(x, vi_set(0xffff))));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    _mm256_storeu_si256((void *)to, _mm256_cvtepi32_epi64(low_lanes(x)));
    _mm256_storeu_si256((void *)(to + 4), _mm256_cvtepi32_epi64(high_lanes(x)));
}

static inline vf vf_gather(const float *from, vi offsets) { return _mm256_i32gather_ps(from, offsets, 4); }
static inline vf vf_permute(vf x, vi places) { return _mm256_permutevar8x32_ps(x, places); }

static inline vf vf_zip_low(vf a, vf b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x20);
}
static inline vf vf_zip_high(vf a, vf b) {
    return _mm256_permute2f128_ps(_mm256_unpacklo_ps(a, b), _mm256_unpackhi_ps(a, b), 0x31);
}

static inline vi vi_bits(vf x) { return _mm256_castps_si256(x); }
static inline vf vf_from_bits(vi x) { return _mm256_castsi256_ps(x); }
static inline vf vf_from_int(vi x) { return _mm256_cvtepi32_ps(x); }
static inline vi vi_truncate(vf x) { return _mm256_cvttps_epi32(x); }

static inline vi vi_add(vi a, vi b) { return _mm256_add_epi32(a, b); }
static inline vi vi_sub(vi a, vi b) { return _mm256_sub_epi32(a, b); }
static inline vi vi_mul(vi a, vi b) { return _mm256_mullo_epi32(a, b); }
static inline vi vi_max(vi a, vi b) { return _mm256_max_epi32(a, b); }
static inline vi vi_min(vi a, vi b) { return _mm256_min_epi32(a, b); }
static inline vi vi_and(vi a, vi b) { return _mm256_and_si256(a, b); }
static inline vi vi_or(vi a, vi b) { return _mm256_or_si256(a, b); }
static inline vi vi_xor(vi a, vi b) { return _mm256_xor_si256(a, b); }
static inline vi vi_shift_left(vi x, vi places) { return _mm256_sllv_epi32(x, places); }
static inline vi vi_shift_right(vi x, vi places) { return _mm256_srlv_epi32(x, places); }
static inline vm vi_eq(vi a, vi b) { return vf_from_bits(_mm256_cmpeq_epi32(a, b)); }
static inline vm vi_lt(vi a, vi b) { return vf_from_bits(_mm256_cmpgt_epi32(b, a)); }
static inline vi vi_select(vm mask, vi a, vi b) { return _mm256_blendv_epi8(b, a, vi_bits(mask)); }

/* A quotient of doubles never rounds up to a whole number, and 2^31 converts to INT32_MIN. */
static inline __m128i quotients(__m128i a, __m128i b) {
    return _mm256_cvttpd_epi32(_mm256_div_pd(_mm256_cvtepi32_pd(a), _mm256_cvtepi32_pd(b)));
}

static inline vi vi_div(vi a, vi b) {
    const __m128i low = quotients(low_lanes(a), low_lanes(b)), high = quotients(high_lanes(a), high_lanes(b));
    return vi_select(vi_eq(b, vi_set(0)), b, _mm256_set_m128i(high, low));
}
