/* Fills the model's inputs from .npy and .bin files. */
#include "system.h"
#include "cli/input/files.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

FILE *open_input(const char *path, const char *input) {
    FILE *stream = open_file(path, "rb");
    if (!stream)
        fail(EXIT_BAD_INPUT, "%s: cannot open it for input '%s': %s; check the path%s", path, input,
             strerror(errno), strchr(path, '=') ? ", and the name before '=' against --info" : "");
    return stream;
}

InputFile load_file(const char *path, const char *input, size_t most_bytes) {
    FILE *stream = open_input(path, input);
    size_t limit = NPY_MAX_HEADER_BYTES + most_bytes + 1;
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
    /* Without ml_dtypes, its types can be given as their bit patterns. It saves float8_e5m2 as f1. */
    bool is_pattern = header->kind == 'u' || (header->kind == 'f' && header->element_size == 1);
    bool is_kind = header->kind == wanted->kind || (wanted->kind == 'V' && is_pattern);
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

NpyHeader header_of(const InputFile *file) {
    NpyHeader header;
    const char *problem = parse_npy_header(file->bytes, file->size, &header);
    if (problem) fail(EXIT_BAD_INPUT, "%s: %s", file->path, problem);
    return header;
}

void decode_npy(const InputFile *file, const ModelTensor *tensor, unsigned char *data) {
    const NpyHeader header = header_of(file);
    check_dtype(file->path, &header, tensor);
    check_shape(file->path, &header, tensor);
    size_t stored = file->size - header.data_offset;
    if (stored != tensor->bytes)
        fail(EXIT_BAD_INPUT, "%s: %s: it has %zu bytes of data, but its header promises %zu; %s", file->path,
             stored < tensor->bytes ? "truncated" : "too long", stored, tensor->bytes,
             stored < tensor->bytes ? "copy or save it again" : "save one array per file");
    copy_npy_elements(&header, file->bytes + header.data_offset, stored, data);
}

static void refuse_other_format(const InputFile *file, bool is_raw) {
    bool ends_with_stop = file->size > 2 && file->size == file->loaded && file->bytes[file->size - 1] == '.';
    const char *other = describe_other_format(file->bytes, file->loaded, !is_raw || ends_with_stop);
    if (other) fail(EXIT_BAD_INPUT, "%s: %s", file->path, other);
}

_Noreturn void refuse_format(const InputFile *file) {
    refuse_other_format(file, false);
    fail(EXIT_BAD_INPUT, "%s: is %s; save the array with numpy.save, or as raw bytes in a file named *.bin",
         file->path, file->size ? "not a .npy file" : "empty");
}

static void decode_raw(const InputFile *file, const ModelTensor *tensor, void *data) {
    if (file->size != tensor->bytes) {
        refuse_other_format(file, true);
        fail(EXIT_BAD_INPUT,
             "%s: has %zu bytes, but input '%s' is %s %s, %zu bytes; check its dtype and shape", file->path,
             file->size, tensor->name, tensor->dtype, format_shape(tensor->rank, tensor->shape),
             tensor->bytes);
    }
    memcpy(data, file->bytes, file->size);
}

HOT void normalise_booleans(const ModelTensor *tensor, unsigned char *bytes) {
    if (dtype_of(tensor)->kind == 'b')
        for (size_t index = 0; index < tensor->bytes; index++) bytes[index] = bytes[index] != 0;
}

bool is_named_raw(const InputFile *file) {
    const char *extension = strrchr(file->path, '.');
    return extension && strcasecmp(extension, ".bin") == 0;
}

void decode_input(InputFile file, const ModelTensor *tensor, void *data) {
    if (has_npy_magic(file.bytes, file.size))
        decode_npy(&file, tensor, data);
    else if (is_named_raw(&file))
        decode_raw(&file, tensor, data);
    else
        refuse_format(&file);
    free(file.bytes);
    normalise_booleans(tensor, data);
}
