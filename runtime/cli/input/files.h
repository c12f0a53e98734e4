/* Fills the model's inputs from .npy and .bin files. */
#ifndef INGOT_FILES_H
#define INGOT_FILES_H

#include "formats/npy.h"
#include "marks.h"
#include "model.h"
#include <stdio.h>

typedef struct {
    const char *path;
    unsigned char *bytes; /* the file's start: more than any valid file for the tensor has */
    size_t loaded;
    size_t size; /* of the whole file, where that can be known */
} InputFile;

INTERNAL FILE *open_input(const char *path, const char *input);

INTERNAL InputFile load_file(const char *path, const char *input, size_t most_bytes);

INTERNAL NpyHeader header_of(const InputFile *file);

INTERNAL void decode_npy(const InputFile *file, const ModelTensor *tensor, unsigned char *data);

/* For a file that is neither .npy nor raw. */
INTERNAL _Noreturn void refuse_format(const InputFile *file);

/* Any byte but 0 is true, and the model takes only 1 for that. */
INTERNAL void normalise_booleans(const ModelTensor *tensor, unsigned char *bytes);

INTERNAL bool is_named_raw(const InputFile *file);

/* Exits with a message unless the file holds exactly this tensor. Frees the file's bytes. */
INTERNAL void decode_input(InputFile file, const ModelTensor *tensor, void *data);

#endif
