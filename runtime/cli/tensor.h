/* Element types and shapes of the model's inputs and outputs. */
#ifndef INGOT_TENSOR_H
#define INGOT_TENSOR_H

#include "marks.h"
#include "model.h"

/* Counts through C's own types and then the model's narrow floats. NULL after the last. */
INTERNAL const Dtype *nth_dtype(size_t index);

INTERNAL const Dtype *dtype_of(const ModelTensor *tensor);

/* NULL if no model can have such elements. */
INTERNAL const Dtype *find_dtype(char kind, size_t size);

/* An element's bits, sign-extended if it is a signed integer. */
INTERNAL uint64_t element_bits(const Dtype *dtype, const void *data, size_t index);

INTERNAL double element_value(const Dtype *dtype, const void *data, size_t index);

/* Such as "(batch, <=100, 4)", for free(). A side of a frame shows as its bound too. */
INTERNAL char *format_axes(const IngotTensorInfo *info);

/* A Python tuple, such as "(3,)" or "(1, 10)", for free(). */
INTERNAL char *format_shape(size_t rank, const size_t *shape);

INTERNAL bool has_axis(const IngotTensorInfo *info, IngotAxisKind kind);

INTERNAL bool is_fixed(const IngotTensorInfo *info);

/* Of an input, or after them of a state. */
INTERNAL const char *input_name(const Model *model, size_t index);

INTERNAL bool has_class_map(const Model *model);

#endif
