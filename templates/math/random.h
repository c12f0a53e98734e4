/* The generator of the random operators. */

/* One word of Threefry-2x32 with 20 rounds, from Salmon, Moraes, Dror and Shaw, "Parallel random numbers: as
   easy as 1, 2, 3". Where a kernel takes both words, inlining lets them share the rounds. */
static ALWAYS_INLINE vi vi_threefry(int word, vi low, vi high, vi key_low, vi key_high) {
    const int32_t rotations[8] = {13, 15, 26, 6, 17, 29, 16, 24};
    const vi keys[3] = {key_low, key_high, vi_xor(vi_xor(key_low, key_high), vi_set(0x1bd11bda))};
    low = vi_add(low, key_low);
    high = vi_add(high, key_high);
#pragma GCC unroll 20
    for (int32_t done = 1; done <= 20; done++) {
        const int32_t places = rotations[(done - 1) % 8], injection = done / 4;
        low = vi_add(low, high);
        high = vi_or(vi_shift_left(high, vi_set(places)), vi_shift_right(high, vi_set(32 - places)));
        high = vi_xor(high, low);
        if (done % 4 != 0) continue;
        low = vi_add(low, keys[injection % 3]);
        high = vi_add(high, vi_add(keys[(injection + 1) % 3], vi_set(injection)));
    }
    return word == 0 ? low : high;
}

static uint32_t threefry(int word, uint32_t low, uint32_t high, uint32_t key_low, uint32_t key_high) {
    int32_t lanes[LANES];
    vi_store(lanes, vi_threefry(word, vi_set((int32_t)low), vi_set((int32_t)high), vi_set((int32_t)key_low),
                                vi_set((int32_t)key_high)));
    return (uint32_t)lanes[0];
}
