/* A model for the runtime's tests: doubled = 2 * x, picked = x.flat[index], and what hooks it was given.
 * With SMALL_MODEL_OLD_CPU in the environment, it finds the CPU lacking. */
#include "model.h"
#include <stdint.h>
#include <stdlib.h>

enum { ELEMENTS = 6 };

typedef struct {
    const float *x;
    float *doubled;
} Doubling;

static void double_elements(void *context, size_t begin, size_t end, size_t worker) {
    const Doubling *doubling = context;
    (void)worker;
    for (size_t index = begin; index < end; index++) doubling->doubled[index] = 2 * doubling->x[index];
}

static const char *target(void) { return "avx2"; }

static bool cpu_is_enough(void) { return !getenv("SMALL_MODEL_OLD_CPU"); }

static const char *run(const IngotTensor *inputs, IngotTensor *outputs, const ModelHooks *hooks) {
    if (!cpu_is_enough()) abort();
    Doubling doubling = {inputs[0].data, outputs[0].data};
    for (int repeat = 0; repeat < 3; repeat++) {
        if (hooks->parallel_for)
            hooks->parallel_for(hooks->pool, double_elements, &doubling, ELEMENTS);
        else
            double_elements(&doubling, 0, ELEMENTS, 0);
        if (hooks->after_kernel) hooks->after_kernel(hooks->observer, 0);
    }
    int64_t index = *(const int64_t *)inputs[1].data;
    if (index < 0 || index >= ELEMENTS) return "node 'pick': index out of range";
    *(float *)outputs[1].data = doubling.x[index];
    *(bool *)outputs[2].data = hooks->parallel_for != NULL;
    if (hooks->after_kernel) hooks->after_kernel(hooks->observer, 1);
    return NULL;
}

static const IngotAxis matrix[] = {{NULL, 2, 2, INGOT_FIXED, 0}, {NULL, 3, 3, INGOT_FIXED, 0}};
static const IngotTensorInfo tensors[] = {{"x", "float32", 4, 24, 2, matrix},
                                          {"x=index", "int64", 8, 8, 0, NULL},
                                          {"doubled", "float32", 4, 24, 2, matrix},
                                          {"größe %s\x1b[2J\xc2\x9b\n", "float32", 4, 4, 0, NULL},
                                          {"has_pool", "bool", 1, 1, 0, NULL}};
static const IngotSignature signature = {2, 3, 0, tensors, tensors + 2, NULL};

static int shapes_for(const size_t *sizes, IngotTensor *inputs, IngotTensor *outputs) {
    (void)sizes;
    for (size_t index = 0; index < 5; index++) {
        IngotTensor *tensor = index < 2 ? &inputs[index] : &outputs[index - 2];
        *tensor = (IngotTensor){tensor->data, tensors[index].rank, {2, 3}, tensors[index].most_bytes};
    }
    return 0;
}

static void count_flops(const size_t *sizes, double *flops) {
    (void)sizes;
    flops[0] = ELEMENTS, flops[1] = 0, flops[2] = 1;
}

static void *workspace;

const Model linked_model = {
    .name = "small",
    .targets = &(const ModelTarget){"avx2", "AVX2, FMA and F16C"},
    .target_count = 1,
    .target = target,
    .source_sha256 = "0123",
    .weights_sha256 = "4567",
    .input_count = 2,
    .output_count = 3,
    .signature_count = 1,
    .signatures = &signature,
    .largest = &signature,
    .first_kernels = (const size_t[]){0, 3},
    .kernel_names = (const char *const[]){"double", "pick", "never_reached"},
    .count_flops = count_flops,
    .max_threads = 4,
    .workspace = &workspace,
    .workspace_bytes = 5 << 20,
    .cpu_is_enough = cpu_is_enough,
    .shapes_for = shapes_for,
    .run = run,
};
