/* What the runtime knows about the model that it is linked with. The generated binding.c fills it in. */
#ifndef INGOT_MODEL_H
#define INGOT_MODEL_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

/* Computes tasks begin to end - 1. No two calls that run at once share a worker number. */
typedef void (*TaskRange)(void *context, size_t begin, size_t end, size_t worker);

typedef struct {
    /* Covers tasks 0 to count - 1 once each and returns when all are done. NULL runs them in the caller. */
    void (*parallel_for)(void *pool, TaskRange task, void *context, size_t count);
    void *pool;
    /* Called on the calling thread after each entry of Model.kernels; a loop repeats entries. May be NULL. */
    void (*after_kernel)(void *observer, size_t kernel);
    void *observer;
} ModelHooks;

typedef struct {
    const char *name;
    char kind;                     /* NumPy's letter: b, i, u, f, or V for a type of ml_dtypes */
    size_t size;                   /* in bytes */
    int fraction_bits;             /* 0 unless it is a floating-point type */
    const char *python;            /* what .astype() takes */
    float (*widen)(uint64_t bits); /* of a narrow float that some input, output or state has */
} Dtype;

typedef struct {
    const char *name;  /* the model's own: any text */
    const char *dtype; /* the name of a Dtype */
    size_t rank;
    const size_t *shape;
    size_t bytes;
} ModelTensor;

typedef struct {
    const char *name;
    double flops; /* of one call */
} ModelKernel;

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
    const Colour *colours;               /* 256 of them if output 0 is a class map, and otherwise NULL */
    bool ranks_classes;                  /* output 0 is classes and output 1 their scores */
    const char *(*label)(int64_t index); /* may be NULL */
    /* Both are NULL in a build without codecs. The first returns NULL, or what is wrong and the remedy. */
    const char *(*decode)(FILE *file, const char *path, FrameAllocator allocator, Frame *frame);
    bool (*encode_png)(FILE *file, const Frame *frame);
} ModelImage;

typedef struct Model {
    const char *name;
    const char *target;
    const char *source_sha256;
    const char *weights_sha256;
    bool has_seeded_weights;
    const ModelImage *image; /* NULL unless the one input is a frame; `run` then takes a Frame for it */
    size_t input_count, output_count, kernel_count;
    const ModelTensor *inputs, *outputs;
    const Dtype *narrow_floats;   /* the types that C lacks, and then one with no name. May be NULL. */
    size_t state_count;           /* their tensors follow the inputs' */
    void *(*state)(size_t index); /* the elements that the next run will read */
    /* A build for several shapes has a Model for each, and linked_model repeats the largest. */
    size_t gear_count;
    const struct Model *gears;
    const char *sizes;   /* this gear's, such as "240,320" */
    size_t first_kernel; /* this gear's place in `kernels` */
    /* Both are NULL unless an output's shape depends on the data, in which case `outputs` has the bounds. */
    const unsigned *varying_axes; /* for each output, a bit for each such axis */
    const ModelTensor *results;   /* the outputs as the last successful run gave them */
    const ModelKernel *kernels;
    size_t max_threads; /* worker numbers stay below this */
    void **workspace;   /* where the runtime puts it, before the first `run` or `state` */
    size_t workspace_bytes;
    const char *cpu_needs; /* for people, such as "AVX2, FMA and F16C" */
    bool (*cpu_is_enough)(void);
    const char *wrong_weights; /* the one result of `run` for which the inputs are not to blame */
    /* Returns NULL, or what went wrong. */
    const char *(*run)(const void *const *inputs, void *const *outputs, const ModelHooks *hooks);
} Model;

extern const Model linked_model;

#endif
