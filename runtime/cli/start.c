/* Makes an inference ready as the command line asks: its sizes, inputs, states, seed and threads. */
#include "system.h"
#include "cli/start.h"
#include "cli/input/files.h"
#include "cli/input/frames.h"
#include "cli/input/seeded.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/state.h"
#include "cli/tensor.h"
#include "cli/weights.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Without pixels unless the model takes a frame. */
static Frame first_frame(const Model *model, const Options *options) {
    Frame frame = {.width = options->raw.width, .height = options->raw.height};
    if (!model->image) return frame;
    if (options->stream) {
        allocate_frame(&frame, "--raw");
    } else if (options->input_paths) {
        read_frame(options->input_paths[0], options->raw, &frame);
    } else {
        frame = seeded_frame(options->raw);
        fprintf(stderr, "%s: no -i given: using a seeded %zux%zu frame\n", model->name, frame.width,
                frame.height);
    }
    return frame;
}

/* The files are loaded first, because they decide the sizes. */
static Inference open_with_files(const Model *model, const Options *options, Frame frame) {
    const size_t first = model->image ? 1 : 0;
    InputFile *files = allocate(model->input_count, sizeof *files);
    for (size_t index = first; index < model->input_count; index++) {
        size_t most_bytes = 0;
        for (size_t gear = 0; gear < model->signature_count; gear++)
            if (model->signatures[gear].inputs[index].most_bytes > most_bytes)
                most_bytes = model->signatures[gear].inputs[index].most_bytes;
        files[index] = load_file(options->input_paths[index], input_name(model, index), most_bytes);
    }
    const Inference inference = open_inference(model, sizes_for_files(files, options->dims, model), frame);
    for (size_t index = first; index < model->input_count; index++) {
        const ModelTensor tensor = input_tensor(&inference, index);
        decode_input(files[index], &tensor, inference.inputs[index].data);
    }
    free(files);
    return inference;
}

static Inference open_without_files(const Model *model, const Options *options, Frame frame) {
    size_t *sizes = largest_sizes(model->largest);
    if (options->dims) memcpy(sizes, options->dims, dims_count(model) * sizeof *sizes);
    const Inference inference = open_inference(model, sizes, frame);
    if (options->stream || model->input_count == (model->image ? 1 : 0)) return inference;
    seed_inputs(&inference);
    char *dims = format_dims(model, sizes);
    fprintf(stderr, "%s: no -i given: using seeded inputs (zeros for integers)%s%s\n", model->name,
            *dims ? " of --dims " : "", dims);
    free(dims);
    return inference;
}

Inference start_inference(const Model *model, const Options *options) {
    if (model->set_weights) load_weights(model, options->weights_path);
    const Frame frame = first_frame(model, options);
    allocate_workspace(model);
    start_states(model, options);
    Inference inference = options->input_paths && !options->stream
                              ? open_with_files(model, options, frame)
                              : open_without_files(model, options, frame);
    if (model->seed) model->seed(options->seed);
    start_threads(&inference, options->threads);
    return inference;
}
