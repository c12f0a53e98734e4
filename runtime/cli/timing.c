/* Times the inference call as a whole and kernel by kernel. */
#include "system.h"
#include "cli/timing.h"
#include "cli/message.h"
#include "model.h"
#include <stdlib.h>

enum {
    MAX_SAMPLES = 4096,
    MIN_SAMPLE_NS = 20000, /* makes the cost of reading the clock negligible */
    MAX_WARM_UP_NS = 200000000,
    MIN_PROFILE_RUNS = 3,
};

/* Every stride-th timing, so that a run of any length is covered evenly in fixed memory. */
typedef struct {
    int64_t kept[MAX_SAMPLES];
    size_t kept_count, seen_count, stride;
} Samples;

static void add_sample(Samples *samples, int64_t ns) {
    if (samples->seen_count++ % samples->stride != 0) return;
    samples->kept[samples->kept_count++] = ns;
    if (samples->kept_count < MAX_SAMPLES) return;
    samples->kept_count /= 2;
    samples->stride *= 2;
    for (size_t index = 0; index < samples->kept_count; index++)
        samples->kept[index] = samples->kept[2 * index];
}

HOT static int compare_samples(const void *left, const void *right) {
    int64_t difference = *(const int64_t *)left - *(const int64_t *)right;
    return (difference > 0) - (difference < 0);
}

static double median_ns(Samples *samples) {
    size_t count = samples->kept_count;
    qsort(samples->kept, count, sizeof samples->kept[0], compare_samples);
    return (double)(samples->kept[(count - 1) / 2] + samples->kept[count / 2]) / 2;
}

HOT static int64_t time_calls(const Inference *inference, size_t calls) {
    int64_t start = now_ns();
    for (size_t call = 0; call < calls; call++) {
        rewind_state(inference);
        infer(inference);
    }
    return now_ns() - start;
}

/* Returns how many calls to time together. */
static size_t warm_up(const Inference *inference, int64_t duration_ns) {
    int64_t end = now_ns() + (duration_ns / 10 < MAX_WARM_UP_NS ? duration_ns / 10 : MAX_WARM_UP_NS);
    size_t batch = 1;
    do {
        while (time_calls(inference, batch) < MIN_SAMPLE_NS) batch *= 2;
    } while (now_ns() < end);
    return batch;
}

void print_benchmark(const Inference *inference, double seconds) {
    int64_t duration_ns = (int64_t)(seconds * 1e9), fastest_ns = INT64_MAX;
    size_t batch = warm_up(inference, duration_ns);
    Samples *samples = allocate(1, sizeof *samples);
    samples->stride = 1;
    int64_t end = now_ns() + duration_ns;
    do {
        int64_t ns = time_calls(inference, batch);
        if (ns < fastest_ns) fastest_ns = ns;
        add_sample(samples, ns);
    } while (now_ns() < end);
    double ms_per_call = 1e-6 / (double)batch;
    printf("{\"min_ms\": %.6g, \"median_ms\": %.6g, \"runs\": %zu, \"threads\": %zu}\n",
           (double)fastest_ns * ms_per_call, median_ns(samples) * ms_per_call, samples->seen_count * batch,
           inference->threads);
    free(samples);
}

HOT void record_kernel(void *observer, size_t kernel) {
    Profile *profile = observer;
    int64_t now = now_ns();
    profile->totals[kernel].ns += now - profile->previous_ns;
    profile->totals[kernel].calls++;
    profile->previous_ns = now;
}

/* The name comes last: it may have any width. Negative flops are unknown. */
static void print_row(FILE *stream, const char *name, KernelTotal total, double flops, size_t runs,
                      int64_t whole_ns) {
    double ns = (double)total.ns;
    char *rate = flops < 0 ? format_text("-") : format_text("%.1f", total.ns ? flops / ns : 0);
    print_line(stream, "%11.4f %6.1f%% %9s %7.6g  %s", ns * 1e-6 / (double)runs,
               total.ns ? 100 * ns / (double)whole_ns : 0, rate, (double)total.calls / (double)runs, name);
    free(rate);
}

void print_profile(FILE *stream, const Inference *inference, double seconds) {
    const Model *model = inference->model;
    int64_t duration_ns = (int64_t)(seconds * 1e9);
    warm_up(inference, duration_ns);

    const size_t *first_kernel = &model->first_kernels[inference->signature - model->signatures];
    const size_t end = first_kernel[1];
    Profile profile = {0, allocate(end, sizeof *profile.totals)};
    Inference observed = *inference;
    observed.hooks.after_kernel = record_kernel;
    observed.hooks.observer = &profile;
    KernelTotal whole = {0, 0};
    size_t runs = 0;
    for (; runs < MIN_PROFILE_RUNS || whole.ns < duration_ns; runs++) {
        rewind_state(inference);
        int64_t start = profile.previous_ns = now_ns();
        infer(&observed);
        whole.ns += now_ns() - start;
    }

    double *each_call = allocate(model->first_kernels[model->signature_count], sizeof *each_call);
    model->count_flops(inference->sizes, each_call);
    double whole_flops = 0;
    fprintf(stream, "%11s %7s %9s %7s  kernel (mean of %zu runs, threads: %zu)\n", "ms", "share", "GFLOP/s",
            "calls", runs, inference->threads);
    for (size_t kernel = *first_kernel; kernel < end; kernel++) {
        KernelTotal total = profile.totals[kernel];
        double flops = each_call[kernel] * (double)total.calls;
        print_row(stream, model->kernel_names[kernel], total, flops, runs, whole.ns);
        whole.calls += total.calls;
        whole_flops = flops < 0 || whole_flops < 0 ? -1 : whole_flops + flops;
    }
    print_row(stream, "total", whole, whole_flops, runs, whole.ns);
    free(each_call);
    free(profile.totals);
}
