/* Chooses the gear and the sizes of a run. */
#include "system.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/state.h"
#include "cli/tensor.h"
#include "formats/npy.h"
#include <stdlib.h>
#include <string.h>

/* The sizes, as far as they are known. */
typedef struct {
    const IngotSignature *signature;
    size_t *sizes;
    const char **origins; /* the file or the flag that gave each; NULL until one has */
} Choice;

size_t dims_count(const Model *model) {
    return model->largest->size_count - (model->image ? 2 : 0) - model->held_count;
}

static char *format_sizes(size_t count, const size_t *sizes) {
    char *text = allocate(1, 1);
    for (size_t place = 0; place < count; place++)
        text = join_texts(text, ",", format_text("%zu", sizes[place]));
    return text;
}

char *format_dims(const Model *model, const size_t *sizes) { return format_sizes(dims_count(model), sizes); }

size_t *largest_sizes(const IngotSignature *signature) {
    size_t *sizes = allocate(signature->size_count, sizeof *sizes);
    for (size_t place = 0; place < signature->size_count; place++)
        sizes[place] = signature->sizes[place].most;
    return sizes;
}

char *format_gear(const Model *model, const IngotSignature *gear) {
    size_t *sizes = largest_sizes(gear);
    char *text = format_sizes(model->gear_size_count, sizes);
    free(sizes);
    return text;
}

static char *list_gears(const Model *model) {
    char *text = allocate(1, 1);
    for (size_t place = 0; model->gear_size_count && place < model->signature_count; place++) {
        char *own = join_texts(format_gear(model, &model->signatures[place]), " ", format_text("for"));
        for (size_t index = 0; index < model->input_count; index++)
            own = join_texts(own, " ", format_axes(&model->signatures[place].inputs[index]));
        text = join_texts(text, "; ", own);
    }
    return text;
}

char *list_ranges(const Model *model) {
    char *text = allocate(1, 1);
    for (size_t place = model->gear_size_count; place < dims_count(model); place++) {
        const IngotAxis *size = &model->largest->sizes[place];
        text = join_texts(text, ", ", format_text("%s=%zu..%zu", size->name, size->least, size->most));
    }
    return text;
}

char *dims_choices(const Model *model) {
    char *gears = model->gear_size_count ? format_text("one of: %s", list_gears(model)) : allocate(1, 1);
    if (dims_count(model) == model->gear_size_count) return gears;
    return join_texts(gears, "; and then ",
                      format_text("a size for each of %s, as in --dims %s", list_ranges(model),
                                  format_dims(model, largest_sizes(model->largest))));
}

const IngotSignature *signature_for(const Model *model, const size_t *sizes) {
    for (size_t gear = 0; gear < model->signature_count; gear++) {
        bool is_same = true;
        for (size_t place = 0; place < model->gear_size_count; place++)
            is_same &= sizes[place] == model->signatures[gear].sizes[place].most;
        if (is_same) return &model->signatures[gear];
    }
    return NULL;
}

static bool is_in_range(size_t size, const IngotAxis *axis) {
    return size >= axis->least && size <= axis->most;
}

size_t *parse_dims(const char *text, const Model *model) {
    const size_t count = dims_count(model);
    if (!count) fail(EXIT_BAD_INPUT, "--dims: this build has only one shape; drop the flag");
    size_t *sizes = largest_sizes(model->largest), place = 0;
    for (const char *next = text; place < count && *next >= '0' && *next <= '9'; place++) {
        char *end = NULL;
        sizes[place] = strtoull(next, &end, 10);
        if (*end != (place + 1 < count ? ',' : '\0')) break;
        next = end + 1;
    }
    const IngotSignature *signature = place == count ? signature_for(model, sizes) : NULL;
    for (place = 0; signature && place < count; place++)
        if (!is_in_range(sizes[place], &signature->sizes[place])) signature = NULL;
    if (!signature)
        fail(EXIT_BAD_INPUT, "--dims '%s': this build lacks those sizes; give %s", text, dims_choices(model));
    return sizes;
}

static bool is_npy(const InputFile *file) { return has_npy_magic(file->bytes, file->size); }

/* Whether it does for some sizes, in their ranges or not. */
static bool file_fits(const InputFile *file, const IngotTensorInfo *input) {
    if (!is_npy(file))
        return is_fixed(input) ? file->size == input->most_bytes : file->size <= input->most_bytes;
    const NpyHeader header = header_of(file);
    bool fits = header.rank == input->rank;
    for (size_t axis = 0; fits && axis < input->rank; axis++)
        fits = input->axes[axis].kind != INGOT_FIXED || header.shape[axis] == input->axes[axis].most;
    return fits;
}

/* For free(), like the next. */
static char *describe_file(const InputFile *file) {
    const NpyHeader header = is_npy(file) ? header_of(file) : (NpyHeader){0};
    return is_npy(file) ? format_shape(header.rank, header.shape) : format_text("%zu bytes", file->size);
}

static char *describe_files(const InputFile *files, size_t count) {
    char *text = allocate(1, 1);
    for (const InputFile *file = files; file < files + count; file++)
        if (file->path)
            text = join_texts(text, ", ",
                              join_texts(format_text("%s has", file->path), " ", describe_file(file)));
    return text;
}

static const IngotSignature *gear_for_files(const InputFile *files, const Model *model) {
    const IngotSignature *found = NULL;
    for (const IngotSignature *gear = model->signatures; gear < model->signatures + model->signature_count;
         gear++) {
        bool fits = true;
        for (size_t index = 0; index < model->input_count; index++)
            fits &= !files[index].path || file_fits(&files[index], &gear->inputs[index]);
        if (fits && found)
            fail(EXIT_BAD_INPUT, "%s, which suits both %s and %s; choose with --dims",
                 describe_files(files, model->input_count), format_gear(model, found),
                 format_gear(model, gear));
        if (fits) found = gear;
    }
    if (found) return found;
    fail(EXIT_BAD_INPUT,
         "%s, but this build takes only the sizes %s; pad to one of those, or rebuild with another",
         describe_files(files, model->input_count), list_gears(model));
}

static void take_size(Choice *choice, const char *path, const IngotTensorInfo *input, size_t axis,
                      size_t size) {
    const IngotAxis *range = &input->axes[axis];
    const char **origin = &choice->origins[range->place];
    if (!is_in_range(size, range))
        fail(EXIT_BAD_INPUT,
             "%s: axis %zu of input '%s' has the size %zu, but this build takes %s=%zu..%zu; give a size in "
             "that range, or rebuild with a wider one",
             path, axis, input->name, size, range->name, range->least, range->most);
    if (*origin && choice->sizes[range->place] != size)
        fail(EXIT_BAD_INPUT,
             "%s: axis %zu of input '%s' makes %s %zu, but %s makes it %zu; give sizes that agree", path,
             axis, input->name, range->name, size, *origin, choice->sizes[range->place]);
    choice->sizes[range->place] = size;
    *origin = *origin ? *origin : path;
}

static void take_header(Choice *choice, const InputFile *file, const IngotTensorInfo *input) {
    if (!file_fits(file, input))
        fail(EXIT_BAD_INPUT,
             "%s: has %s, but input '%s' is %s %s; reshape it, or rebuild the model with --input_shape",
             file->path, describe_file(file), input->name, input->type, format_axes(input));
    const NpyHeader header = header_of(file);
    for (size_t axis = 0; axis < input->rank; axis++)
        if (input->axes[axis].kind == INGOT_GIVEN)
            take_size(choice, file->path, input, axis, header.shape[axis]);
}

/* A raw file tells a size if the other axes are known. */
static void take_length(Choice *choice, const InputFile *file, const IngotTensorInfo *input) {
    size_t open_axis = 0, open_count = 0, unit = input->element_bytes;
    for (size_t axis = 0; axis < input->rank; axis++) {
        const IngotAxis *own = &input->axes[axis];
        if (own->kind == INGOT_DERIVED) return;
        if (own->kind == INGOT_GIVEN && !choice->origins[own->place] && own->least < own->most)
            open_axis = axis, open_count++;
        else
            unit *= own->kind == INGOT_GIVEN ? choice->sizes[own->place] : own->most;
    }
    if (open_count != 1 || !unit) return;
    if (file->size % unit != 0)
        fail(EXIT_BAD_INPUT,
             "%s: has %zu bytes, but input '%s' is %s %s, a multiple of %zu; check its dtype and shape",
             file->path, file->size, input->name, input->type, format_axes(input), unit);
    take_size(choice, file->path, input, open_axis, file->size / unit);
}

static void check_formulas(const InputFile *file, const IngotTensorInfo *input, const IngotTensor *wanted) {
    const NpyHeader header = header_of(file);
    for (size_t axis = 0; axis < input->rank; axis++)
        if (input->axes[axis].kind == INGOT_DERIVED && header.shape[axis] != wanted->shape[axis])
            fail(EXIT_BAD_INPUT,
                 "%s: axis %zu of input '%s' has the size %zu, but it is %s, which the other sizes make %zu; "
                 "give "
                 "sizes that agree",
                 file->path, axis, input->name, header.shape[axis], input->axes[axis].name,
                 wanted->shape[axis]);
}

static void take_files(Choice *choice, const InputFile *files, const Model *model) {
    const IngotTensorInfo *inputs = choice->signature->inputs;
    for (size_t index = 0; index < model->input_count; index++)
        if (is_npy(&files[index]) && !is_fixed(&inputs[index]))
            take_header(choice, &files[index], &inputs[index]);
    for (size_t round = 0; round < dims_count(model); round++) /* each size may tell another */
        for (size_t index = 0; index < model->input_count; index++)
            if (files[index].path && !is_npy(&files[index]))
                take_length(choice, &files[index], &inputs[index]);
    for (size_t place = 0; place < dims_count(model); place++) {
        const IngotAxis *size = &choice->signature->sizes[place];
        if (!choice->origins[place] && size->least < size->most)
            fail(EXIT_BAD_INPUT, "%s, which does not tell %s; add --dims with %s",
                 describe_files(files, model->input_count), size->name, dims_choices(model));
    }
    IngotTensor *wanted = allocate(model->input_count, sizeof *wanted);
    model->shapes_for(choice->sizes, wanted, NULL);
    for (size_t index = 0; index < model->input_count; index++)
        if (is_npy(&files[index]) && !is_fixed(&inputs[index]))
            check_formulas(&files[index], &inputs[index], &wanted[index]);
    free(wanted);
}

size_t *sizes_for_files(const InputFile *files, const size_t *dims, const Model *model) {
    if (!dims_count(model) && !model->held_count) return largest_sizes(model->largest);
    for (const InputFile *file = files; file < files + model->input_count; file++)
        if (file->path && !is_npy(file) && !is_named_raw(file)) refuse_format(file);
    Choice choice = {model->largest, NULL, allocate(model->largest->size_count, sizeof *choice.origins)};
    if (model->gear_size_count)
        choice.signature = dims ? signature_for(model, dims) : gear_for_files(files, model);
    choice.sizes = largest_sizes(choice.signature);
    for (size_t place = 0; dims && place < dims_count(model); place++)
        choice.sizes[place] = dims[place], choice.origins[place] = "--dims";
    take_lengths(model, choice.sizes);
    for (size_t which = 1; which <= model->held_count; which++)
        choice.origins[choice.signature->size_count - which] = "the state";
    take_files(&choice, files, model);
    free(choice.origins);
    return choice.sizes;
}
