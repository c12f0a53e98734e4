/* The command line. */
#ifndef INGOT_OPTIONS_H
#define INGOT_OPTIONS_H

#include "cli/input/frames.h"
#include "marks.h"
#include "model.h"

typedef struct {
    const char **input_paths;  /* for each input and state; NULL if none is given or needed */
    size_t *dims;              /* NULL without --dims */
    const char *output_folder; /* NULL without -o */
    const char *weights_path;  /* NULL without --weights */
    size_t threads;            /* 0 without --threads */
    double bench_seconds;      /* 0 without --bench */
    FrameSize raw;             /* 0 by 0 without --raw */
    size_t selected;           /* the output of --select, plus 1; 0 without it */
    const ModelTarget *target; /* NULL without --target */
    uint64_t seed;
    size_t state_length;
    bool has_entry, has_seed, has_state_length, profile, info, stream, help;
    char **expanded; /* owns the paths that started with ~, and ends with NULL */
} Options;

/* The caller frees it. */
INTERNAL char *list_targets(const Model *model);

INTERNAL void print_help(const Model *model);

INTERNAL void free_options(Options *options);

/* The one that --entry names. Without it, the first, if there is no other or nothing is to run. */
INTERNAL const Model *choose_entry(int argc, char **argv, const Model *first);

/* Exits with a message on bad usage. */
INTERNAL Options parse_options(int argc, char **argv, const Model *model);

#endif
