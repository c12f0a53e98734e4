/* Scalar operations that C leaves undefined, or to the machine. Each has one written result here.
   The evaluator includes this file, and generated C gets the definitions that it uses. */

static inline uint32_t f32_bits(float x) {
    const union {
        float value;
        uint32_t bits;
    } both = {x};
    return both.bits;
}

static inline float f32_from_bits(uint32_t bits) {
    const union {
        uint32_t bits;
        float value;
    } both = {bits};
    return both.value;
}

static inline uint64_t f64_bits(double x) {
    const union {
        double value;
        uint64_t bits;
    } both = {x};
    return both.bits;
}

static inline double f64_from_bits(uint64_t bits) {
    const union {
        uint64_t bits;
        double value;
    } both = {bits};
    return both.value;
}

/* Hides a product's origin from clang, whose -ffp-contract=fast overrides the pragma and would fuse it. */
static inline float f32_unfused(float x) {
    uint32_t zero = 0;
#ifdef __clang__
    __asm__("" : "+r"(zero));
#endif
    return f32_from_bits(f32_bits(x) ^ zero);
}

static inline double f64_unfused(double x) {
    uint32_t zero = 0;
#ifdef __clang__
    __asm__("" : "+r"(zero));
#endif
    return f64_from_bits(f64_bits(x) ^ zero);
}

/* The product is exact. An inexact sum is made odd, so that it is no tie for the second rounding. */
static inline float f32_fma_in_doubles(float a, float b, float c) {
    const double product = (double)a * b, sum = product + c, part = sum - product;
    const double lost = (product - (sum - part)) + (c - part);
    if (lost < 0 || lost > 0) return (float)f64_from_bits((f64_bits(sum) - ((lost < 0) != (sum < 0))) | 1);
    return (float)sum;
}

/* Without the instruction, newlib's fmaf rounds twice. */
static inline float f32_fma(float a, float b, float c) {
#if defined(__arm__) && !defined(__ARM_FEATURE_FMA)
    return f32_fma_in_doubles(a, b, c);
#else
    (void)f32_fma_in_doubles;
    return __builtin_fmaf(a, b, c);
#endif
}

static inline double f64_fma(double a, double b, double c) { return __builtin_fma(a, b, c); }

/* Clears the bits of the mask, and sets the one above them if any was set: a rounding to odd.
   What is left lies on the same side of every tie of a coarser rounding, and float32 holds it,
   so a narrow float is rounded once. */
static inline uint64_t sticky_bits(uint64_t bits, uint64_t mask) {
    return (bits | ((bits & mask) + mask)) & ~mask;
}

/* The bits below the highest three bytes. */
static inline uint64_t beyond_float32(uint64_t magnitude) {
    uint64_t mask = 0;
    for (; magnitude >> 24 != 0; magnitude >>= 8) mask = mask << 8 | 0xff;
    return mask;
}

/* Keeps 13 bits: two more than float16, and few enough for float32's denormals to hold bfloat16's. */
static inline double f64_sticky(double x) { return f64_from_bits(sticky_bits(f64_bits(x), 0xffffffffff)); }
static inline uint64_t uint_sticky(uint64_t a) { return sticky_bits(a, beyond_float32(a)); }

static inline int64_t int_sticky(int64_t a) {
    return (int64_t)sticky_bits((uint64_t)a, beyond_float32((uint64_t)(a < 0 ? ~a : a)));
}

/* A NaN in either operand wins; between zeros, the second operand does. */
static inline float f32_max(float a, float b) { return a > b || a != a ? a : b; }
static inline float f32_min(float a, float b) { return a < b || a != a ? a : b; }
static inline double f64_max(double a, double b) { return a > b || a != a ? a : b; }
static inline double f64_min(double a, double b) { return a < b || a != a ? a : b; }

static inline double f64_sigmoid(double x) { return 1 / (1 + __builtin_exp(-x)); }

/* Towards zero, saturating; NaN gives 0. */
static inline int64_t int_from_float(double x, int64_t highest) {
    if (x != x) return 0;
    return x >= (double)highest ? highest : x <= (double)(-highest - 1) ? -highest - 1 : (int64_t)x;
}

/* Towards zero, saturating; NaN gives 0. */
static inline uint64_t uint_from_float(double x, uint64_t highest) {
    return x >= (double)highest ? highest : x > 0 ? (uint64_t)x : 0;
}

static inline int64_t int_abs(int64_t a) { return a < 0 ? (int64_t)(0 - (uint64_t)a) : a; }
static inline int64_t int_max(int64_t a, int64_t b) { return a > b ? a : b; }
static inline int64_t int_min(int64_t a, int64_t b) { return a < b ? a : b; }
static inline int64_t int_saturate(int64_t a) { return int_min(int_max(a, INT32_MIN), INT32_MAX); }
static inline uint64_t uint_max(uint64_t a, uint64_t b) { return a > b ? a : b; }
static inline uint64_t uint_min(uint64_t a, uint64_t b) { return a < b ? a : b; }
static inline bool int_eq(int64_t a, int64_t b) { return a == b; }
static inline bool int_lt(int64_t a, int64_t b) { return a < b; }
static inline bool int_le(int64_t a, int64_t b) { return a <= b; }
static inline bool uint_eq(uint64_t a, uint64_t b) { return a == b; }
static inline bool uint_lt(uint64_t a, uint64_t b) { return a < b; }
static inline bool uint_le(uint64_t a, uint64_t b) { return a <= b; }
static inline uint64_t uint_shift_left(uint64_t a, uint64_t places) { return places < 64 ? a << places : 0; }
static inline uint64_t uint_shift_right(uint64_t a, uint64_t places) { return places < 64 ? a >> places : 0; }

/* Times multiplier / 2^31, rounded half up; then over 2^places, rounded half away from zero. */
static inline int32_t int32_rescale(int32_t x, int32_t multiplier, int32_t places) {
    const int32_t high = (int32_t)(((int64_t)x * multiplier + 0x40000000) >> 31);
    const int32_t mask = (int32_t)((1u << places) - 1);
    return (high >> places) + ((high & mask) > (mask >> 1) + (high < 0));
}

/* Division never traps: by zero it gives 0, and so does the remainder. */
static inline int64_t int_div(int64_t a, int64_t b) {
    return b == 0 ? 0 : b == -1 ? (int64_t)(0 - (uint64_t)a) : a / b;
}
static inline int64_t int_rem(int64_t a, int64_t b) { return b == 0 || b == -1 ? 0 : a % b; }
static inline uint64_t uint_div(uint64_t a, uint64_t b) { return b == 0 ? 0 : a / b; }
static inline uint64_t uint_rem(uint64_t a, uint64_t b) { return b == 0 ? 0 : a % b; }

static inline uint64_t uint_pow(uint64_t base, uint64_t exponent) {
    uint64_t power = 1;
    for (; exponent != 0; exponent >>= 1, base *= base)
        if (exponent & 1) power *= base;
    return power;
}

/* A negative exponent gives the true power, rounded towards zero. */
static inline int64_t int_pow(int64_t base, int64_t exponent) {
    if (exponent < 0 && base != 1 && base != -1) return 0;
    return (int64_t)uint_pow((uint64_t)base, (uint64_t)exponent);
}

/* A negative index counts from the end. One out of range sets the status and gives a harmless 0. */
static inline int64_t checked_index(int64_t index, int64_t size, int *status) {
    if (index >= -size && index < size) return index < 0 ? index + size : index;
    *status = 1; /* the header's INDEX_OUT_OF_RANGE */
    return 0;
}
