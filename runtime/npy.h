/* The header of NumPy's .npy format, versions 1 to 3. */
#ifndef INGOT_NPY_H
#define INGOT_NPY_H

#include "posix.h"
#include "message.h"
#include "model.h"
#include "tensor.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

enum { NPY_MAX_RANK = 64, NPY_MAX_HEADER_BYTES = 10 + 0xffff };

typedef struct {
    char descr[16]; /* as written, such as "<f4" */
    char kind;
    size_t element_size;
    bool big_endian, fortran_order;
    size_t rank, shape[NPY_MAX_RANK];
    size_t data_offset;
} NpyHeader;

static const char npy_magic[] = "\x93NUMPY";
static const char npy_truncated[] = "truncated inside the .npy header; copy or save it again";
static const char npy_damaged[] = "the .npy header is damaged; save the array again with numpy.save";

static bool has_npy_magic(const unsigned char *file, size_t size) {
    return size >= strlen(npy_magic) && memcmp(file, npy_magic, strlen(npy_magic)) == 0;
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
    header->element_size = strtoul(descr + 1, &end, 10);
    if (*end) header->element_size = 0;
    return true;
}

static bool parse_shape(char **cursor, NpyHeader *header) {
    if (!accept_token(cursor, "(")) return false;
    header->rank = 0;
    while (!accept_token(cursor, ")")) {
        if (header->rank == NPY_MAX_RANK || **cursor < '0' || **cursor > '9') return false;
        errno = 0;
        header->shape[header->rank++] = strtoul(*cursor, cursor, 10);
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

/* Takes a file that has the magic. Returns NULL, or what is wrong with it and the remedy. */
static const char *parse_npy_header(const unsigned char *file, size_t size, NpyHeader *header) {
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
    char *text = memcpy(allocate(length + 1, 1), file + text_at, length);
    const char *problem = parse_dictionary(text, header);
    free(text);
    return problem;
}

/* NumPy has one space here, so the second tells which files a run wrote. */
#define NPY_MARKED_END ",  }"

/* A failure shows in ferror(file). */
static void write_npy_header(FILE *file, const ModelTensor *tensor) {
    enum { TEXT_AT = 10, DATA_ALIGNMENT = 64 };
    const Dtype *dtype = dtype_of(tensor);
    char *shape = format_shape(tensor->rank, tensor->shape);
    char *text = format_text("{'descr': '%c%c%zu', 'fortran_order': False, 'shape': %s" NPY_MARKED_END,
                             dtype->size == 1 ? '|' : '<', dtype->kind, dtype->size, shape);
    int length = ((TEXT_AT + (int)strlen(text)) / DATA_ALIGNMENT + 1) * DATA_ALIGNMENT - TEXT_AT;
    fprintf(file, "%s%c%c%c%c%-*s\n", npy_magic, 1, 0, length & 0xff, length >> 8, length - 1, text);
    free(text);
    free(shape);
}

#endif
