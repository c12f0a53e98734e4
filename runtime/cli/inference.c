/* One call of the model, with its memory and its threads, ready to be repeated. */
#include "system.h"
#include "cli/inference.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/state.h"
#include "pool/pool.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { TENSOR_ALIGNMENT = 64 };

/* Not static, or the loader would end the program without a word where it does not fit. */
void allocate_workspace(const Model *model) {
    if (!model->workspace_bytes) return;
    char *workspace = *model->workspace = calloc(1, model->workspace_bytes);
    if (!workspace)
        fail(EXIT_SYSTEM,
             "out of memory for the workspace of %zu bytes (%.1f GiB); use a machine with more, raise the "
             "process's limit, or rebuild with smaller inputs",
             model->workspace_bytes, (double)model->workspace_bytes / (1 << 30));
    ask_for_huge_pages(workspace, model->workspace_bytes - model->sparse_bytes);
}

/* The model needs no alignment, but is faster with it. */
static void allocate_tensors(IngotTensor *tensors, const IngotTensorInfo *infos, size_t count) {
    for (size_t index = 0; index < count; index++) {
        const size_t bytes = tensors[index].bytes;
        if (!tensors[index].data) tensors[index].data = allocate_aligned(TENSOR_ALIGNMENT, bytes ? bytes : 1);
        if (!tensors[index].data)
            fail(EXIT_SYSTEM,
                 "out of memory for the %zu bytes of '%s'; free some or raise the process's limit", bytes,
                 infos[index].name);
    }
}

static void free_tensors(IngotTensor *tensors, size_t count) {
    for (size_t index = 0; index < count; index++) free_aligned(tensors[index].data);
    free(tensors);
}

size_t usual_threads(const Model *model) {
    const size_t cpus = count_cpus();
    return cpus < model->max_threads ? cpus : model->max_threads;
}

Inference open_inference(const Model *model, size_t *sizes, Frame frame) {
    Inference inference = {
        .model = model, .signature = signature_for(model, sizes), .sizes = sizes, .threads = 1};
    inference.inputs = allocate(model->input_count, sizeof *inference.inputs);
    inference.outputs = allocate(model->output_count, sizeof *inference.outputs);
    if (model->image) {
        sizes[dims_count(model)] = frame.height;
        sizes[dims_count(model) + 1] = frame.width;
        inference.inputs[0].data = frame.pixels;
    }
    model->shapes_for(sizes, inference.inputs, inference.outputs);
    for (size_t index = 0; model->held_count && index < model->input_count + model->output_count; index++) {
        /* Their shapes may follow the state's. */
        const size_t output = index - model->input_count;
        if (index < model->input_count)
            inference.inputs[index].bytes = inference.signature->inputs[index].most_bytes;
        else
            inference.outputs[output].bytes = inference.signature->outputs[output].most_bytes;
    }
    allocate_tensors(inference.inputs, inference.signature->inputs, model->input_count);
    allocate_tensors(inference.outputs, inference.signature->outputs, model->output_count);
    follow_state(&inference);
    return inference;
}

void follow_state(const Inference *inference) {
    if (!inference->model->held_count) return;
    take_lengths(inference->model, inference->sizes);
    inference->model->shapes_for(inference->sizes, inference->inputs, inference->outputs);
}

HOT void rewind_state(const Inference *inference) {
    const Model *model = inference->model;
    const size_t *lengths = inference->sizes + inference->signature->size_count - model->held_count;
    for (size_t which = 0; which < model->held_count; which++)
        if (model->lengths->cut(*model->workspace, model->held[which], lengths[which]) != 0)
            follow_state(inference);
}

static ModelTensor named_tensor(const IngotTensorInfo *info, const IngotTensor *tensor) {
    return (ModelTensor){info->name, info->type, tensor->rank, tensor->shape, tensor->bytes};
}

ModelTensor input_tensor(const Inference *inference, size_t index) {
    return named_tensor(&inference->signature->inputs[index], &inference->inputs[index]);
}

ModelTensor output_tensor(const Inference *inference, size_t index) {
    return named_tensor(&inference->signature->outputs[index], &inference->outputs[index]);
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
    if (inference->model->image) { /* its frame came from allocate() */
        free(inference->inputs[0].data);
        inference->inputs[0].data = NULL;
    }
    free_tensors(inference->inputs, inference->model->input_count);
    free_tensors(inference->outputs, inference->model->output_count);
    free(inference->sizes);
}

void refuse_unsuited_sizes(const Inference *inference) {
    const Model *model = inference->model;
    const IngotSignature *signature = inference->signature;
    const size_t gear = (size_t)(signature - model->signatures);
    const char *node = model->unsuited_node ? model->unsuited_node(gear, inference->sizes) : NULL;
    if (!node) return;
    char *sizes = allocate(1, 1);
    for (size_t place = model->gear_size_count; place < signature->size_count; place++)
        sizes = join_texts(sizes, ", ",
                           format_text("%s=%zu", signature->sizes[place].name, inference->sizes[place]));
    fail(EXIT_BAD_INPUT, "the sizes %s do not suit %s (SHAPE_MISMATCH); give inputs of other shapes", sizes,
         node);
}

HOT const char *try_inference(const Inference *inference) {
    return inference->model->run(inference->inputs, inference->outputs, &inference->hooks);
}

HOT void infer(const Inference *inference) {
    const char *problem = try_inference(inference);
    if (!problem) return;
    if (problem == inference->model->wrong_weights) fail(EXIT_SYSTEM, "%s; build it again", problem);
    refuse_unsuited_sizes(inference);
    fail(EXIT_BAD_INPUT, "%s; check the inputs' values", problem);
}
