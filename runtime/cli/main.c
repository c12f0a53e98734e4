/* The model's program: reads the inputs, runs the model, and writes or reports what the options ask for. */
#include "posix.h"
#include "cli/inference.h"
#include "cli/input/files.h"
#include "cli/input/frames.h"
#include "cli/input/seeded.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/output/folder.h"
#include "cli/output/report.h"
#include "cli/stream.h"
#include "cli/tensor.h"
#include "cli/timing.h"
#include "model.h"
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli/cold.h"

enum { DEFAULT_PROFILE_SECONDS = 1 };

/* The fastest build for this CPU, as a model needs more than it has. The defaults follow the building CPU. */
static const char *flags_for_this_cpu(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("fma")) return "--target generic --fma off";
    return __builtin_cpu_supports("avx2") ? "--target avx2" : "--target generic --fma on";
#else
    return "--target generic";
#endif
}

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

static void fill_states(const Model *model, const Options *options) {
    for (size_t index = 0; options->input_paths && index < model->state_count; index++) {
        const char *path = options->input_paths[model->input_count + index];
        const ModelTensor *tensor = &model->states[index];
        if (path) decode_input(load_file(path, tensor->name, tensor->bytes), tensor, model->state(index));
    }
}

static void run_and_report(const Inference *inference, const Options *options, FILE *tables) {
    const Model *model = inference->model;
    const bool bench = options->bench_seconds > 0, is_timed = bench || options->profile;
    infer(inference);
    if (options->output_folder) write_outputs(options->output_folder, inference, options->input_paths);
    if (!is_timed && model->image && model->image->ranks_classes)
        print_classes(inference);
    else if (!is_timed && !options->output_folder)
        print_summary(inference);
    if (bench) print_benchmark(inference, options->bench_seconds);
    if (options->profile)
        print_profile(tables, inference, bench ? options->bench_seconds : DEFAULT_PROFILE_SECONDS);
}

static void run_model(const Model *model, const Options *options, FILE *tables) {
    if (!model->cpu_is_enough())
        fail(EXIT_SYSTEM, "this build (target %s) needs a CPU with %s; for this CPU, rebuild with %s",
             model->target, model->cpu_needs, flags_for_this_cpu());
    const Frame frame = first_frame(model, options);
    Inference inference = options->input_paths && !options->stream
                              ? open_with_files(model, options, frame)
                              : open_without_files(model, options, frame);
    fill_states(model, options);
    start_threads(&inference, options->threads);
    if (options->stream)
        run_stream(&inference, options);
    else
        run_and_report(&inference, options, tables);
    close_inference(&inference);
}

int main(int argc, char **argv) {
    const Model *model = &linked_model;
    signal(SIGXFSZ, SIG_IGN); /* a file size limit must fail the write, not end the process halfway */
    Options options = parse_options(argc, argv, model);
    if (!options.threads) options.threads = usual_threads(model);
    if (options.help) {
        print_help(model);
    } else {
        bool bench = options.bench_seconds > 0;
        FILE *tables =
            bench || options.stream ? stderr : stdout; /* those two keep standard output to themselves */
        if (options.info) print_info(tables, model, options.dims, options.threads);
        if (options.input_paths || bench || options.profile || options.stream)
            run_model(model, &options, tables);
    }
    free_options(&options);
    flush_standard_output();
    return EXIT_SUCCESS;
}
