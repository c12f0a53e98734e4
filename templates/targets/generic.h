/* The vector vocabulary with one lane, in plain C: the written meaning of every target's primitives.
   It is the generic target's prelude and the evaluator's. */

typedef float vf;
typedef int32_t vi;
typedef bool vm;

static inline vf vf_set(float x) { return x; }
static inline float vf_first(vf x) { return x; }
static inline vf vf_load(const float *from) { return *from; }
static inline vf vf_load_strided(const float *from, ptrdiff_t stride) { return from[0 * stride]; }
static inline void vf_store(float *to, vf x) { *to = x; }

static inline vf vf_add(vf a, vf b) { return a + b; }
static inline vf vf_sub(vf a, vf b) { return a - b; }
static inline vf vf_mul(vf a, vf b) { return f32_unfused(a * b); }
static inline vf vf_div(vf a, vf b) { return f32_unfused(a / b); }
static inline vf vf_fma(vf a, vf b, vf c) { return f32_fma(a, b, c); }
static inline vf vf_sqrt(vf x) { return __builtin_sqrtf(x); }
static inline vf vf_floor(vf x) { return __builtin_floorf(x); }
static inline vf vf_ceil(vf x) { return __builtin_ceilf(x); }
static inline vf vf_round(vf x) { return __builtin_rintf(x); }
static inline vf vf_at_least(vf bound, vf x) { return bound > x ? bound : x; }
static inline vf vf_at_most(vf bound, vf x) { return bound < x ? bound : x; }

static inline vf vf_set_bits(uint32_t bits) { return f32_from_bits(bits); }
static inline vf vf_and(vf a, vf b) { return f32_from_bits(f32_bits(a) & f32_bits(b)); }
static inline vf vf_xor(vf a, vf b) { return f32_from_bits(f32_bits(a) ^ f32_bits(b)); }
static inline vf vf_shift_left(vf x, int places) { return f32_from_bits(f32_bits(x) << places); }
static inline vf vf_shift_right(vf x, int places) { return f32_from_bits(f32_bits(x) >> places); }

static inline vm vf_eq(vf a, vf b) { return a == b; }
static inline vm vf_lt(vf a, vf b) { return a < b; }
static inline vm vf_le(vf a, vf b) { return a <= b; }
static inline vf vf_select(vm mask, vf a, vf b) { return mask ? a : b; }
static inline vf vf_masked(vm mask, vf x) { return f32_from_bits(f32_bits(x) & (0u - mask)); }
static inline vm vm_set(bool x) { return x; }
static inline vm vm_load(const uint8_t *from) { return *from != 0; }
static inline void vm_store(uint8_t *to, vm x) { *to = x; }
static inline vm vm_and(vm a, vm b) { return a && b; }
static inline vm vm_or(vm a, vm b) { return a || b; }
static inline vm vm_xor(vm a, vm b) { return a != b; }
static inline bool vm_any(vm x) { return x; }

static inline vi vi_set(int32_t x) { return x; }
static inline vi vi_load(const int32_t *from) { return *from; }
static inline vi vi_load_int8(const int8_t *from) { return (vi)*from; }
static inline vi vi_load_uint8(const uint8_t *from) { return *from; }
static inline vi vi_load_int16(const int16_t *from) { return *from; }
static inline vi vi_load_uint16(const uint16_t *from) { return *from; }
/* The low 32 bits. */
static inline vi vi_load_int64(const int64_t *from) { return (vi)*from; }
static inline vi vi_load_saturated(const int64_t *from) { return (vi)int_saturate(*from); }
static inline void vi_store(int32_t *to, vi x) { *to = x; }
static inline void vi_store_uint8(uint8_t *to, vi x) { *to = (uint8_t)x; }
static inline void vi_store_uint16(uint16_t *to, vi x) { *to = (uint16_t)x; }
static inline void vi_store_int64(int64_t *to, vi x) { *to = x; }
static inline vf vf_gather(const float *from, vi offsets) { return from[offsets]; }

static inline vi vi_bits(vf x) { return (vi)f32_bits(x); }
static inline vf vf_from_bits(vi x) { return f32_from_bits((uint32_t)x); }
static inline vf vf_from_int(vi x) { return (vf)x; }
/* x is within the range of int32. */
static inline vi vi_truncate(vf x) { return (vi)x; }
/* Half to even; x is within the range of int32. */
static inline vi vi_nearest(vf x) { return (vi)__builtin_rintf(x); }

/* When gcc 12 vectorises a loop with several sums cast like this, it loses terms. */
static inline vi wrapped_result(uint32_t x) {
#if !defined(__clang__) && !(defined(__ARM_ARCH_PROFILE) && __ARM_ARCH_PROFILE == 'M')
    __asm__("" : "+r"(x));
#endif
    return (vi)x;
}

static inline vi vi_add(vi a, vi b) { return wrapped_result((uint32_t)a + (uint32_t)b); }
static inline vi vi_sub(vi a, vi b) { return (vi)((uint32_t)a - (uint32_t)b); }
static inline vi vi_mul(vi a, vi b) { return wrapped_result((uint32_t)a * (uint32_t)b); }
/* A lane of a or b is two int16, and its sum gains both products. */
static inline vi vi_dot_words(vi sums, vi a, vi b) {
    return vi_add(vi_add(sums, (int16_t)a * (int16_t)b), (a >> 16) * (b >> 16));
}
static inline vi vi_sub_words(vi a, vi b) {
    return (vi)(((uint32_t)a & 0xffff0000) - ((uint32_t)b & 0xffff0000) +
                (uint16_t)((uint32_t)a - (uint32_t)b));
}
static inline vi vi_mul_words(int16_t factor, vi x) {
    return vi_mul(factor, x & ~0xffff) | (uint16_t)vi_mul(factor, x);
}
static inline vi vi_add_words(vi a, vi b) { return vi_sub_words(a, vi_sub_words(0, b)); }
/* A lane is four uint8. */
static inline vi vi_max_bytes(vi a, vi b) {
    uint32_t larger = 0;
    for (uint32_t byte = 0xff; byte; byte <<= 8)
        larger |= ((uint32_t)a & byte) > ((uint32_t)b & byte) ? (uint32_t)a & byte : (uint32_t)b & byte;
    return (vi)larger;
}
/* A lane of `levels` is four numbers up to 15, and one of `inputs` four int8 from -127 up.
   A partial sum starts as 0, gains their products at most eight times,
   and has a form that only vi_add_nibble_dots knows. */
static inline vi vi_dot_nibbles(vi partial, vi levels, vi inputs) {
    for (int shift = 0; shift < 32; shift += 8) partial += (levels >> shift & 15) * (int8_t)(inputs >> shift);
    return partial;
}
static inline vi vi_add_nibble_dots(vi sums, vi partial, int32_t factor) { return sums + partial * factor; }
static inline vi vi_div(vi a, vi b) { return (vi)int_div(a, b); }
static inline vi vi_max(vi a, vi b) { return a > b ? a : b; }
static inline vi vi_min(vi a, vi b) { return a < b ? a : b; }
static inline vi vi_and(vi a, vi b) { return a & b; }
static inline vi vi_or(vi a, vi b) { return a | b; }
static inline vi vi_xor(vi a, vi b) { return a ^ b; }
/* Shifts take both operands as unsigned. */
static inline vi vi_shift_left(vi x, vi places) { return (vi)uint_shift_left((uint32_t)x, (uint32_t)places); }
static inline vi vi_shift_right(vi x, vi places) {
    return (vi)uint_shift_right((uint32_t)x, (uint32_t)places);
}
/* Rounds down, and takes 1 to 31 places. */
static inline vi vi_shift_right_signed(vi x, int places) { return x >> places; }
static inline vm vi_eq(vi a, vi b) { return a == b; }
static inline vm vi_lt(vi a, vi b) { return a < b; }
static inline vi vi_select(vm mask, vi a, vi b) { return mask ? a : b; }

/* Lane i of the result is the lane of x that lane i of `places` names, modulo the number of lanes. */
static inline vf vf_permute(vf x, vi places) {
    (void)places;
    return x;
}

/* Places are 0 to 15, and the first entry must be 0: a shuffle of bytes puts it in a lane's other three. */
static inline vi vi_one_of_16(const uint8_t *entries, vi places) { return entries[places & 15]; }

/* Each of 4 * LANES bytes becomes its entry in a table of 256. */
static inline void look_up_register(uint8_t *to, const uint8_t *from, const uint8_t *table) {
#pragma GCC unroll 4
    for (int i = 0; i < 4; i++) to[i] = table[from[i]];
}

/* Products of bytes. A target needs only those of its record's `dot`. */

/* For "bytes": a lane of a is four uint8 and one of b four int8, and its sum gains their products. */
static inline vi vi_dot_bytes(vi sums, vi a, vi b) {
    return vi_add(sums, (uint8_t)a * (int8_t)b + (uint8_t)(a >> 8) * (int8_t)(b >> 8) +
                            (uint8_t)(a >> 16) * (int8_t)(b >> 16) + (uint8_t)(a >> 24) * (b >> 24));
}

/* For "signed_bytes": both are int8, and all lanes of a are alike.
   A target may also add any amount that depends on b alone, which the columns' offsets take away. */
static inline vi vi_dot_signed_bytes(vi sums, vi a, vi b) {
    return vi_add(sums, (int8_t)a * (int8_t)b + (int8_t)(a >> 8) * (int8_t)(b >> 8) +
                            (int8_t)(a >> 16) * (int8_t)(b >> 16) + (a >> 24) * (b >> 24));
}

/* For "words" and "pairs": two of a lane's four int8, as int16. */
static inline vi vi_even_bytes(vi x) { return (int8_t)(x >> 16) * 0x10000 | (uint16_t)(int8_t)x; }
static inline vi vi_odd_bytes(vi x) { return vi_even_bytes(x >> 8); }

/* For "pairs": as vi_dot_bytes, but each word has the sum of its own two products, which must fit it. */
static inline vi vi_pair_products(vi a, vi b) {
    return (vi)((uint32_t)vi_dot_bytes(0, a & ~0xffff, b) << 16 | (uint16_t)vi_dot_bytes(0, a & 0xffff, b));
}

static inline vi vi_sub_bytes(vi a, vi b) {
    const vi even = 0x00ff00ff;
    return (vi_sub_words(a, b) & even) | (vi_sub_words(a & ~even, b & ~even) & ~even);
}

/* Lane i gives bit i. */
static inline uint32_t vm_bits(vm x) { return x; }
