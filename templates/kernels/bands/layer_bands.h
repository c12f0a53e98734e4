/* A layer's tasks in one band, as job->begin and job->end of its kernel. They are not rows:
   a task is one block of the layer's output, or a share of its columns or channels. */
typedef struct {
    ptrdiff_t begin, end;
} band_tasks;

/* In bytes from the start of the whole map: where the window in scratch starts,
   and the range that the band before has computed and that is still needed. */
typedef struct {
    ptrdiff_t start, kept_begin, kept_end;
} band_window;

/* Gives the address that the whole map would have. It is an integer, because it lies outside the scratch. */
static inline uintptr_t slide_window(unsigned char *window, const band_window *now,
                                     const band_window *before) {
    if (before && now->kept_end > now->kept_begin)
        __builtin_memmove(window + (now->kept_begin - now->start), window + (now->kept_begin - before->start),
                          (size_t)(now->kept_end - now->kept_begin));
    return (uintptr_t)window - (uintptr_t)now->start;
}

static inline void *map_at(uintptr_t map, uintptr_t bytes) { return (void *)(map + bytes); }

static inline void call_layer(struct job *job, void (*kernel)(struct job *), const band_tasks *now,
                              const band_tasks *before, const void *operands) {
    const ptrdiff_t begin = before ? most(now->begin, before->end) : now->begin;
    if (begin < now->end) call_product(job, kernel, begin, now->end, operands);
}
