/* Fills the model's inputs from .npy and .bin files, or with seeded values. */
#ifndef INGOT_INPUTS_H
#define INGOT_INPUTS_H

#include "posix.h"
#include "model.h"
#include "npy.h"
#include "tensor.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

typedef struct {
    const char *path;
    unsigned char *bytes; /* the file's start: more than any valid file for the tensor has */
    size_t loaded;
    size_t size; /* of the whole file, where that can be known */
} InputFile;

static FILE *open_input(const char *path, const ModelTensor *tensor) {
    FILE *stream = fopen(path, "rb");
    if (!stream)
        fail(EXIT_BAD_INPUT, "%s: cannot open it for input '%s': %s; check the path%s", path, tensor->name,
             strerror(errno), strchr(path, '=') ? ", and the name before '=' against --info" : "");
    return stream;
}

/* The tensor is the largest that the file may hold. */
static InputFile load_file(const char *path, const ModelTensor *tensor) {
    FILE *stream = open_input(path, tensor);
    size_t limit = NPY_MAX_HEADER_BYTES + tensor->bytes + 1;
    InputFile file = {.path = path, .bytes = allocate(limit, 1)};
    file.size = file.loaded = fread(file.bytes, 1, limit, stream);
    if (ferror(stream))
        fail(errno == EISDIR ? EXIT_BAD_INPUT : EXIT_SYSTEM, "%s: %s; give a readable .npy or .bin file",
             path, strerror(errno));
    if (file.size == limit && fseeko(stream, 0, SEEK_END) == 0 && ftello(stream) > (off_t)limit)
        file.size = (size_t)ftello(stream);
    fclose(stream);
    return file;
}

static void check_dtype(const char *path, const NpyHeader *header, const ModelTensor *tensor) {
    const Dtype *wanted = dtype_of(tensor);
    const Dtype *found = find_dtype(header->kind, header->element_size);
    /* Without ml_dtypes, its types can be given as their bit patterns. */
    bool is_kind = header->kind == wanted->kind || (wanted->kind == 'V' && header->kind == 'u');
    if (is_kind && header->element_size == wanted->size) return;
    fail(EXIT_BAD_INPUT, "%s: holds %s %s, but input '%s' is %s %s; convert it with .astype(%s)", path,
         found ? found->name : header->descr, format_shape(header->rank, header->shape), tensor->name,
         wanted->name, format_shape(tensor->rank, tensor->shape), wanted->python);
}

static bool has_shape(const NpyHeader *header, const ModelTensor *tensor) {
    bool same = header->rank == tensor->rank;
    for (size_t axis = 0; same && axis < header->rank; axis++)
        same = header->shape[axis] == tensor->shape[axis];
    return same;
}

static void check_shape(const char *path, const NpyHeader *header, const ModelTensor *tensor) {
    if (has_shape(header, tensor)) return;
    size_t bytes = header->element_size; /* an overflow only changes the advice */
    for (size_t axis = 0; axis < header->rank; axis++) bytes *= header->shape[axis];
    fail(EXIT_BAD_INPUT, "%s: holds %s %s, but input '%s' is %s %s; %s", path, tensor->dtype,
         format_shape(header->rank, header->shape), tensor->name, tensor->dtype,
         format_shape(tensor->rank, tensor->shape),
         bytes == tensor->bytes ? "reshape it, or transpose it if its axes are in another order"
                                : "resize it, or rebuild the model with --input_shape");
}

static size_t fortran_index(const NpyHeader *header, size_t c_index) {
    size_t index = 0;
    for (size_t axis = header->rank; axis-- > 0; c_index /= header->shape[axis])
        index = index * header->shape[axis] + c_index % header->shape[axis];
    return index;
}

static NpyHeader header_of(const InputFile *file) {
    NpyHeader header;
    const char *problem = parse_npy_header(file->bytes, file->size, &header);
    if (problem) fail(EXIT_BAD_INPUT, "%s: %s", file->path, problem);
    return header;
}

static void decode_npy(const InputFile *file, const ModelTensor *tensor, unsigned char *data) {
    const NpyHeader header = header_of(file);
    check_dtype(file->path, &header, tensor);
    check_shape(file->path, &header, tensor);
    size_t stored = file->size - header.data_offset;
    if (stored != tensor->bytes)
        fail(EXIT_BAD_INPUT, "%s: %s: it has %zu bytes of data, but its header promises %zu; %s", file->path,
             stored < tensor->bytes ? "truncated" : "too long", stored, tensor->bytes,
             stored < tensor->bytes ? "copy or save it again" : "save one array per file");

    const unsigned char *source = file->bytes + header.data_offset;
    if (!header.fortran_order && !header.big_endian) {
        memcpy(data, source, stored);
        return;
    }
    size_t size = header.element_size;
    for (size_t index = 0; index * size < stored; index++) {
        const unsigned char *element =
            source + size * (header.fortran_order ? fortran_index(&header, index) : index);
        for (size_t byte = 0; byte < size; byte++)
            *data++ = element[header.big_endian ? size - 1 - byte : byte];
    }
}

static _Noreturn void refuse_file(const InputFile *file, const ModelTensor *tensor, bool is_raw) {
    const unsigned char *start = file->bytes;
    if (memcmp(start, "PK\3\4", 4) == 0)
        fail(EXIT_BAD_INPUT, "%s: is a zip archive (.npz or torch.save); save each array with numpy.save",
             file->path);
    bool ends_with_stop = file->size > 2 && file->size == file->loaded && start[file->size - 1] == '.';
    if (start[0] == 0x80 && start[1] >= 2 && start[1] <= 5 && (!is_raw || ends_with_stop))
        fail(EXIT_BAD_INPUT, "%s: is a Python pickle; save the array with numpy.save", file->path);
    if (is_raw)
        fail(EXIT_BAD_INPUT,
             "%s: has %zu bytes, but input '%s' is %s %s, %zu bytes; check its dtype and shape", file->path,
             file->size, tensor->name, tensor->dtype, format_shape(tensor->rank, tensor->shape),
             tensor->bytes);
    fail(EXIT_BAD_INPUT, "%s: is %s; save the array with numpy.save, or as raw bytes in a file named *.bin",
         file->path, file->size ? "not a .npy file" : "empty");
}

/* Any byte but 0 is true, and the model takes only 1 for that. */
static void normalise_booleans(const ModelTensor *tensor, unsigned char *bytes) {
    if (dtype_of(tensor)->kind == 'b')
        for (size_t index = 0; index < tensor->bytes; index++) bytes[index] = bytes[index] != 0;
}

static bool is_named_raw(const InputFile *file) {
    const char *extension = strrchr(file->path, '.');
    return extension && strcasecmp(extension, ".bin") == 0;
}

/* Exits with a message unless the file holds exactly this tensor. Frees the file's bytes. */
static void decode_input(InputFile file, const ModelTensor *tensor, void *data) {
    if (has_npy_magic(file.bytes, file.size))
        decode_npy(&file, tensor, data);
    else if (is_named_raw(&file) && file.size == tensor->bytes)
        memcpy(data, file.bytes, file.size);
    else
        refuse_file(&file, tensor, is_named_raw(&file));
    free(file.bytes);
    normalise_booleans(tensor, data);
}

/* Built from its fields, so that one routine serves every width. */
static uint64_t random_float_bits(const Dtype *dtype, uint64_t random) {
    int sign_bit = 8 * (int)dtype->size - 1;
    uint64_t bias = (UINT64_C(1) << (sign_bit - dtype->fraction_bits - 1)) - 1;
    uint64_t exponent = bias - 1 - (random >> 61 & 3);
    return random >> 63 << sign_bit | exponent << dtype->fraction_bits |
           random << 3 >> (64 - dtype->fraction_bits);
}

/* Integers are 0, a valid index. Booleans are random, and floats have 1/16 <= |x| < 1. */
static void seed_input(const ModelTensor *tensor, void *data, size_t seed) {
    const Dtype *dtype = dtype_of(tensor);
    uint64_t random = (seed + 1) * UINT64_C(0x9e3779b97f4a7c15);
    for (size_t offset = 0; offset < tensor->bytes; offset += dtype->size) {
        random = random * UINT64_C(6364136223846793005) + 1;
        uint64_t bits = dtype->kind == 'b' ? random >> 63 : 0;
        if (dtype->fraction_bits) bits = random_float_bits(dtype, random);
        memcpy((unsigned char *)data + offset, &bits, dtype->size);
    }
}

#endif
