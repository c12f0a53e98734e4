/* The model's program: reads the inputs, runs the model, and writes or reports what the options ask for. */
#include "system.h"
#include "cli/inference.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/output/folder.h"
#include "cli/output/report.h"
#include "cli/start.h"
#include "cli/stream.h"
#include "cli/timing.h"
#include "model.h"
#include <stdio.h>
#include <stdlib.h>

#include "cli/cold.h"

enum { DEFAULT_PROFILE_SECONDS = 1 };

/* A build that runs on this CPU, whichever it is. */
#ifdef __x86_64__
#define SAFE_TARGET "--target x86-64"
#elif defined(__aarch64__)
#define SAFE_TARGET "--target arm64"
#else
#define SAFE_TARGET "--target generic"
#endif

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

static void force_target(const Model *model, const ModelTarget *target) {
    if (!(model->use_target ? model->use_target(target->name) : model->cpu_is_enough()))
        fail(EXIT_SYSTEM, "--target %s needs a CPU with %s; for this CPU, %s%s", target->name, target->needs,
             model->cpu_is_enough() ? "drop the flag, which gives " : "rebuild with ",
             model->cpu_is_enough() ? model->target() : SAFE_TARGET);
}

static void run_model(const Model *model, const Options *options, FILE *tables) {
    if (!model->cpu_is_enough())
        fail(EXIT_SYSTEM, "this build (target %s) needs a CPU with %s; for this CPU, rebuild with %s",
             model->target(), model->targets[model->target_count - 1].needs, SAFE_TARGET);
    Inference inference = start_inference(model, options);
    if (options->stream)
        run_stream(&inference, options);
    else
        run_and_report(&inference, options, tables);
    close_inference(&inference);
}

/* The chosen one, or else all. */
static void print_entries(FILE *tables, const Model *model, const Options *options) {
    print_info(tables, model, options->dims, options->threads);
    while (!options->has_entry && (model = model->next_entry)) {
        running_model = model;
        fputc('\n', tables);
        print_info(tables, model, options->dims, options->threads);
    }
}

int main(int argc, char **argv) {
    if (prepare_process(&argc, &argv) != 0) fail(EXIT_SYSTEM, "cannot read the arguments; free some memory");
    const Model *model = choose_entry(argc, argv, &linked_model);
    Options options = parse_options(argc, argv, model);
    if (!options.threads) options.threads = usual_threads(model);
    if (options.help) {
        print_help(model);
    } else {
        bool bench = options.bench_seconds > 0;
        FILE *tables =
            bench || options.stream ? stderr : stdout; /* those two keep standard output to themselves */
        if (options.target) force_target(model, options.target);
        if (options.info) print_entries(tables, model, &options);
        if (options.input_paths || bench || options.profile || options.stream)
            run_model(model, &options, tables);
    }
    free_options(&options);
    flush_standard_output();
    return EXIT_SUCCESS;
}
