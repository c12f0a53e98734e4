/* The command line. */
#include "system.h"
#include "cli/options.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include <errno.h>
#include <getopt.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    OPERAND = 1,
    THREADS = 256,
    BENCH,
    PROFILE,
    INFO,
    STREAM,
    SELECT,
    RAW,
    DIMS,
    SEED,
    STATE_LENGTH,
    WEIGHTS,
    TARGET,
    ENTRY,
    HELP
};

enum { MAX_BENCH_SECONDS = 1000000 };

static const char short_options[] = "-:i:o:h";
static const struct option long_options[] = {
    {"threads", required_argument, NULL, THREADS},
    {"bench", required_argument, NULL, BENCH},
    {"profile", no_argument, NULL, PROFILE},
    {"info", no_argument, NULL, INFO},
    {"stream", no_argument, NULL, STREAM},
    {"select", required_argument, NULL, SELECT},
    {"raw", required_argument, NULL, RAW},
    {"dims", required_argument, NULL, DIMS},
    {"seed", required_argument, NULL, SEED},
    {"state_length", required_argument, NULL, STATE_LENGTH},
    {"weights", required_argument, NULL, WEIGHTS},
    {"target", required_argument, NULL, TARGET},
    {"entry", required_argument, NULL, ENTRY},
    {"help", no_argument, NULL, HELP},
    {NULL, 0, NULL, 0},
};

static void print_examples(const Model *model) {
    const char *flag = model->entry ? " --entry " : "", *entry = model->entry ? model->entry : "";
    printf("\nExamples:\n  %s%s%s", model->name, flag, entry);
    if (model->image) printf(" -i %s", model->image->decode ? "photograph.jpg" : "frame.npy");
    if (!model->image && model->input_count == 1)
        printf(" -i input.npy");
    else
        for (size_t index = model->image ? 1 : 0; index < model->input_count; index++)
            printf(" -i input_%zu.npy", index);
    printf(" -o results\n  %s%s%s --bench 2 --threads 1\n", model->name, flag, entry);
}

char *list_targets(const Model *model) {
    char *text = allocate(1, 1);
    for (size_t index = 0; index < model->target_count; index++)
        text = join_texts(text, ", ", format_text("%s", model->targets[index].name));
    return text;
}

static char *list_entries(const Model *first) {
    char *text = allocate(1, 1);
    for (const Model *model = first; model; model = model->next_entry)
        text = join_texts(text, ", ", format_text("%s", model->entry));
    return text;
}

const Model *choose_entry(int argc, char **argv, const Model *first) {
    if (!first->entry) return first;
    const char *name = NULL;
    bool helps = false, only_informs = argc > 1;
    for (int flag; (flag = getopt_long(argc, argv, short_options, long_options, NULL)) != -1;) {
        if (flag == ENTRY) name = optarg;
        helps |= flag == 'h' || flag == HELP;
        only_informs &= flag == INFO;
    }
    optind = 1;
    if (!name && (helps || only_informs)) return first;
    if (!name)
        fail(EXIT_BAD_INPUT, "this build has entries; add --entry with one of %s", list_entries(first));
    for (const Model *model = first; model; model = model->next_entry)
        if (strcmp(name, model->entry) == 0) return running_model = model;
    fail(EXIT_BAD_INPUT, "--entry '%s': this build has only %s", name, list_entries(first));
}

void print_help(const Model *model) {
    printf(
        "usage: %s -i [INPUT=]FILE ... [-o DIR] [--threads N] [--bench SECONDS] [--profile] [--info]\n"
        "       %s --stream%s [--select N] [--threads N]\n\n"
        "  -i [INPUT=]FILE  %s\n"
        "  -o DIR           write DIR/output_0.npy and so on, instead of a summary\n"
        "  --threads N      1 to %zu; default: one per CPU that this process may use\n"
        "  --bench SECONDS  time the inference call and print one line of JSON\n"
        "  --profile        print time, share and GFLOP/s per kernel\n"
        "  --info           print the inputs, outputs, target and hashes\n"
        "  --stream         run each frame of raw bytes on standard input, and write its outputs' bytes\n"
        "  --select N       with --stream, write only output N\n"
        "%s%s%s%s%s%s%s"
        "  -h, --help       print this text\n\n"
        "Without -i, --bench and --profile use seeded inputs.\n%s",
        model->name, model->name, model->image ? " --raw WxH" : "",
        model->image ? frame_formats(model->image)
                     : "a .npy or raw .bin file; unnamed files go in the model's order",
        model->max_threads, model->entry ? "  --entry NAME     the entry to run (see --info)\n" : "",
        model->image ? "  --raw WxH        the size of raw RGB frames: streamed, in a file, or seeded\n" : "",
        dims_count(model) ? "  --dims SIZES     the shape to run, where no file tells it (see --info)\n" : "",
        model->seed ? "  --seed N         of the random operators; default: 0\n" : "",
        model->held_count
            ? "  --state_length N start from the first N rows of the states' files, or from N rows of zeros\n"
            : "",
        model->use_target ? "  --target NAME    force one of the build's targets (see --info)\n" : "",
        model->set_weights ? "  --weights FILE   default: the .weights file beside this program\n" : "",
        model->state_count
            ? "The state starts as zeros, or as -i STATE=FILE. -o also writes DIR/state_0.npy and so on.\n"
            : "");
    print_examples(model);
}

static size_t parse_threads(const char *text, const Model *model) {
    char *end = NULL;
    long threads = strtol(text, &end, 10);
    if (*end || threads < 1)
        fail(EXIT_BAD_INPUT, "--threads '%s': give a whole number from 1 to %zu", text, model->max_threads);
    if ((size_t)threads > model->max_threads)
        fail(EXIT_BAD_INPUT, "--threads %s: this build allows at most %zu; rebuild it with --max_threads %s",
             text, model->max_threads, text);
    return (size_t)threads;
}

static double parse_seconds(const char *text) {
    char *end = NULL;
    double seconds = strtod(text, &end);
    if (*end || !(seconds > 0 && seconds <= MAX_BENCH_SECONDS))
        fail(EXIT_BAD_INPUT, "--bench '%s': give seconds above 0 and up to %d, such as 2 or 0.5", text,
             MAX_BENCH_SECONDS);
    return seconds;
}

static FrameSize parse_frame_size(const char *text, const Model *model) {
    if (!model->image) fail(EXIT_BAD_INPUT, "--raw: this model takes no images; drop the flag");
    char *end = NULL;
    const long width = strtol(text, &end, 10), height = *end == 'x' ? strtol(end + 1, &end, 10) : 0;
    if (*end || width < 1 || height < 1)
        fail(EXIT_BAD_INPUT, "--raw '%s': give the width and the height, such as 1280x720", text);
    const FrameSize size = {(size_t)width, (size_t)height};
    check_frame_size("--raw", size);
    return size;
}

static size_t parse_output(const char *text, const Model *model) {
    char *end = NULL;
    const long output = strtol(text, &end, 10);
    if (*end || end == text || output < 0 || (size_t)output >= model->output_count)
        fail(EXIT_BAD_INPUT, "--select '%s': give an output from 0 to %zu (see --info)", text,
             model->output_count - 1);
    return (size_t)output;
}

static uint64_t parse_seed(const char *text, const Model *model) {
    if (!model->seed) fail(EXIT_BAD_INPUT, "--seed: this model draws no random numbers; drop the flag");
    errno = 0;
    const uint64_t seed = strtoull(text, NULL, 10);
    if (errno || !*text || text[strspn(text, "0123456789")])
        fail(EXIT_BAD_INPUT, "--seed '%s': give a whole number from 0 to 18446744073709551615", text);
    return seed;
}

static size_t parse_state_length(const char *text, const Model *model) {
    if (!model->held_count)
        fail(EXIT_BAD_INPUT, "--state_length: this %s no state that grows; drop the flag",
             model->entry ? "entry reads" : "model has");
    const IngotAxis *range = &model->largest->sizes[model->largest->size_count - model->held_count];
    char *end = NULL;
    const unsigned long long length = strtoull(text, &end, 10);
    if (*text < '0' || *text > '9' || *end || length < range->least || length > range->most)
        fail(EXIT_BAD_INPUT, "--state_length '%s': give a whole number from %zu to %zu", text, range->least,
             range->most);
    return (size_t)length;
}

static const ModelTarget *parse_target(const char *text, const Model *model) {
    for (size_t index = 0; index < model->target_count; index++)
        if (strcmp(text, model->targets[index].name) == 0) return &model->targets[index];
    fail(EXIT_BAD_INPUT, "--target '%s': this build has only %s", text, list_targets(model));
}

/* Names may contain '=', so the longest one that fits wins. Returns SIZE_MAX if none does. */
static size_t find_named_input(const char *argument, const Model *model) {
    size_t found = SIZE_MAX, longest = 0;
    for (size_t input = 0; input < model->input_count + model->state_count; input++) {
        size_t length = strlen(input_name(model, input));
        if (length >= longest && strncmp(argument, input_name(model, input), length) == 0 &&
            argument[length] == '=') {
            found = input;
            longest = length;
        }
    }
    return found;
}

/* A state may go without a file, and a stream takes files for its states alone. */
static const char **assign_inputs(const char **arguments, size_t count, const Model *model, bool streams) {
    const size_t first = streams ? model->input_count : 0, end = model->input_count + model->state_count;
    const char **paths = allocate(end, sizeof *paths);
    size_t unnamed_count = 0;
    for (size_t index = 0; index < count; index++) {
        size_t input = find_named_input(arguments[index], model);
        if (input == SIZE_MAX) {
            arguments[unnamed_count++] = arguments[index];
            continue;
        }
        const char *name = input_name(model, input);
        if (input < first)
            fail(EXIT_BAD_INPUT, "--stream reads input '%s' from standard input; drop its -i", name);
        if (paths[input]) fail(EXIT_BAD_INPUT, "input '%s' is given twice; keep one", name);
        paths[input] = arguments[index] + strlen(name) + 1;
    }
    size_t used = 0;
    for (size_t input = first; input < end; input++) {
        const char *name = input_name(model, input);
        if (!paths[input] && used < unnamed_count) paths[input] = arguments[used++];
        if (paths[input] ? !*paths[input] : input < model->input_count)
            fail(EXIT_BAD_INPUT, "input '%s' has no file; add -i '%s=FILE' (--info lists the inputs)", name,
                 name);
    }
    if (used < unnamed_count)
        fail(EXIT_BAD_INPUT, "-i %s: no input is left for this file; the model takes %zu (see --info)",
             arguments[used], end - first);
    return paths;
}

/* A shell leaves `~` alone after `=` and in quotes. */
static const char *with_home(const char *path, Options *options) {
    if (!path || *path != '~') return path;
    const int length = (int)strcspn(path, SEPARATORS);
    char **slot = options->expanded;
    while (*slot) slot++;
    if (length == 1) {
        char *home = home_folder();
        if (!home || !*home)
            fail(EXIT_BAD_INPUT, "%s starts with ~, but $HOME is not set; write the path in full", path);
        return *slot = join_texts(home, "", format_text("%s", path + 1));
    }
    *slot = format_text("%.*s", length, path);
    if (!path_exists(*slot))
        fail(EXIT_BAD_INPUT,
             "%s seems to be in a user's home folder; write the path in full, or put ./ before it", path);
    return path;
}

static void expand_paths(Options *options, const Model *model) {
    const size_t count = model->input_count + model->state_count;
    options->expanded = allocate(count + 3, sizeof *options->expanded);
    options->output_folder = with_home(options->output_folder, options);
    options->weights_path = with_home(options->weights_path, options);
    for (size_t input = 0; options->input_paths && input < count; input++)
        options->input_paths[input] = with_home(options->input_paths[input], options);
}

void free_options(Options *options) {
    for (char **path = options->expanded; *path; path++) free(*path);
    free(options->expanded);
    free(options->input_paths);
    free(options->dims);
}

static void refuse_repeat(bool already_given, const char *flag) {
    if (already_given) fail(EXIT_BAD_INPUT, "%s is given twice; keep one", flag);
}

static void check_stream(const Options *options, size_t file_count, const Model *model) {
    if (options->selected && !options->stream)
        fail(EXIT_BAD_INPUT, "--select chooses what --stream writes; add --stream, or drop it");
    if (!options->stream) return;
    if ((file_count && !model->state_count) || options->output_folder || options->bench_seconds > 0 ||
        options->profile)
        fail(EXIT_BAD_INPUT, "--stream uses standard input and output; drop -i, -o, --bench and --profile");
    bool has_choice = model->signature_count > 1;
    for (size_t place = 0; place < dims_count(model); place++)
        has_choice |= model->largest->sizes[place].least < model->largest->sizes[place].most;
    if (has_choice && !options->dims)
        fail(EXIT_BAD_INPUT, "--stream needs the frames' shape; add --dims with %s", dims_choices(model));
    if (model->image && !options->raw.width)
        fail(EXIT_BAD_INPUT, "--stream needs the frames' size; add --raw WxH, such as --raw 1280x720");
}

Options parse_options(int argc, char **argv, const Model *model) {
    Options options = {0};
    const char **files = allocate((size_t)argc, sizeof *files);
    size_t file_count = 0;
    bool follows_input = false;
    while (optind < argc) {
        const char *word = argv[optind];
        int flag = getopt_long(argc, argv, short_options, long_options, NULL);
        follows_input = flag == 'i' || (flag == OPERAND && follows_input);
        if (follows_input) {
            files[file_count++] = optarg;
            continue;
        }
        switch (flag) {
        case 'o':
            refuse_repeat(options.output_folder != NULL, "-o");
            if (!*optarg) fail(EXIT_BAD_INPUT, "-o is empty; give a folder");
            options.output_folder = optarg;
            break;
        case THREADS:
            refuse_repeat(options.threads > 0, "--threads");
            options.threads = parse_threads(optarg, model);
            break;
        case BENCH:
            refuse_repeat(options.bench_seconds > 0, "--bench");
            options.bench_seconds = parse_seconds(optarg);
            break;
        case PROFILE:
            options.profile = true;
            break;
        case INFO:
            options.info = true;
            break;
        case STREAM:
            options.stream = true;
            break;
        case SELECT:
            refuse_repeat(options.selected > 0, "--select");
            options.selected = parse_output(optarg, model) + 1;
            break;
        case RAW:
            refuse_repeat(options.raw.width > 0, "--raw");
            options.raw = parse_frame_size(optarg, model);
            break;
        case DIMS:
            refuse_repeat(options.dims != NULL, "--dims");
            options.dims = parse_dims(optarg, model);
            break;
        case SEED:
            refuse_repeat(options.has_seed, "--seed");
            options.seed = parse_seed(optarg, model);
            options.has_seed = true;
            break;
        case STATE_LENGTH:
            refuse_repeat(options.has_state_length, "--state_length");
            options.state_length = parse_state_length(optarg, model);
            options.has_state_length = true;
            break;
        case WEIGHTS:
            refuse_repeat(options.weights_path != NULL, "--weights");
            if (!model->set_weights)
                fail(EXIT_BAD_INPUT, "--weights: this program holds its own; drop the flag, or rebuild it "
                                     "with --weights external");
            if (!*optarg) fail(EXIT_BAD_INPUT, "--weights is empty; give a file");
            options.weights_path = optarg;
            break;
        case TARGET:
            refuse_repeat(options.target != NULL, "--target");
            options.target = parse_target(optarg, model);
            break;
        case ENTRY:
            refuse_repeat(options.has_entry, "--entry");
            if (!model->entry) fail(EXIT_BAD_INPUT, "--entry: this build has no entries; drop the flag");
            options.has_entry = true;
            break;
        case 'h':
        case HELP:
            options.help = true;
            break;
        case ':':
            fail(EXIT_BAD_INPUT, "%s needs a value; see --help", word);
        case '?':
            fail(EXIT_BAD_INPUT, "unknown option '%s'; see --help", word);
        default:
            fail(EXIT_BAD_INPUT, "unexpected argument '%s'; put -i before an input file", word);
        }
    }
    if (!options.help) check_stream(&options, file_count, model);
    bool may_omit_inputs = options.stream || options.bench_seconds > 0 || options.profile ||
                           (options.info && !options.output_folder);
    if (!options.help && (file_count || !may_omit_inputs))
        options.input_paths = assign_inputs(files, file_count, model, options.stream);
    free(files);
    expand_paths(&options, model);
    return options;
}
