/* Runs a kernel's tasks for one band. */
static inline void call_part(struct job *job, void (*kernel)(struct job *), ptrdiff_t begin, ptrdiff_t end,
                             const void *operands) {
    struct job part = {operands, job->scratch, begin, end, 0, job->status};
    kernel(&part);
    job->status = part.status;
}

/* Inlined beside the other parts, a product loses registers to them, and a quarter of its speed. */
static NEVER_INLINE void call_product(struct job *job, void (*kernel)(struct job *), ptrdiff_t begin,
                                      ptrdiff_t end, const void *operands) {
    call_part(job, kernel, begin, end, operands);
}
