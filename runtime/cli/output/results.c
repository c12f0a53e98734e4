/* The files of one run: the outputs and the states as .npy, and a class map also as a picture. */
#include "system.h"
#include "cli/output/results.h"
#include "cli/message.h"
#include "cli/output/overlay.h"
#include "cli/tensor.h"
#include "cli/state.h"
#include "formats/npy.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* A text chunk, and then the chunk that ends every PNG. */
static const char marked_png_end[] =
    "\0\0\0\x0etEXtSoftware\0ingot\x1f\x1c\x90\x66\0\0\0\0IEND\xae\x42\x60\x82";

enum { PNG_END_BYTES = 12, MARKED_PNG_END_BYTES = sizeof marked_png_end - 1 };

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
    fprintf(file, NPY_MAGIC "%c%c%c%c%-*s\n", 1, 0, length & 0xff, length >> 8, length - 1, text);
    free(text);
    free(shape);
}

size_t result_count(const Model *model) {
    return model->output_count + model->state_count + (has_class_map(model) && model->image->encode_png);
}

char *result_name(const Model *model, size_t index) {
    if (index < model->output_count) return format_text("output_%zu.npy", index);
    const size_t state = index - model->output_count;
    return state < model->state_count ? format_text("state_%zu.npy", state) : format_text("%s", OVERLAY_NAME);
}

int write_result(FILE *file, size_t index, const Inference *inference) {
    const Model *model = inference->model;
    const size_t state = index - model->output_count;
    bool is_whole = true;
    errno = EIO; /* in case libpng fails for a reason of its own */
    if (index < model->output_count) {
        const ModelTensor tensor = output_tensor(inference, index);
        write_npy_header(file, &tensor);
        fwrite(inference->outputs[index].data, 1, tensor.bytes, file);
    } else if (state < model->state_count) {
        const IngotTensor copy = copy_of_state(model, state);
        const ModelTensor tensor = state_tensor(model, state, &copy);
        write_npy_header(file, &tensor);
        fwrite(copy.data, 1, copy.bytes, file);
        free(copy.data);
    } else {
        Frame overlay = draw_overlay(model, &inference->inputs[0], &inference->outputs[0]);
        is_whole = model->image->encode_png(file, &overlay) && fseek(file, -PNG_END_BYTES, SEEK_CUR) == 0;
        if (is_whole) fwrite(marked_png_end, 1, MARKED_PNG_END_BYTES, file);
        free(overlay.pixels);
    }
    return !is_whole || ferror(file) || fflush(file) != 0 ? errno : 0;
}

bool has_mark(const char *path, bool is_picture) {
    enum { TEXT_AT = 10, MOST_BYTES = 1024 };
    FILE *file = is_plain_file(path) ? open_file(path, "rb") : NULL;
    if (!file) return false;
    char bytes[MOST_BYTES] = "";
    if (is_picture) fseek(file, -MARKED_PNG_END_BYTES, SEEK_END);
    const size_t size = fread(bytes, 1, sizeof bytes - 1, file);
    fclose(file);
    if (is_picture) return size == MARKED_PNG_END_BYTES && memcmp(bytes, marked_png_end, size) == 0;
    char *text = bytes + TEXT_AT;
    text[strcspn(text, "\n")] = '\0';
    return strstr(text, NPY_MARKED_END) != NULL;
}
