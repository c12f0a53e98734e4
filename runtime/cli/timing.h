/* Times the inference call as a whole and kernel by kernel. */
#ifndef INGOT_TIMING_H
#define INGOT_TIMING_H

#include "cli/inference.h"
#include "marks.h"
#include <stdio.h>

typedef struct {
    int64_t ns;
    size_t calls;
} KernelTotal;

typedef struct {
    int64_t previous_ns;
    KernelTotal *totals;
} Profile;

/* Prints one line of JSON on standard output. */
INTERNAL void print_benchmark(const Inference *inference, double seconds);

INTERNAL void record_kernel(void *observer, size_t kernel);

INTERNAL void print_profile(FILE *stream, const Inference *inference, double seconds);

#endif
