/* The model's program: reads the inputs, runs the model, and writes or reports what the options ask for. */
#include "posix.h"
#include "cli/inference.h"
#include "cli/input/files.h"
#include "cli/input/frames.h"
#include "cli/input/gears.h"
#include "cli/input/seeded.h"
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

/* For free(), and ending with an empty one. NULL unless files give the tensors. They are loaded first,
 * because they may decide the gear. */
static InputFile *load_files(const Model *model, const Options *options) {
    if (!options->input_paths || options->stream || model->image) return NULL;
    InputFile *files = allocate(model->input_count + 1, sizeof *files);
    for (size_t index = 0; index < model->input_count && options->input_paths[index]; index++)
        files[index] = load_file(options->input_paths[index], largest_input(model, index));
    return files;
}

static void fill_inputs(const Model *model, const Options *options, const InputFile *files, void **inputs) {
    for (size_t index = 0; files && files[index].path; index++)
        decode_input(files[index], &model->inputs[index], inputs[index]);
    const char *first = options->input_paths ? options->input_paths[0] : NULL;
    if (first && model->image) read_frame(first, options->raw, inputs[0]);
    if (options->input_paths || !model->input_count) return;
    seed_inputs(model, options->raw, inputs);
    const Frame *frame = inputs[0];
    if (model->image)
        fprintf(stderr, "%s: no -i given: using a seeded %zux%zu frame\n", model->name, frame->width,
                frame->height);
    else
        fprintf(stderr, "%s: no -i given: using seeded inputs (zeros for integers)%s%s\n", model->name,
                model->sizes ? " of --dims " : "", model->sizes ? model->sizes : "");
}

static void fill_states(const Model *model, const Options *options) {
    for (size_t index = 0; options->input_paths && index < model->state_count; index++) {
        const char *path = options->input_paths[model->input_count + index];
        const ModelTensor *tensor = state_tensor(model, index);
        if (path) decode_input(load_file(path, tensor), tensor, model->state(index));
    }
}

static void run_and_report(const Inference *inference, const Options *options, FILE *tables) {
    const Model *model = inference->model;
    const bool bench = options->bench_seconds > 0, is_timed = bench || options->profile;
    infer(inference);
    if (options->output_folder) write_outputs(options->output_folder, inference, options->input_paths);
    if (!is_timed && model->image && model->image->ranks_classes)
        print_classes(model, inference->outputs);
    else if (!is_timed && !options->output_folder)
        print_summary(model, inference->outputs);
    if (bench) print_benchmark(inference, options->bench_seconds);
    if (options->profile)
        print_profile(tables, inference, bench ? options->bench_seconds : DEFAULT_PROFILE_SECONDS);
}

static void run_model(const Model *model, const Options *options, FILE *tables) {
    if (!model->cpu_is_enough())
        fail(EXIT_SYSTEM, "this build (target %s) needs a CPU with %s; for this CPU, rebuild with %s",
             model->target, model->cpu_needs, flags_for_this_cpu());
    InputFile *files = load_files(model, options);
    if (files && model->gears) model = gear_for_files(files, model);
    Inference inference = open_inference(model);
    if (!options->stream) fill_inputs(model, options, files, inference.inputs);
    free(files);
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
    if (options.gear) model = options.gear;
    if (!options.threads) options.threads = usual_threads(model);
    if (options.help) {
        print_help(&linked_model);
    } else {
        bool bench = options.bench_seconds > 0;
        FILE *tables =
            bench || options.stream ? stderr : stdout; /* those two keep standard output to themselves */
        if (options.info) print_info(tables, model, options.threads);
        if (options.input_paths || bench || options.profile || options.stream)
            run_model(model, &options, tables);
    }
    free_options(&options);
    flush_standard_output();
    return EXIT_SUCCESS;
}
