/* Times a trial build for measured tilings: it takes the place of main.c.
 *
 * It takes its inputs and threads as the model's program does. It prints a hash of the outputs and states,
 * and then for each kernel call the fewest nanoseconds that it took in one run. */
#include "system.h"
#include "cli/inference.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/start.h"
#include "cli/state.h"
#include "cli/tensor.h"
#include "cli/timing.h"
#include "marks.h"
#include "model.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cold.h"

enum { FEWEST_RUNS = 3, SHORTEST_TURN_NS = 10000000, LONG_TURN_NS = 1000000000 };

/* All NaNs count as one, because their payloads are outside the promise of the same bits. */
HOT static uint64_t add_to_hash(uint64_t hash, const ModelTensor *tensor, const unsigned char *data) {
    const Dtype *dtype = dtype_of(tensor);
    for (size_t offset = 0; offset < tensor->bytes; offset += dtype->size) {
        uint64_t bits = 0;
        memcpy(&bits, data + offset, dtype->size);
        if (dtype->fraction_bits && __builtin_isnan(element_value(dtype, data + offset, 0)))
            bits = UINT64_MAX;
        hash = (hash ^ bits) * UINT64_C(0x9e3779b97f4a7c15);
        hash ^= hash >> 32;
    }
    return hash;
}

/* After an index that is out of range, every kernel runs all the same. */
static void time_kernels(Inference inference, size_t count, int64_t *fewest_ns) {
    Profile profile = {0, allocate(count, sizeof *profile.totals)};
    inference.hooks.after_kernel = record_kernel;
    inference.hooks.observer = &profile;
    const int64_t start = now_ns();
    for (size_t run = 0; now_ns() - start < (run < FEWEST_RUNS ? LONG_TURN_NS : SHORTEST_TURN_NS) || !run;
         run++) {
        memset(profile.totals, 0, count * sizeof *profile.totals);
        rewind_state(&inference);
        profile.previous_ns = now_ns();
        try_inference(&inference);
        for (size_t kernel = 0; kernel < count; kernel++)
            if (!run || profile.totals[kernel].ns < fewest_ns[kernel])
                fewest_ns[kernel] = profile.totals[kernel].ns;
    }
    free(profile.totals);
}

/* The clock decides how many runs are timed, so trials can only be compared on a new stream. Its second
   frame is the first to read a state that is not zero. */
static void start_stream(const Inference *inference, uint64_t seed) {
    const Model *model = inference->model;
    if (model->seed) model->seed(seed);
    if (model->reset) model->reset();
    for (size_t frame = 0; frame < 2; frame++) {
        follow_state(inference);
        try_inference(inference);
    }
}

static uint64_t hash_results(const Inference *inference) {
    const Model *model = inference->model;
    uint64_t hash = 0;
    for (size_t index = 0; index < model->output_count; index++) {
        const ModelTensor tensor = output_tensor(inference, index);
        hash = add_to_hash(hash, &tensor, inference->outputs[index].data);
    }
    for (size_t index = 0; index < model->state_count; index++) {
        const IngotTensor copy = copy_of_state(model, index);
        const ModelTensor tensor = state_tensor(model, index, &copy);
        hash = add_to_hash(hash, &tensor, copy.data);
        free(copy.data);
    }
    return hash;
}

int main(int argc, char **argv) {
    const Model *model = choose_entry(argc, argv, &linked_model);
    if (!model->cpu_is_enough()) fail(EXIT_SYSTEM, "it needs a CPU with %s", model->targets[0].needs);
    Options options = parse_options(argc, argv, model);
    if (!options.threads) options.threads = usual_threads(model);
    Inference inference = start_inference(model, &options);
    for (size_t index = 0; index < model->output_count; index++)
        memset(inference.outputs[index].data, 0, inference.outputs[index].bytes);

    const char *problem = try_inference(&inference); /* maps the pages and warms the caches */
    if (problem) printf("refused: %s\n", problem);
    const size_t kernel_count = model->first_kernels[model->signature_count];
    int64_t *fewest_ns = allocate(kernel_count, sizeof *fewest_ns);
    time_kernels(inference, kernel_count, fewest_ns);
    if (model->state_count || model->seed) start_stream(&inference, options.seed);
    printf("timed %016llx", (unsigned long long)hash_results(&inference));
    for (size_t kernel = 0; kernel < kernel_count; kernel++) printf(" %lld", (long long)fewest_ns[kernel]);
    printf("\n");

    free(fewest_ns);
    close_inference(&inference);
    free_options(&options);
    return EXIT_SUCCESS;
}
