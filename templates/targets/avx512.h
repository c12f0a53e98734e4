/* The vector vocabulary in AVX-512 F, BW, DQ and VL. generic.h gives each primitive's meaning. */

typedef __m512 vf;
typedef __m512i vi;
typedef __mmask16 vm;

static inline vf vf_set(float x) { return _mm512_set1_ps(x); }
static inline float vf_first(vf x) { return _mm512_cvtss_f32(x); }
static inline vf vf_load(const float *from) { return _mm512_loadu_ps(from); }
static inline void vf_store(float *to, vf x) { _mm512_storeu_ps(to, x); }
static inline vm vm_first(ptrdiff_t lanes) { return (vm)(lanes >= 16 ? 0xffff : (1u << lanes) - 1); }

static inline vf vf_load_part(const float *from, ptrdiff_t lanes) {
    return _mm512_maskz_loadu_ps(vm_first(lanes), from);
}

static inline void vf_store_part(float *to, ptrdiff_t lanes, vf x) {
    _mm512_mask_storeu_ps(to, vm_first(lanes), x);
}

static inline vf vf_load_strided(const float *from, ptrdiff_t stride) {
    return _mm512_setr_ps(from[0], from[stride], from[2 * stride], from[3 * stride], from[4 * stride],
                          from[5 * stride], from[6 * stride], from[7 * stride], from[8 * stride],
                          from[9 * stride], from[10 * stride], from[11 * stride], from[12 * stride],
                          from[13 * stride], from[14 * stride], from[15 * stride]);
}

static inline vf vf_load_float16(const uint16_t *from) {
    return _mm512_cvtph_ps(_mm256_loadu_si256((const void *)from));
}
static inline __m256i float16_lanes(vf x) { return _mm512_maskz_cvtps_ph(0xffff, x, 0); }
static inline void vf_store_float16(uint16_t *to, vf x) { _mm256_storeu_si256((void *)to, float16_lanes(x)); }
static inline vf vf_round_float16(vf x) { return _mm512_cvtph_ps(float16_lanes(x)); }

static inline vf vf_round_bfloat16(vf x) {
    const __m512i bits = _mm512_castps_si512(x);
    const __m512i odd = _mm512_and_si512(_mm512_srli_epi32(bits, 16), _mm512_set1_epi32(1));
    const vf raised =
        _mm512_castsi512_ps(_mm512_add_epi32(_mm512_add_epi32(bits, odd), _mm512_set1_epi32(0x7fff)));
    return vf_and(vf_select(vf_eq(x, x), raised, vf_set_bits(0xffffffff)), vf_set_bits(0xffff0000));
}

static inline vf vf_add(vf a, vf b) { return _mm512_add_ps(a, b); }
static inline vf vf_sub(vf a, vf b) { return _mm512_sub_ps(a, b); }

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline vf vf_unfused(vf x) {
#ifdef __clang__
    __asm__("" : "+v"(x));
#endif
    return x;
}

static inline vf vf_mul(vf a, vf b) { return vf_unfused(_mm512_mul_ps(a, b)); }
static inline vf vf_div(vf a, vf b) { return vf_unfused(_mm512_div_ps(a, b)); }
static inline vf vf_fma(vf a, vf b, vf c) { return _mm512_fmadd_ps(a, b, c); }
static inline vf vf_sqrt(vf x) { return _mm512_sqrt_ps(x); }
static inline vf vf_floor(vf x) { return _mm512_floor_ps(x); }
static inline vf vf_ceil(vf x) { return _mm512_ceil_ps(x); }

static inline vf vf_round(vf x) {
    return _mm512_maskz_roundscale_ps(0xffff, x, _MM_FROUND_TO_NEAREST_INT | _MM_FROUND_NO_EXC);
}

static inline vf vf_at_least(vf bound, vf x) { return _mm512_max_ps(bound, x); }
static inline vf vf_at_most(vf bound, vf x) { return _mm512_min_ps(bound, x); }

static inline vf vf_set_bits(uint32_t bits) { return _mm512_castsi512_ps(_mm512_set1_epi32((int)bits)); }
static inline vf vf_and(vf a, vf b) { return _mm512_and_ps(a, b); }
static inline vf vf_xor(vf a, vf b) { return _mm512_xor_ps(a, b); }
static inline vf vf_shift_left(vf x, int places) {
    return _mm512_castsi512_ps(_mm512_slli_epi32(_mm512_castps_si512(x), places));
}
static inline vf vf_shift_right(vf x, int places) {
    return _mm512_castsi512_ps(_mm512_srli_epi32(_mm512_castps_si512(x), places));
}

static inline vm vf_eq(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_EQ_OQ); }
static inline vm vf_lt(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LT_OQ); }
static inline vm vf_le(vf a, vf b) { return _mm512_cmp_ps_mask(a, b, _CMP_LE_OQ); }
static inline vf vf_select(vm mask, vf a, vf b) { return _mm512_mask_blend_ps(mask, b, a); }
static inline vf vf_masked(vm mask, vf x) { return _mm512_maskz_mov_ps(mask, x); }
static inline vm vm_set(bool x) { return x ? 0xffff : 0; }
static inline vm vm_and(vm a, vm b) { return _mm512_kand(a, b); }
static inline vm vm_or(vm a, vm b) { return _mm512_kor(a, b); }
static inline vm vm_xor(vm a, vm b) { return _mm512_kxor(a, b); }
static inline bool vm_any(vm x) { return x != 0; }
static inline vm vm_load(const uint8_t *from) { return vi_lt(vi_set(0), vi_load_uint8(from)); }
static inline void vm_store(uint8_t *to, vm x) { vi_store_uint8(to, _mm512_maskz_set1_epi32(x, 1)); }

static inline vi vi_set(int32_t x) { return _mm512_set1_epi32(x); }
static inline vi vi_load(const int32_t *from) { return _mm512_loadu_si512(from); }
static inline vi vi_load_int8(const int8_t *from) {
    return _mm512_cvtepi8_epi32(_mm_loadu_si128((const void *)from));
}
static inline vi vi_load_uint8(const uint8_t *from) {
    return _mm512_cvtepu8_epi32(_mm_loadu_si128((const void *)from));
}
static inline vi vi_load_int16(const int16_t *from) {
    return _mm512_cvtepi16_epi32(_mm256_loadu_si256((const void *)from));
}
static inline vi vi_load_uint16(const uint16_t *from) {
    return _mm512_cvtepu16_epi32(_mm256_loadu_si256((const void *)from));
}

static inline __m256i low_lanes(vi x) { return _mm512_castsi512_si256(x); }
static inline __m256i high_lanes(vi x) { return _mm512_extracti64x4_epi64(x, 1); }
static inline vi joined_lanes(__m256i low, __m256i high) {
    return _mm512_inserti64x4(_mm512_castsi256_si512(low), high, 1);
}

static inline vi vi_load_int64(const int64_t *from) {
    return joined_lanes(_mm512_cvtepi64_epi32(_mm512_loadu_si512(from)),
                        _mm512_cvtepi64_epi32(_mm512_loadu_si512(from + 8)));
}

static inline vi vi_load_saturated(const int64_t *from) {
    return joined_lanes(_mm512_cvtsepi64_epi32(_mm512_loadu_si512(from)),
                        _mm512_cvtsepi64_epi32(_mm512_loadu_si512(from + 8)));
}

static inline void vi_store(int32_t *to, vi x) { _mm512_storeu_si512(to, x); }
static inline void vi_store_uint8(uint8_t *to, vi x) {
    _mm_storeu_si128((void *)to, _mm512_cvtepi32_epi8(x));
}
static inline void vi_store_uint16(uint16_t *to, vi x) {
    _mm256_storeu_si256((void *)to, _mm512_cvtepi32_epi16(x));
}

static inline void vi_store_int64(int64_t *to, vi x) {
    _mm512_storeu_si512(to, _mm512_cvtepi32_epi64(low_lanes(x)));
    _mm512_storeu_si512(to + 8, _mm512_cvtepi32_epi64(high_lanes(x)));
}

static inline vf vf_gather(const float *from, vi offsets) { return _mm512_i32gather_ps(offsets, from, 4); }
static inline vf vf_permute(vf x, vi places) { return _mm512_permutexvar_ps(places, x); }

static inline vi zip_places(void) {
    return _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
}
static inline vf vf_zip_low(vf a, vf b) { return _mm512_permutex2var_ps(a, zip_places(), b); }
static inline vf vf_zip_high(vf a, vf b) {
    return _mm512_permutex2var_ps(a, vi_add(zip_places(), vi_set(8)), b);
}

static inline vi vi_bits(vf x) { return _mm512_castps_si512(x); }
static inline vf vf_from_bits(vi x) { return _mm512_castsi512_ps(x); }
static inline vf vf_from_int(vi x) { return _mm512_cvtepi32_ps(x); }
static inline vi vi_truncate(vf x) { return _mm512_cvttps_epi32(x); }

static inline vi vi_add(vi a, vi b) { return _mm512_add_epi32(a, b); }
static inline vi vi_sub(vi a, vi b) { return _mm512_sub_epi32(a, b); }
static inline vi vi_mul(vi a, vi b) { return _mm512_mullo_epi32(a, b); }
static inline vi vi_max(vi a, vi b) { return _mm512_max_epi32(a, b); }
static inline vi vi_min(vi a, vi b) { return _mm512_min_epi32(a, b); }
static inline vi vi_and(vi a, vi b) { return _mm512_and_si512(a, b); }
static inline vi vi_or(vi a, vi b) { return _mm512_or_si512(a, b); }
static inline vi vi_xor(vi a, vi b) { return _mm512_xor_si512(a, b); }
static inline vi vi_shift_left(vi x, vi places) { return _mm512_sllv_epi32(x, places); }
static inline vi vi_shift_right(vi x, vi places) { return _mm512_srlv_epi32(x, places); }
static inline vm vi_eq(vi a, vi b) { return _mm512_cmpeq_epi32_mask(a, b); }
static inline vm vi_lt(vi a, vi b) { return _mm512_cmplt_epi32_mask(a, b); }
static inline vi vi_select(vm mask, vi a, vi b) { return _mm512_mask_blend_epi32(mask, b, a); }

/* A quotient of doubles never rounds up to a whole number, and 2^31 converts to INT32_MIN. */
static inline __m256i quotients(__m256i a, __m256i b) {
    return _mm512_cvttpd_epi32(_mm512_div_pd(_mm512_cvtepi32_pd(a), _mm512_cvtepi32_pd(b)));
}

static inline vi vi_div(vi a, vi b) {
    const __m256i low = quotients(low_lanes(a), low_lanes(b)), high = quotients(high_lanes(a), high_lanes(b));
    return vi_select(vi_eq(b, vi_set(0)), b, joined_lanes(low, high));
}
