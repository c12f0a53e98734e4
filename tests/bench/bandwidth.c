/* Prints the gigabytes a second at which this process reads memory in order: the median of some passes. */
#define _GNU_SOURCE
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>

enum { BYTES = 256 << 20, HUGE_PAGE = 2 << 20, AHEAD = 8192, LINE = 64, PASSES = 21 };

static double now(void) {
    struct timespec time;
    clock_gettime(CLOCK_MONOTONIC, &time);
    return (double)time.tv_sec + (double)time.tv_nsec * 1e-9;
}

static int by_size(const void *a, const void *b) {
    return (*(const double *)a > *(const double *)b) - (*(const double *)a < *(const double *)b);
}

int main(void) {
    char *memory = aligned_alloc(HUGE_PAGE, BYTES + HUGE_PAGE);
    if (!memory) return 1;
    madvise(memory, BYTES, MADV_HUGEPAGE);
    memset(memory, 1, BYTES);
    double seconds[PASSES];
    for (int pass = 0; pass < PASSES; pass++) {
        const double start = now();
        for (const char *line = memory; line < memory + BYTES; line += LINE) {
            __builtin_prefetch(line + AHEAD);
            (void)*(const volatile char *)line;
        }
        seconds[pass] = now() - start;
    }
    qsort(seconds, PASSES, sizeof *seconds, by_size);
    printf("%.1f\n", BYTES / seconds[PASSES / 2] / 1e9);
    free(memory);
    return 0;
}
