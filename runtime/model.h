/* What the runtime knows about the model that it is linked with. The generated binding.c fills it in. */
#ifndef INGOT_MODEL_H
#define INGOT_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include "descriptors.h"

/* Computes tasks begin to end - 1. No two calls that run at once share a worker number. */
typedef void (*TaskRange)(void *context, size_t begin, size_t end, size_t worker);

typedef struct {
    /* Covers tasks 0 to count - 1 once each and returns when all are done. NULL runs them in the caller. */
    void (*parallel_for)(void *pool, TaskRange task, void *context, size_t count);
    void *pool;
    /* Called on the calling thread after each kernel, with its number; a loop repeats kernels. May be NULL.
     */
    void (*after_kernel)(void *observer, size_t kernel);
    void *observer;
} ModelHooks;

typedef struct {
    const char *name;
    char kind;                     /* NumPy's letter: b, i, u, f, or V for a type of ml_dtypes */
    size_t size;                   /* in bytes */
    int fraction_bits;             /* 0 unless it is a floating-point type with arithmetic */
    const char *python;            /* what .astype() takes */
    float (*widen)(uint64_t bits); /* of a type that C lacks and some input, output or state has */
} Dtype;

/* An input, an output or a state, in the shape that it has in one run. */
typedef struct {
    const char *name;  /* the model's own: any text */
    const char *dtype; /* the name of a Dtype */
    size_t rank;
    const size_t *shape;
    size_t bytes;
} ModelTensor;

/* Rows of pixels with no gaps, each pixel a red, a green and a blue byte. */
typedef struct {
    uint8_t *pixels;
    size_t width, height;
} Frame;

typedef struct {
    uint8_t red, green, blue, opacity;
} Colour;

/* Gives a frame of this size its pixels, or exits with a message. */
typedef void (*FrameAllocator)(Frame *frame, const char *path);

typedef struct {
    size_t max_width, max_height;
    const Colour *colours; /* 256 of them if output 0 is a class map, and otherwise NULL */
    bool ranks_classes;    /* output 0 is classes and output 1 their scores */
    /* Both are NULL in a build without codecs. The first returns NULL, or what is wrong and the remedy. */
    const char *(*decode)(FILE *file, const char *path, FrameAllocator allocator, Frame *frame);
    bool (*encode_png)(FILE *file, const Frame *frame);
} ModelImage;

typedef struct {
    const char *name;
    const char *needs; /* of the CPU, for people: such as "AVX2, FMA, F16C" */
} ModelTarget;

/* For states that have lengths. These are the model's own functions, which give 0 on success. */
typedef struct {
    const IngotTensorInfo *states;
    size_t (*length)(void *workspace, size_t which);
    int (*cut)(void *workspace, size_t which, size_t length);
    int (*get_states)(void *workspace, IngotTensor *states);
    int (*set_states)(void *workspace, const IngotTensor *states);
} ModelLengths;

typedef struct Model {
    const char *name;
    const char *entry;              /* NULL in a build without entries; otherwise each has one of these */
    const struct Model *next_entry; /* NULL after the last */
    const ModelTarget *targets;     /* the best first */
    size_t target_count;
    const char *(*target)(void);          /* the one that runs take */
    bool (*use_target)(const char *name); /* false if this CPU cannot run it. NULL if there is only one */
    const char *source_sha256;
    const char *weights_sha256;
    bool has_seeded_weights;
    const ModelImage *image;             /* NULL unless the first input is a frame */
    const char *(*label)(int64_t index); /* may be NULL, and then so is the next */
    const bool *holds_labels;            /* for each output, whether its elements are such indices */
    size_t input_count, output_count, state_count;
    size_t signature_count; /* one for each gear */
    size_t gear_size_count; /* a signature's sizes start with so many that choose its gear */
    const IngotSignature *signatures, *largest;
    const ModelTensor *states;    /* at their bounds */
    void *(*state)(size_t index); /* the elements that the next run will read, unless it has a length */
    void (*reset)(void);          /* NULL without states */
    const ModelLengths *lengths;  /* NULL unless a state has one */
    size_t held_count;   /* a signature's sizes end with so many lengths, which the caller does not give */
    const size_t *held;  /* their places among the lengths */
    size_t sparse_bytes; /* at the workspace's end, of which a short state touches little */
    void (*seed)(uint64_t seed); /* starts the draws again; NULL without random operators */
    const Dtype *narrow_floats;  /* the types that C lacks, and then one with no name. May be NULL. */
    const char *const *kernel_names;
    /* Of one call of each kernel; negative where the data decides. */
    void (*count_flops)(const size_t *sizes, double *flops);
    const size_t *first_kernels; /* each signature's place in `kernel_names`, and then their count */
    size_t max_threads;          /* worker numbers stay below this */
    void **workspace;            /* where the runtime puts it, before the first `run` or `state` */
    size_t workspace_bytes;
    bool (*cpu_is_enough)(void);
    const char *wrong_weights; /* the one result of `run` for which the inputs are not to blame */
    size_t weights_bytes;
    int (*set_weights)(const void *weights,
                       size_t bytes); /* NULL unless they are external; 0 if it takes them */
    int (*shapes_for)(const size_t *sizes, IngotTensor *inputs, IngotTensor *outputs);
    /* The first node that cannot take these sizes, and why; or NULL. The function itself may be NULL. */
    const char *(*unsuited_node)(size_t gear, const size_t *sizes);
    /* Returns NULL, or what went wrong. */
    const char *(*run)(const IngotTensor *inputs, IngotTensor *outputs, const ModelHooks *hooks);
} Model;

extern const Model linked_model;
/* That one, or the entry at hand. */
extern const Model *running_model;

#endif
