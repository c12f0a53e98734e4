/* Reads NumPy's .npy format, versions 1 to 3, for a model's binary and for ingot itself. */
#ifndef INGOT_NPY_H
#define INGOT_NPY_H

#include "marks.h"
#include <stdbool.h>
#include <stddef.h>

enum { NPY_MAX_RANK = 64, NPY_MAX_HEADER_BYTES = 10 + 0xffff };

typedef struct {
    char descr[16]; /* as written, such as "<f4" */
    char kind;
    size_t element_size;
    bool big_endian, fortran_order;
    size_t rank, shape[NPY_MAX_RANK];
    size_t data_offset;
} NpyHeader;

#define NPY_MAGIC "\x93NUMPY"

INTERNAL bool has_npy_magic(const unsigned char *file, size_t size);

/* Takes a file that has the magic. Returns NULL, or what is wrong with it and the remedy. */
INTERNAL const char *parse_npy_header(const unsigned char *file, size_t size, NpyHeader *header);

/* Makes the elements row-major and little-endian. The caller has checked `bytes` against the header. */
INTERNAL void copy_npy_elements(const NpyHeader *header, const unsigned char *stored, size_t bytes,
                                unsigned char *target);

/* NULL unless the file starts as NumPy's and PyTorch's other formats do. Then, which it is and the remedy. */
INTERNAL const char *describe_other_format(const unsigned char *file, size_t size, bool may_be_pickle);

#endif
