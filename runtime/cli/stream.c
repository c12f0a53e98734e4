/* --stream: runs the frames on standard input in order, and writes each result to standard output. */
#include "system.h"
#include "cli/stream.h"
#include "cli/input/files.h"
#include "cli/message.h"
#include "cli/state.h"
#include "cli/tensor.h"
#include "model.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>

/* Returns how many bytes came. */
static size_t read_streamed(const Inference *inference) {
    size_t bytes = 0;
    for (size_t index = 0; index < inference->model->input_count; index++) {
        const ModelTensor tensor = input_tensor(inference, index);
        const size_t count = fread(inference->inputs[index].data, 1, tensor.bytes, stdin);
        bytes += count;
        if (count < tensor.bytes) break;
        normalise_booleans(&tensor, inference->inputs[index].data);
    }
    return bytes;
}

static void write_streamed(const Inference *inference, size_t index) {
    const IngotTensor *tensor = &inference->outputs[index];
    /* A reader knows the sizes, but not a shape that depends on the data. */
    const bool needs_shape = has_axis(&inference->signature->outputs[index], INGOT_MEASURED);
    for (size_t axis = 0; needs_shape && axis < tensor->rank; axis++)
        fwrite(&(int64_t){(int64_t)tensor->shape[axis]}, sizeof(int64_t), 1, stdout);
    fwrite(tensor->data, 1, tensor->bytes, stdout);
}

static size_t streamed_bytes(const Inference *inference) {
    size_t bytes = 0;
    for (size_t index = 0; index < inference->model->input_count; index++)
        bytes += inference->inputs[index].bytes;
    return bytes;
}

void run_stream(const Inference *inference, const Options *options) {
    const Model *model = inference->model;
    size_t wanted = streamed_bytes(inference);
    if (!wanted) fail(EXIT_BAD_INPUT, "--stream: the model's inputs have no bytes; run it without the flag");
    refuse_unsuited_sizes(inference);
    size_t done = 0, bytes = 0;
    for (; (bytes = read_streamed(inference)) == wanted && bytes; done++) {
        refuse_full_state(model);
        const char *problem = try_inference(inference);
        if (problem)
            fail(EXIT_BAD_INPUT, "standard input: frame %zu: %s; check its values", done + 1, problem);
        for (size_t index = 0; index < model->output_count; index++)
            if (!options->selected || options->selected == index + 1) write_streamed(inference, index);
        flush_standard_output(); /* the next frame may wait for this result */
        follow_state(inference);
        wanted = streamed_bytes(inference);
    }
    if (ferror(stdin))
        fail(EXIT_SYSTEM, "cannot read standard input: %s; check where it comes from", strerror(errno));
    if (bytes)
        fail(EXIT_BAD_INPUT, "standard input: ends in frame %zu, after %zu of its %zu bytes; %s", done + 1,
             bytes, wanted,
             model->image ? "check --raw, and that the pixels are rgb24" : "check the inputs against --info");
}
