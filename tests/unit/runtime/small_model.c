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

static bool cpu_is_enough(void) { return !getenv("SMALL_MODEL_OLD_CPU"); }

static const char *run(const void *const *inputs, void *const *outputs, const ModelHooks *hooks) {
    if (!cpu_is_enough()) abort();
    Doubling doubling = {inputs[0], outputs[0]};
    for (int repeat = 0; repeat < 3; repeat++) {
        if (hooks->parallel_for)
            hooks->parallel_for(hooks->pool, double_elements, &doubling, ELEMENTS);
        else
            double_elements(&doubling, 0, ELEMENTS, 0);
        if (hooks->after_kernel) hooks->after_kernel(hooks->observer, 0);
    }
    int64_t index = *(const int64_t *)inputs[1];
    if (index < 0 || index >= ELEMENTS) return "node 'pick': index out of range";
    *(float *)outputs[1] = doubling.x[index];
    *(bool *)outputs[2] = hooks->parallel_for != NULL;
    if (hooks->after_kernel) hooks->after_kernel(hooks->observer, 1);
    return NULL;
}

static const size_t matrix[] = {2, 3};
static const ModelTensor inputs[] = {{"x", "float32", 2, matrix, 24}, {"x=index", "int64", 0, NULL, 8}};
static const ModelTensor outputs[] = {{"doubled", "float32", 2, matrix, 24},
                                      {"größe %s\x1b[2J\xc2\x9b\n", "float32", 0, NULL, 4},
                                      {"has_pool", "bool", 0, NULL, 1}};
static const ModelKernel kernels[] = {{"double", ELEMENTS}, {"pick", 0}, {"never_reached", 1}};
static void *workspace;

const Model linked_model = {
    .name = "small",
    .target = "avx2",
    .source_sha256 = "0123",
    .weights_sha256 = "4567",
    .input_count = 2,
    .output_count = 3,
    .kernel_count = 3,
    .inputs = inputs,
    .outputs = outputs,
    .kernels = kernels,
    .max_threads = 4,
    .workspace = &workspace,
    .workspace_bytes = 5 << 20,
    .cpu_needs = "AVX2, FMA and F16C",
    .cpu_is_enough = cpu_is_enough,
    .run = run,
};
