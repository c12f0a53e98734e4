/* Element types and shapes of the model's inputs and outputs. */
#include "system.h"
#include "cli/tensor.h"
#include "cli/message.h"
#include <stdlib.h>
#include <string.h>

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "The runtime needs a little-endian CPU."
#endif

static const Dtype plain_dtypes[] = {
    {"bool", 'b', 1, 0, "numpy.bool", NULL},        {"int8", 'i', 1, 0, "numpy.int8", NULL},
    {"uint8", 'u', 1, 0, "numpy.uint8", NULL},      {"int16", 'i', 2, 0, "numpy.int16", NULL},
    {"uint16", 'u', 2, 0, "numpy.uint16", NULL},    {"int32", 'i', 4, 0, "numpy.int32", NULL},
    {"uint32", 'u', 4, 0, "numpy.uint32", NULL},    {"int64", 'i', 8, 0, "numpy.int64", NULL},
    {"uint64", 'u', 8, 0, "numpy.uint64", NULL},    {"float32", 'f', 4, 23, "numpy.float32", NULL},
    {"float64", 'f', 8, 52, "numpy.float64", NULL},
};

const Dtype *nth_dtype(size_t index) {
    const size_t plain_count = sizeof plain_dtypes / sizeof *plain_dtypes;
    if (index < plain_count) return &plain_dtypes[index];
    const Dtype *narrow = linked_model.narrow_floats;
    return narrow && narrow[index - plain_count].name ? &narrow[index - plain_count] : NULL;
}

const Dtype *dtype_of(const ModelTensor *tensor) {
    for (size_t index = 0; nth_dtype(index); index++)
        if (strcmp(nth_dtype(index)->name, tensor->dtype) == 0) return nth_dtype(index);
    fail(EXIT_SYSTEM, "'%s' has the unknown dtype %s; rebuild the model, so that runtime/ matches it",
         tensor->name, tensor->dtype);
}

const Dtype *find_dtype(char kind, size_t size) {
    if (kind == 'V' && size == 1) return NULL; /* any of ml_dtypes' bytes */
    for (size_t index = 0; nth_dtype(index); index++)
        if (nth_dtype(index)->kind == kind && nth_dtype(index)->size == size) return nth_dtype(index);
    return NULL;
}

HOT uint64_t element_bits(const Dtype *dtype, const void *data, size_t index) {
    const unsigned char *element = (const unsigned char *)data + index * dtype->size;
    uint64_t bits = dtype->kind == 'i' && element[dtype->size - 1] >= 0x80 ? UINT64_MAX : 0;
    memcpy(&bits, element, dtype->size);
    return bits;
}

HOT static float float_from_bits(uint32_t bits) {
    float value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

HOT double element_value(const Dtype *dtype, const void *data, size_t index) {
    uint64_t bits = element_bits(dtype, data, index);
    if (dtype->kind == 'i') return (double)(int64_t)bits;
    if (dtype->widen) return dtype->widen(bits);
    if (!dtype->fraction_bits) return (double)bits;
    if (dtype->size == 4) return float_from_bits((uint32_t)bits);
    double value;
    memcpy(&value, &bits, sizeof value);
    return value;
}

static char *as_tuple(char *items, size_t count) {
    char *text = format_text(count == 1 ? "(%s,)" : "(%s)", items);
    free(items);
    return text;
}

char *format_shape(size_t rank, const size_t *shape) {
    char *text = allocate(1, 1);
    for (size_t axis = 0; axis < rank; axis++) text = join_texts(text, ", ", format_text("%zu", shape[axis]));
    return as_tuple(text, rank);
}

char *format_axes(const IngotTensorInfo *info) {
    char *text = allocate(1, 1);
    for (size_t place = 0; place < info->rank; place++) {
        const IngotAxis *axis = &info->axes[place];
        const bool is_side = running_model->image && axis->kind == INGOT_GIVEN &&
                             axis->place + 2 >= running_model->largest->size_count;
        text = join_texts(text, ", ",
                          axis->name && !is_side
                              ? format_text("%s", axis->name)
                              : format_text("%s%zu", axis->kind == INGOT_FIXED ? "" : "<=", axis->most));
    }
    return as_tuple(text, info->rank);
}

bool has_axis(const IngotTensorInfo *info, IngotAxisKind kind) {
    for (size_t axis = 0; axis < info->rank; axis++)
        if (info->axes[axis].kind == kind) return true;
    return false;
}

bool is_fixed(const IngotTensorInfo *info) {
    return !has_axis(info, INGOT_GIVEN) && !has_axis(info, INGOT_DERIVED);
}

const char *input_name(const Model *model, size_t index) {
    return index < model->input_count ? model->largest->inputs[index].name
                                      : model->states[index - model->input_count].name;
}

bool has_class_map(const Model *model) { return model->image && model->image->colours; }
