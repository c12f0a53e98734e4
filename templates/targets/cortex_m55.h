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
