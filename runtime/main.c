/* The model's program: reads the inputs, runs the model, and writes or reports what the options ask for.
 *
 * The runtime is compiled with every model, and only pool.c has to be fast. So the other parts are headers of
 * static functions that form one lightly optimised unit here, which halves the time to compile them. */
#if defined(__GNUC__) && !defined(__clang__)
#pragma GCC optimize("O1")
#endif

#include "posix.h"
#include "frames.h"
#include "gears.h"
#include "inputs.h"
#include "options.h"
#include "outputs.h"
#include "pool.h"
#include "report.h"
#include "stream.h"
#include "timing.h"
#include <errno.h>
#include <signal.h>
#include <stdint.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>

enum { TENSOR_ALIGNMENT = 64, HUGE_PAGE_BYTES = 2 << 20, DEFAULT_PROFILE_SECONDS = 1 };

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

/* The fastest build for this CPU, as a model needs more than it has. The defaults follow the building CPU. */
static const char *flags_for_this_cpu(void) {
#ifdef __x86_64__
    if (!__builtin_cpu_supports("fma")) return "--target generic --fma off";
    return __builtin_cpu_supports("avx2") ? "--target avx2" : "--target generic --fma on";
#else
    return "--target generic";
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

static void free_inputs(const Model *model, void **inputs) {
    if (model->image) free(((Frame *)inputs[0])->pixels);
    free_tensors(inputs);
}

static void seed_inputs(const Model *model, FrameSize size, void **inputs) {
    if (model->image)
        seed_frame(size, inputs[0]);
    else
        for (size_t index = 0; index < model->input_count; index++)
            seed_input(&model->inputs[index], inputs[index], index);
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
    allocate_workspace(model);
    Inference inference = {.model = model, .threads = options->threads};
    inference.inputs = allocate_inputs(model);
    inference.outputs = allocate_tensors(model->outputs, model->output_count);
    if (!options->stream) fill_inputs(model, options, files, inference.inputs);
    free(files);
    fill_states(model, options);
    if (options->threads > 1) {
        inference.hooks.parallel_for = share_tasks;
        inference.hooks.pool = start_pool(options->threads);
        if (!inference.hooks.pool)
            fail(EXIT_SYSTEM, "cannot start %zu threads: %s; ask for fewer with --threads", options->threads,
                 strerror(errno));
    }

    if (options->stream)
        run_stream(&inference, options);
    else
        run_and_report(&inference, options, tables);

    if (inference.hooks.pool) stop_pool(inference.hooks.pool);
    free_inputs(model, inference.inputs);
    free_tensors(inference.outputs);
}

int main(int argc, char **argv) {
    const Model *model = &linked_model;
    signal(SIGXFSZ, SIG_IGN); /* a file size limit must fail the write, not end the process halfway */
    Options options = parse_options(argc, argv, model);
    if (options.gear) model = options.gear;
    if (!options.threads) {
        size_t cpus = count_cpus();
        options.threads = cpus < model->max_threads ? cpus : model->max_threads;
    }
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
