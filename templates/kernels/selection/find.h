/* Of eight flags. Compilers make one load of it. */
static inline bool are_all_false(const uint8_t *flags) {
    uint64_t any = 0;
    for (int i = 0; i < 8; i++) ((unsigned char *)&any)[i] = flags[i];
    return any == 0;
}
