/* AVX-512 on a CPU with AVX2: SIMDe, and the intrinsics that Debian's version of it lacks, after Intel's
   guide. Compile with -mavx2 -mfma -mf16c, without which SIMDe's multiply-add is not fused. */
#ifndef EMULATED_AVX512_H
#define EMULATED_AVX512_H

#include <immintrin.h>
#include <stdint.h>
#include <string.h>

#define SIMDE_ENABLE_NATIVE_ALIASES
#include <simde/x86/avx512.h>

#define INTRINSIC(intel, gcc) intel

#define CONVERSION(name, result_type, result_element, source_type, source_element, count)                    \
    static inline result_type emulated_##name(source_type x) {                                               \
        source_element from[count];                                                                          \
        result_element to[count];                                                                            \
        result_type result;                                                                                  \
        memcpy(from, &x, sizeof x);                                                                          \
        for (int lane = 0; lane < (count); lane++) to[lane] = (result_element)from[lane];                    \
        memcpy(&result, to, sizeof result);                                                                  \
        return result;                                                                                       \
    }

CONVERSION(cvtepi8_epi32, __m512i, int32_t, __m128i, int8_t, 16)
CONVERSION(cvtepu8_epi32, __m512i, int32_t, __m128i, uint8_t, 16)
CONVERSION(cvtepi16_epi32, __m512i, int32_t, __m256i, int16_t, 16)
CONVERSION(cvtepu16_epi32, __m512i, int32_t, __m256i, uint16_t, 16)
CONVERSION(cvtepi32_epi8, __m128i, uint8_t, __m512i, int32_t, 16)
CONVERSION(cvtepi32_epi16, __m256i, uint16_t, __m512i, int32_t, 16)
CONVERSION(cvtepi32_epi64, __m512i, int64_t, __m256i, int32_t, 8)
CONVERSION(cvtepi32_ps, __m512, float, __m512i, int32_t, 16)
CONVERSION(cvtepi32_pd, __m512d, double, __m256i, int32_t, 8)

/* Where C leaves the result undefined, the narrower instruction does each half. */
#define BY_HALVES(name, result_type, result_half, source_type, source_half)                                  \
    static inline result_type emulated_##name(source_type x) {                                               \
        source_half from[2];                                                                                 \
        result_type result;                                                                                  \
        memcpy(from, &x, sizeof x);                                                                          \
        const result_half to[2] = {_mm256_##name(from[0]), _mm256_##name(from[1])};                          \
        memcpy(&result, to, sizeof result);                                                                  \
        return result;                                                                                       \
    }

BY_HALVES(cvtph_ps, __m512, __m256, __m256i, __m128i)
BY_HALVES(cvtps_epi32, __m512i, __m256i, __m512, __m256)
BY_HALVES(cvttps_epi32, __m512i, __m256i, __m512, __m256)
BY_HALVES(cvttpd_epi32, __m256i, __m128i, __m512d, __m256d)

static inline __m256i emulated_cvtps_ph(__mmask16 mask, __m512 x) {
    uint16_t to[16];
    for (int lane = 0; lane < 16; lane++) to[lane] = mask >> lane & 1 ? _cvtss_sh(x[lane], 0) : 0;
    return _mm256_loadu_si256((const void *)to);
}

/* Masked lanes touch no memory. */
static inline __m512 emulated_maskz_loadu_ps(__mmask16 mask, const float *from) {
    __m512 result = {0};
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) result[lane] = from[lane];
    return result;
}

static inline void emulated_mask_storeu_ps(float *to, __mmask16 mask, __m512 x) {
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) to[lane] = x[lane];
}

static inline __m128i emulated_maskz_loadu_epi8(__mmask16 mask, const uint8_t *from) {
    uint8_t to[16];
    for (int lane = 0; lane < 16; lane++) to[lane] = mask >> lane & 1 ? from[lane] : 0;
    return _mm_loadu_si128((const void *)to);
}

static inline void emulated_mask_storeu_epi8(uint8_t *to, __mmask16 mask, __m128i x) {
    uint8_t from[16];
    memcpy(from, &x, sizeof from);
    for (int lane = 0; lane < 16; lane++)
        if (mask >> lane & 1) to[lane] = from[lane];
}

static inline __m512 emulated_gather_ps(__m512i offsets, const void *from, ptrdiff_t scale) {
    int32_t places[16];
    float to[16];
    memcpy(places, &offsets, sizeof places);
    for (int lane = 0; lane < 16; lane++) memcpy(to + lane, (const char *)from + places[lane] * scale, 4);
    return _mm512_loadu_ps(to);
}

/* The compilers' own headers have some of these as macros. */
#undef _mm512_cmplt_epi32_mask
#undef _mm512_i32gather_ps
#undef _mm512_madd_epi16
#undef _mm512_maskz_cvtps_ph

/* NOLINTBEGIN(bugprone-reserved-identifier) */
#define _mm512_cmplt_epi32_mask(a, b) _mm512_cmpgt_epi32_mask(b, a)
#define _mm512_cvtepi8_epi32 emulated_cvtepi8_epi32
#define _mm512_cvtepu8_epi32 emulated_cvtepu8_epi32
#define _mm512_cvtepi16_epi32 emulated_cvtepi16_epi32
#define _mm512_cvtepu16_epi32 emulated_cvtepu16_epi32
#define _mm512_cvtepi32_epi8 emulated_cvtepi32_epi8
#define _mm512_cvtepi32_epi16 emulated_cvtepi32_epi16
#define _mm512_cvtepi32_epi64 emulated_cvtepi32_epi64
#define _mm512_cvtepi32_ps emulated_cvtepi32_ps
#define _mm512_cvtepi32_pd emulated_cvtepi32_pd
#define _mm512_cvtph_ps emulated_cvtph_ps
#define _mm512_cvtps_epi32 emulated_cvtps_epi32
#define _mm512_cvtusepi32_epi8(x) emulated_cvtepi32_epi8(_mm512_min_epu32(x, _mm512_set1_epi32(255)))
#define _mm_mask_storeu_epi8 emulated_mask_storeu_epi8
#define _mm_maskz_loadu_epi8 emulated_maskz_loadu_epi8
#define _mm512_cvtss_f32(x) ((x)[0])
#define _mm512_cvttps_epi32 emulated_cvttps_epi32
#define _mm512_cvttpd_epi32 emulated_cvttpd_epi32
#define _mm512_i32gather_ps emulated_gather_ps
#define _mm512_kand(a, b) ((__mmask16)((a) & (b)))
#define _mm512_kor(a, b) ((__mmask16)((a) | (b)))
#define _mm512_kxor(a, b) ((__mmask16)((a) ^ (b)))
#define _mm512_madd_epi16 simde_mm512_madd_epi16
#define _mm512_mask_storeu_ps emulated_mask_storeu_ps
#define _mm512_maskz_loadu_ps emulated_maskz_loadu_ps
#define _mm512_maskz_cvtps_ph(mask, x, rounding)                                                             \
    ((rounding) == 0 ? emulated_cvtps_ph(mask, x) : (__builtin_trap(), _mm256_setzero_si256()))
/* NOLINTEND(bugprone-reserved-identifier) */

#endif
