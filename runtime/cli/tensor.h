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

/* Such as "(<=100, 4)", for free(). Each bit of `bounded_axes` marks a size as an upper bound. */
INTERNAL char *format_bounds(size_t rank, const size_t *shape, unsigned bounded_axes);

/* A Python tuple, such as "(3,)" or "(1, 10)", for free(). */
INTERNAL char *format_shape(size_t rank, const size_t *shape);

INTERNAL const ModelTensor *actual_output(const Model *model, size_t index);

INTERNAL const ModelTensor *state_tensor(const Model *model, size_t index);

INTERNAL bool has_class_map(const Model *model);

#endif
