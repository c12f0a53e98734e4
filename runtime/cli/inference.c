/* One call of the model, with its memory and its threads, ready to be repeated. */
#include "posix.h"
#include "cli/inference.h"
#include "cli/message.h"
#include "pool/pool.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TENSOR_ALIGNMENT = 64, HUGE_PAGE_BYTES = 2 << 20 };

/* Not static, or the loader would end the program without a word where it does not fit. */
static void allocate_workspace(const Model *model) {
    if (!model->workspace_bytes) return;
    char *workspace = *model->workspace = calloc(1, model->workspace_bytes);
    if (!workspace)
        fail(EXIT_SYSTEM,
             "out of memory for the workspace of %zu bytes (%.1f GiB); use a machine with more, raise the "
             "process's limit, or rebuild with smaller inputs",
             model->workspace_bytes, (double)model->workspace_bytes / (1 << 30));
#ifdef __linux__
    size_t lead = -(uintptr_t)workspace % HUGE_PAGE_BYTES;
    if (model->workspace_bytes < lead + HUGE_PAGE_BYTES) return;
    size_t bytes = (model->workspace_bytes - lead) / HUGE_PAGE_BYTES * HUGE_PAGE_BYTES;
    madvise(workspace + lead, bytes, MADV_HUGEPAGE); /* only advice: a refusal costs speed */
#endif
}

/* The list ends with NULL. The model needs no alignment, but is faster with it. */
static void **allocate_tensors(const ModelTensor *tensors, size_t count) {
    void **buffers = allocate(count + 1, sizeof *buffers);
    for (size_t index = 0; index < count; index++) {
        size_t bytes = tensors[index].bytes;
        if (posix_memalign(&buffers[index], TENSOR_ALIGNMENT, bytes ? bytes : 1) != 0)
            fail(EXIT_SYSTEM,
                 "out of memory for the %zu bytes of '%s'; free some or raise the process's limit", bytes,
                 tensors[index].name);
    }
    return buffers;
}

static void free_tensors(void **buffers) {
    for (void **buffer = buffers; *buffer; buffer++) free(*buffer);
    free(buffers);
}

/* An image model's input is a Frame, which gets its pixels once its size is known. */
static void **allocate_inputs(const Model *model) {
    if (!model->image) return allocate_tensors(model->inputs, model->input_count);
    void **inputs = allocate(2, sizeof *inputs);
    inputs[0] = allocate(1, sizeof(Frame));
    return inputs;
}

size_t usual_threads(const Model *model) {
    const size_t cpus = count_cpus();
    return cpus < model->max_threads ? cpus : model->max_threads;
}

Inference open_inference(const Model *model) {
    allocate_workspace(model);
    Inference inference = {.model = model, .threads = 1, .inputs = allocate_inputs(model)};
    inference.outputs = allocate_tensors(model->outputs, model->output_count);
    return inference;
}

void start_threads(Inference *inference, size_t threads) {
    inference->threads = threads;
    if (threads == 1) return;
    inference->hooks.parallel_for = share_tasks;
    inference->hooks.pool = start_pool(threads);
    if (!inference->hooks.pool)
        fail(EXIT_SYSTEM, "cannot start %zu threads: %s; ask for fewer with --threads", threads,
             strerror(errno));
}

void close_inference(Inference *inference) {
    if (inference->hooks.pool) stop_pool(inference->hooks.pool);
    if (inference->model->image) free(((Frame *)inference->inputs[0])->pixels);
    free_tensors(inference->inputs);
    free_tensors(inference->outputs);
}

HOT const char *try_inference(const Inference *inference) {
    return inference->model->run((const void *const *)inference->inputs, inference->outputs,
                                 &inference->hooks);
}

HOT void infer(const Inference *inference) {
    const char *problem = try_inference(inference);
    if (!problem) return;
    if (problem == inference->model->wrong_weights) fail(EXIT_SYSTEM, "%s; build it again", problem);
    fail(EXIT_BAD_INPUT, "%s; check the inputs' values", problem);
}
