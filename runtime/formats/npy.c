/* Reads NumPy's .npy format, versions 1 to 3, for a model's binary and for ingot itself. */
#include "formats/npy.h"
#include "cli/input/files.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const char npy_truncated[] = "truncated inside the .npy header; copy or save it again";

static const char npy_damaged[] = "the .npy header is damaged; save the array again with numpy.save";

bool has_npy_magic(const unsigned char *file, size_t size) {
    return size >= strlen(NPY_MAGIC) && memcmp(file, NPY_MAGIC, strlen(NPY_MAGIC)) == 0;
}

static bool accept_token(char **cursor, const char *token) {
    *cursor += strspn(*cursor, " \t\r\n");
    size_t length = strlen(token);
    if (strncmp(*cursor, token, length) != 0) return false;
    *cursor += length;
    return true;
}

/* Ends the string in place. Returns "" if there is none. */
static const char *accept_string(char **cursor) {
    if (!accept_token(cursor, "'") && !accept_token(cursor, "\"")) return "";
    char *start = *cursor;
    char *end = strchr(start, start[-1]);
    if (!end) return "";
    *end = '\0';
    *cursor = end + 1;
    return start;
}

static bool parse_descr(char **cursor, NpyHeader *header) {
    const char *descr = accept_string(cursor);
    snprintf(header->descr, sizeof header->descr, "%s", descr);
    header->big_endian = *descr == '>';
    descr += strspn(descr, "<>|=");
    if (!*descr) return false;
    char *end = NULL;
    header->kind = *descr;
    header->element_size = strtoull(descr + 1, &end, 10);
    if (*end) header->element_size = 0;
    return true;
}

static bool parse_shape(char **cursor, NpyHeader *header) {
    if (!accept_token(cursor, "(")) return false;
    header->rank = 0;
    while (!accept_token(cursor, ")")) {
        if (header->rank == NPY_MAX_RANK || **cursor < '0' || **cursor > '9') return false;
        errno = 0;
        header->shape[header->rank++] = strtoull(*cursor, cursor, 10);
        if (errno) return false;
        accept_token(cursor, "L"); /* Python 2's long integers */
        if (!accept_token(cursor, ",")) return accept_token(cursor, ")");
    }
    return true;
}

static const char *parse_dictionary(char *cursor, NpyHeader *header) {
    bool has_descr = false, has_order = false, has_shape = false;
    if (!accept_token(&cursor, "{")) return npy_damaged;
    while (!accept_token(&cursor, "}")) {
        const char *key = accept_string(&cursor);
        bool parsed = false;
        if (!accept_token(&cursor, ":")) return npy_damaged;
        if (strcmp(key, "descr") == 0) {
            if (accept_token(&cursor, "[")) return "holds a structured array; save one of its fields instead";
            parsed = has_descr = parse_descr(&cursor, header);
        } else if (strcmp(key, "fortran_order") == 0) {
            header->fortran_order = accept_token(&cursor, "True");
            parsed = has_order = header->fortran_order || accept_token(&cursor, "False");
        } else if (strcmp(key, "shape") == 0) {
            parsed = has_shape = parse_shape(&cursor, header);
        }
        if (!parsed) return npy_damaged;
        accept_token(&cursor, ",");
    }
    if (!has_descr || !has_order || !has_shape) return npy_damaged;
    return header->kind == 'O' ? "holds pickled Python objects; save a numeric array instead" : NULL;
}

const char *parse_npy_header(const unsigned char *file, size_t size, NpyHeader *header) {
    enum { MAJOR_AT = 6, MINOR_AT = 7, LENGTH_AT = 8 };
    if (size < LENGTH_AT) return npy_truncated;
    if (file[MAJOR_AT] < 1 || file[MAJOR_AT] > 3 || file[MINOR_AT] != 0)
        return "the .npy version is not 1.0, 2.0 or 3.0; save the array again with numpy.save";
    size_t text_at = LENGTH_AT + (file[MAJOR_AT] == 1 ? 2 : 4);
    if (size < text_at) return npy_truncated;
    size_t length = 0;
    memcpy(&length, file + LENGTH_AT, text_at - LENGTH_AT);
    if (length > NPY_MAX_HEADER_BYTES - text_at) return npy_damaged;
    if (length > size - text_at) return npy_truncated;

    *header = (NpyHeader){.data_offset = text_at + length};
    static char text[NPY_MAX_HEADER_BYTES];
    memcpy(text, file + text_at, length);
    text[length] = '\0';
    return parse_dictionary(text, header);
}

HOT static size_t fortran_index(const NpyHeader *header, size_t c_index) {
    size_t index = 0;
    for (size_t axis = header->rank; axis-- > 0; c_index /= header->shape[axis])
        index = index * header->shape[axis] + c_index % header->shape[axis];
    return index;
}

HOT void copy_npy_elements(const NpyHeader *header, const unsigned char *stored, size_t bytes,
                           unsigned char *target) {
    if (!header->fortran_order && !header->big_endian) {
        memcpy(target, stored, bytes);
        return;
    }
    size_t size = header->element_size;
    for (size_t index = 0; index * size < bytes; index++) {
        const unsigned char *element =
            stored + size * (header->fortran_order ? fortran_index(header, index) : index);
        for (size_t byte = 0; byte < size; byte++)
            *target++ = element[header->big_endian ? size - 1 - byte : byte];
    }
}

const char *describe_other_format(const unsigned char *file, size_t size, bool may_be_pickle) {
    if (size >= 4 && memcmp(file, "PK\3\4", 4) == 0)
        return "is a zip archive (.npz or torch.save); save each array with numpy.save";
    if (may_be_pickle && size >= 2 && file[0] == 0x80 && file[1] >= 2 && file[1] <= 5)
        return "is a Python pickle; save the array with numpy.save";
    return NULL;
}
