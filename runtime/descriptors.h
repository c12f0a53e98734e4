/* Tensors and their descriptions. The types are the same for every model. */
#ifndef INGOT_DESCRIPTORS_H
#define INGOT_DESCRIPTORS_H

enum { INGOT_MOST_AXES = 16 };

typedef struct {
    void *data; /* row-major, with no gaps; an input's is only read */
    size_t rank;
    size_t shape[INGOT_MOST_AXES];
    size_t bytes; /* of its elements; ingot sets this and never reads it */
} IngotTensor;

typedef enum {
    INGOT_FIXED,
    INGOT_GIVEN,   /* it is the signature's size number `place` */
    INGOT_DERIVED, /* it follows from those sizes */
    INGOT_MEASURED /* it depends on the data */
} IngotAxisKind;

typedef struct {
    const char *name; /* the dimension's, or a formula in those; NULL if it is fixed or measured */
    size_t least, most;
    IngotAxisKind kind;
    size_t place;
} IngotAxis;

typedef struct {
    const char *name; /* the model's own: any text */
    const char *type; /* such as "float32" */
    size_t element_bytes, most_bytes, rank;
    const IngotAxis *axes;
} IngotTensorInfo;

typedef struct {
    size_t input_count, output_count, size_count;
    const IngotTensorInfo *inputs, *outputs;
    const IngotAxis *sizes; /* the last arguments of a run; then a frame's height and width */
} IngotSignature;

#endif
