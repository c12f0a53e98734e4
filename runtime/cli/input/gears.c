/* Chooses among the shapes of a build that has several. */
#include "posix.h"
#include "cli/input/gears.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include "formats/npy.h"
#include <stdlib.h>
#include <string.h>

/* Both texts are for free(), and so is the result. */
static char *join_texts(char *start, const char *between, char *end) {
    char *text = format_text("%s%s%s", start, *start ? between : "", end);
    free(start);
    free(end);
    return text;
}

char *list_gears(const Model *model) {
    char *text = allocate(1, 1);
    for (const Model *gear = model->gears; gear < model->gears + model->gear_count; gear++) {
        char *own = format_text("%s for", gear->sizes);
        for (size_t index = 0; index < gear->input_count; index++)
            own = join_texts(own, " ", format_shape(gear->inputs[index].rank, gear->inputs[index].shape));
        text = join_texts(text, "; ", own);
    }
    return text;
}

const Model *named_gear(const char *sizes, const Model *model) {
    if (!model->gears) fail(EXIT_BAD_INPUT, "--dims: this build has only one shape; drop the flag");
    for (const Model *gear = model->gears; gear < model->gears + model->gear_count; gear++)
        if (strcmp(gear->sizes, sizes) == 0) return gear;
    fail(EXIT_BAD_INPUT, "--dims '%s': this build lacks those sizes; give one of: %s", sizes,
         list_gears(model));
}

const ModelTensor *largest_input(const Model *model, size_t index) {
    const ModelTensor *largest = &model->inputs[index];
    for (size_t gear = 0; gear < model->gear_count; gear++)
        if (model->gears[gear].inputs[index].bytes > largest->bytes)
            largest = &model->gears[gear].inputs[index];
    return largest;
}

static bool file_fits(const InputFile *file, const ModelTensor *tensor) {
    if (has_npy_magic(file->bytes, file->size)) {
        const NpyHeader header = header_of(file);
        return has_shape(&header, tensor);
    }
    if (!is_named_raw(file)) refuse_file(file, tensor, false);
    return file->size == tensor->bytes;
}

/* For free(). */
static char *describe_files(const InputFile *files) {
    char *text = allocate(1, 1);
    for (const InputFile *file = files; file->path; file++) {
        const bool is_npy = has_npy_magic(file->bytes, file->size);
        const NpyHeader header = is_npy ? header_of(file) : (NpyHeader){0};
        char *holds = is_npy ? format_shape(header.rank, header.shape) : format_text("%zu bytes", file->size);
        text = join_texts(text, ", ", join_texts(format_text("%s has", file->path), " ", holds));
    }
    return text;
}

const Model *gear_for_files(const InputFile *files, const Model *model) {
    const Model *found = NULL;
    for (const Model *gear = model->gears; gear < model->gears + model->gear_count; gear++) {
        bool fits = true;
        for (size_t index = 0; files[index].path; index++)
            fits &= file_fits(&files[index], &gear->inputs[index]);
        if (fits && found)
            fail(EXIT_BAD_INPUT, "%s, which suits both %s and %s; choose with --dims", describe_files(files),
                 found->sizes, gear->sizes);
        if (fits) found = gear;
    }
    if (found) return found;
    fail(EXIT_BAD_INPUT,
         "%s, but this build takes only the sizes %s; pad to one of those, or rebuild with another",
         describe_files(files), list_gears(model));
}
