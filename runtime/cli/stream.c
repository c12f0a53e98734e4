/* --stream: runs the frames on standard input in order, and writes each result to standard output. */
#include "posix.h"
#include "cli/stream.h"
#include "cli/input/files.h"
#include "cli/input/frames.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include "model.h"
#include <errno.h>
#include <stdio.h>
#include <string.h>

static size_t streamed_bytes(const Inference *inference) {
    const Model *model = inference->model;
    if (model->image) return frame_bytes(inference->inputs[0]);
    size_t bytes = 0;
    for (size_t index = 0; index < model->input_count; index++) bytes += model->inputs[index].bytes;
    return bytes;
}

/* Returns how many bytes came. */
static size_t read_streamed(const Inference *inference) {
    const Model *model = inference->model;
    const Frame *frame = inference->inputs[0];
    if (model->image) return fread(frame->pixels, 1, frame_bytes(frame), stdin);
    size_t bytes = 0;
    for (size_t index = 0; index < model->input_count; index++) {
        const size_t count = fread(inference->inputs[index], 1, model->inputs[index].bytes, stdin);
        bytes += count;
        if (count < model->inputs[index].bytes) break;
        normalise_booleans(&model->inputs[index], inference->inputs[index]);
    }
    return bytes;
}

static void write_streamed(const Inference *inference, size_t index) {
    const Model *model = inference->model;
    const ModelTensor *tensor = actual_output(model, index);
    /* A reader knows the frame's size, but not a shape that depends on the data. */
    const bool needs_shape = model->varying_axes && model->varying_axes[index] && !has_class_map(model);
    for (size_t axis = 0; needs_shape && axis < tensor->rank; axis++)
        fwrite(&(int64_t){(int64_t)tensor->shape[axis]}, sizeof(int64_t), 1, stdout);
    fwrite(inference->outputs[index], 1, tensor->bytes, stdout);
}

void run_stream(const Inference *inference, const Options *options) {
    const Model *model = inference->model;
    if (model->image) {
        Frame *frame = inference->inputs[0];
        *frame = (Frame){.width = options->raw.width, .height = options->raw.height};
        allocate_frame(frame, "--raw");
    }
    const size_t wanted = streamed_bytes(inference);
    if (!wanted) fail(EXIT_BAD_INPUT, "--stream: the model's inputs have no bytes; run it without the flag");
    size_t done = 0, bytes = 0;
    for (; (bytes = read_streamed(inference)) == wanted; done++) {
        const char *problem = try_inference(inference);
        if (problem)
            fail(EXIT_BAD_INPUT, "standard input: frame %zu: %s; check its values", done + 1, problem);
        for (size_t index = 0; index < model->output_count; index++)
            if (!options->selected || options->selected == index + 1) write_streamed(inference, index);
        flush_standard_output(); /* the next frame may wait for this result */
    }
    if (ferror(stdin))
        fail(EXIT_SYSTEM, "cannot read standard input: %s; check where it comes from", strerror(errno));
    if (bytes)
        fail(EXIT_BAD_INPUT, "standard input: ends in frame %zu, after %zu of its %zu bytes; %s", done + 1,
             bytes, wanted,
             model->image ? "check --raw, and that the pixels are rgb24" : "check the inputs against --info");
}
