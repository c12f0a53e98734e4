/* The lines of integer products. A line is one row's inputs in the form that a micro-kernel reads.
   An encoder makes a tile's lines from `count` rows of `length` bytes, which is a whole number of vectors. */

/* The depth, rounded up to whole vectors of bytes. */
static inline ptrdiff_t line_length(ptrdiff_t depth) { return (depth + 4 * LANES - 1) & -(4 * LANES); }

/* The same four bytes in every lane. */
static inline vi vi_set_quad(const void *from) {
    int32_t quad;
    __builtin_memcpy(&quad, from, sizeof quad);
    return vi_set(quad);
}

static inline vi vi_set_bytes(uint8_t x) { return vi_set((int32_t)(x * 0x01010101u)); }

static inline vi vi_quads_of(vi a, vi b, vi c, vi d) {
    const vi byte = vi_set(0xff), low = vi_or(vi_and(a, byte), vi_shift_left(vi_and(b, byte), vi_set(8)));
    return vi_or(low, vi_or(vi_shift_left(vi_and(c, byte), vi_set(16)), vi_shift_left(d, vi_set(24))));
}

/* Copies bytes into a dense run. */
static ALWAYS_INLINE void stage_bytes(uint8_t *to, const uint8_t *from, ptrdiff_t stride, ptrdiff_t count) {
    const ptrdiff_t last = count - 4 * LANES;
    if (stride != 1) {
#pragma GCC unroll 4
        for (ptrdiff_t i = 0; i < count; i++) to[i] = from[i * stride];
    } else if (last < 0) {
        __builtin_memcpy(to, from, (size_t)most(count, 0));
    } else {
        for (ptrdiff_t i = 0; i < last; i += 4 * LANES) vi_store_bytes(to + i, vi_load_bytes(from + i));
        vi_store_bytes(to + last, vi_load_bytes(from + last));
    }
}

static inline void fill_bytes(uint8_t *to, ptrdiff_t count, uint8_t x) {
    const ptrdiff_t whole = count - count % (4 * LANES);
    for (ptrdiff_t i = 0; i < whole; i += 4 * LANES) vi_store_bytes(to + i, vi_set_bytes(x));
    for (ptrdiff_t i = whole; i < count; i++) to[i] = x;
}

/* Each input less 128. */
static inline void lines_of_signed_bytes(uint8_t *lines, const uint8_t *const *rows, int count,
                                         ptrdiff_t length) {
    for (int r = 0; r < count; r++)
        for (ptrdiff_t k = 0; k < length; k += 4 * LANES)
            vi_store_bytes(lines + r * length + k, vi_xor(vi_load_bytes(rows[r] + k), vi_set_bytes(128)));
}

/* Each input less the zero point, as int16: a line has the even ones, the odd ones, and a spare vector. */
static inline void lines_of_words(uint8_t *lines, const uint8_t *const *rows, int count, ptrdiff_t length,
                                  uint8_t zero) {
    const vi low = vi_set(0x00ff00ff), zeros = vi_set(zero * 0x00010001);
    for (int r = 0; r < count; r++, lines += 2 * length + 4 * LANES)
        for (ptrdiff_t k = 0; k < length; k += 4 * LANES) {
            const vi x = vi_load_bytes(rows[r] + k);
            vi_store_bytes(lines + k, vi_sub_words(vi_and(x, low), zeros));
            vi_store_bytes(lines + length + k,
                           vi_sub_words(vi_and(vi_shift_right(x, vi_set(8)), low), zeros));
        }
}

/* Four inputs that were taken out of a line, and their place in the depth. */
typedef struct {
    int32_t k;
    uint8_t bytes[4];
} extra_quad;

/* The end of a line of pairs. All of a tile's lines have as many extra quads; -1 says that they are words. */
typedef struct {
    int32_t extra_count, offset;
} line_notes;

static inline const extra_quad *extras_of(const uint8_t *line, ptrdiff_t depth) {
    return (const void *)(line + line_length(depth));
}

static inline const line_notes *notes_of(const uint8_t *line, ptrdiff_t depth) {
    return (const void *)(line + 2 * line_length(depth));
}

static inline vi vi_swap_lanes(vi x) { return vi_permute(x, vi_partners(1)); }

/* A target may hide the value from the compiler, which would regroup sums and run out of registers. */
static inline vi vi_settled(vi x) { return x; }

/* What follows reads it again, so that it takes no registers while a tile needs them. */
static inline void keep_in_memory(const void *data) { __asm__ volatile("" : : "r"(data) : "memory"); }

static inline vi vi_add_both_words(vi sums, vi x) {
    return vi_settled(vi_dot_words(sums, x, vi_set(0x00010001)));
}
static inline vi pair_sums(vi bytes) { return vi_pair_products(bytes, vi_set_bytes(1)); }

/* The weights plus 128 are the unsigned factor, which a line's offset makes up for. */
static inline vi signed_pair_products(vi inputs, vi weights) {
    return vi_pair_products(vi_xor(weights, vi_set_bytes(128)), inputs);
}

/* A bit for each lane in which a word passes the limit, which is one less than a power of two. */
static inline uint64_t lanes_beyond(vi words, int32_t limit) {
    return vm_bits(vi_eq(vi_and(words, vi_set(~(limit * 0x00010001))), vi_set(0))) ^ ((1u << LANES) - 1);
}

/* Writes four inputs as a sum of at most six quads, in which each pair has only one. Gives their count. */
static ALWAYS_INLINE int split_quad(extra_quad *to, const uint8_t *row, ptrdiff_t k, uint8_t zero,
                                    bool is_signed) {
    int count = 0;
#pragma GCC unroll 2
    for (int half = 0; half < 2; half++) {
        ptrdiff_t first = row[k + half] - zero, second = row[k + half + 2] - zero;
        do {
            const ptrdiff_t a = is_signed ? most(-128, least(first, 127)) : first;
            const ptrdiff_t b = is_signed ? most(-128, least(second, 127)) : second;
            to[count] = (extra_quad){(int32_t)k, {0}};
            to[count].bytes[half] = (uint8_t)a;
            to[count++].bytes[half + 2] = (uint8_t)b;
            first -= a;
            second -= b;
        } while (first | second);
    }
    return count;
}

/* A word of the micro-kernel sums four products: those of a pair of inputs, and of the same pair of the next
   quad. No weights can overflow it if those inputs sum to at most 255 or, where they are signed, to at most
   127 on either side of the zero point. Few quads break that rule, and they move from the line to its extras.
   Gives the count of those, or -1 if words would be faster. */
static ALWAYS_INLINE ptrdiff_t line_of_pairs(uint8_t *line, const uint8_t *row, ptrdiff_t length,
                                             uint8_t zero, bool is_signed, int32_t *offset) {
    extra_quad *const extras = (void *)(line + length);
    const int limit = is_signed ? 127 : 255;
    const ptrdiff_t room = length / (ptrdiff_t)sizeof(extra_quad);
    ptrdiff_t count = 0;
    vi total = vi_set(0);
    for (ptrdiff_t first = 0; first < length; first += 4 * 64) {
        uint64_t too_large = 0, too_large_alone = 0; /* a bit for each quad */
        for (ptrdiff_t quad = 0; quad < least(64, (length - first) / 4); quad += LANES) {
            const vi x = vi_load_bytes(row + first + 4 * quad), zeros = vi_set_bytes(zero);
            const vi larger = vi_max_bytes(x, zeros);
            const vi up = is_signed ? vi_sub(larger, zeros) : x,
                     down = is_signed ? vi_sub(larger, x) : vi_set(0);
            const vi ups = pair_sums(up), downs = is_signed ? pair_sums(down) : down;
            const vi both_ups = vi_add(ups, vi_swap_lanes(ups));
            const vi both_downs = is_signed ? vi_add(downs, vi_swap_lanes(downs)) : down;
            vi_store_bytes(line + first + 4 * quad, is_signed ? vi_sub_bytes(x, zeros) : x);
            too_large |= lanes_beyond(vi_or(both_ups, both_downs), limit) << quad;
            too_large_alone |= lanes_beyond(vi_or(ups, downs), limit) << quad;
            if (is_signed) total = vi_dot_words(total, vi_sub_words(downs, ups), vi_set(128 * 0x00010001));
        }
        /* Of two quads that are too large only together, the second moves. */
        uint64_t moving = (too_large & 0xaaaaaaaaaaaaaaaau & ~(too_large_alone << 1)) | too_large_alone;
        if (count + __builtin_popcountll(moving) + 2 * __builtin_popcountll(too_large_alone) >= room)
            return -1;
        for (; moving; moving &= moving - 1) {
            const int quad = __builtin_ctzll(moving);
            const ptrdiff_t k = first + 4 * quad;
            if (too_large_alone >> quad & 1) {
                count += split_quad(extras + count, row, k, zero, is_signed);
            } else {
                extras[count].k = (int32_t)k;
                __builtin_memcpy(extras[count++].bytes, line + k, 4);
            }
            __builtin_memset(line + k, 0, 4);
            /* A split into six quads may reach into the line's notes, but not beyond them. */
            if (is_signed && count >= room - 1) return -1;
        }
    }
#pragma GCC unroll 4
    for (int distance = is_signed * LANES / 2; distance > 0; distance /= 2)
        total = vi_add(total, vi_permute(total, vi_partners(distance)));
    *offset = vi_first(total);
    return count;
}

/* A line has its inputs, room for extra quads, and a vector with its notes. */
static ALWAYS_INLINE void encode_pairs(uint8_t *lines, const uint8_t *const *rows, int count,
                                       ptrdiff_t length, uint8_t zero, bool is_signed) {
    const ptrdiff_t size = 2 * length + 4 * LANES;
    ptrdiff_t extra_counts[16], longest = 0;
    int32_t offsets[16];
    for (int r = 0; r < count; r++) {
        extra_counts[r] = line_of_pairs(lines + r * size, rows[r], length, zero, is_signed, offsets + r);
        if (extra_counts[r] < 0) {
            lines_of_words(lines, rows, count, length, zero);
            *(line_notes *)(void *)(lines + 2 * length) = (line_notes){-1, 0};
            return;
        }
        longest = most(longest, extra_counts[r]);
    }
    const vi zeros = vi_settled(vi_set(0)); /* or else the loop becomes a slower call of memset */
    for (int r = 0; r < count; r++, lines += size) {
        ptrdiff_t filled = extra_counts[r];
        do vi_store_bytes(lines + length + filled * (ptrdiff_t)sizeof(extra_quad), zeros);
        while ((filled += LANES / 2) < longest);
        *(line_notes *)(void *)(lines + 2 * length) = (line_notes){(int32_t)longest, offsets[r]};
    }
}

/* For a zero point of 0. */
static NEVER_INLINE void lines_of_pairs(uint8_t *lines, const uint8_t *const *rows, int count,
                                        ptrdiff_t length) {
    encode_pairs(lines, rows, count, length, 0, false);
}

static NEVER_INLINE void lines_of_signed_pairs(uint8_t *lines, const uint8_t *const *rows, int count,
                                               ptrdiff_t length, uint8_t zero) {
    encode_pairs(lines, rows, count, length, zero, true);
}
