/* Reads a file as a binary would: for a model that it does not fit, and for one that it does. */
#include "system.h"
#include "runtime_npy.h"

#include <setjmp.h>
#include <stdlib.h>

static jmp_buf refusal;
#define exit(status) longjmp(refusal, status)
/* NOLINTBEGIN(bugprone-suspicious-include): so that they get this `exit` */
#include "cli/input/files.c"
#include "cli/message.c"
#include "cli/tensor.c"
/* NOLINTEND(bugprone-suspicious-include) */

enum { MOST_TENSOR_BYTES = 1 << 16 };

const Model linked_model = {.name = "fuzzer"};

FILE *open_file(const char *path, const char *mode) { return fopen(path, mode); }

static void read_as(const ModelTensor *tensor, const char *bytes, size_t size) {
    size_t capacity = NPY_MAX_HEADER_BYTES + tensor->bytes + 1, loaded = size < capacity ? size : capacity;
    /* No larger than refuse_file needs, so that a read past the file's end is seen. */
    InputFile file = {"input.npy", memcpy(allocate(loaded < 4 ? 4 : loaded, 1), bytes, loaded), loaded, size};
    void *data = allocate(tensor->bytes, 1);
    if (setjmp(refusal) == 0)
        decode_input(file, tensor, data);
    else
        free(file.bytes);
    free(data);
}

void runtime_npy_read(const char *bytes, size_t size) {
    static const size_t shape[] = {2, 3};
    read_as(&(ModelTensor){"x", "float32", 2, shape, sizeof(float[2][3])}, bytes, size);

    const unsigned char *file = (const unsigned char *)bytes;
    NpyHeader header;
    if (!has_npy_magic(file, size) || parse_npy_header(file, size, &header)) return;
    const Dtype *dtype = find_dtype(header.kind, header.element_size);
    if (!dtype) return;
    ModelTensor tensor = {"x", dtype->name, header.rank, header.shape, dtype->size};
    for (size_t axis = 0; axis < header.rank; axis++)
        if (__builtin_mul_overflow(tensor.bytes, header.shape[axis], &tensor.bytes)) return;
    if (tensor.bytes <= MOST_TENSOR_BYTES) read_as(&tensor, bytes, size);
}
