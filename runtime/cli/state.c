/* The model's states, whose shapes may change from run to run. */
#include "system.h"
#include "cli/state.h"
#include "cli/input/files.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include "formats/npy.h"
#include <stdlib.h>
#include <string.h>

IngotTensor copy_of_state(const Model *model, size_t index) {
    const ModelTensor *fixed = &model->states[index];
    if (!model->lengths) {
        IngotTensor copy = {allocate(fixed->bytes, 1), fixed->rank, {0}, fixed->bytes};
        for (size_t axis = 0; axis < fixed->rank; axis++) copy.shape[axis] = fixed->shape[axis];
        memcpy(copy.data, model->state(index), fixed->bytes);
        return copy;
    }
    IngotTensor *all = allocate(model->state_count, sizeof *all);
    model->lengths->get_states(*model->workspace, all);
    all[index].data = allocate(all[index].bytes, 1);
    model->lengths->get_states(*model->workspace, all);
    const IngotTensor copy = all[index];
    free(all);
    return copy;
}

ModelTensor state_tensor(const Model *model, size_t index, const IngotTensor *copy) {
    const ModelTensor *named = &model->states[index];
    return (ModelTensor){named->name, named->dtype, copy->rank, copy->shape, copy->bytes};
}

/* The file's own sizes where the state has a choice, so that decoding it checks the rest. */
static IngotTensor read_state(const Model *model, size_t index, const char *path) {
    const IngotTensorInfo *info = &model->lengths->states[index];
    const InputFile file = load_file(path, info->name, info->most_bytes);
    if (!is_fixed(info) && !has_npy_magic(file.bytes, file.size))
        fail(EXIT_BAD_INPUT, "%s: does not tell the shape of state '%s', which is %s; give a .npy file", path,
             info->name, format_axes(info));
    const NpyHeader header = is_fixed(info) ? (NpyHeader){0} : header_of(&file);
    IngotTensor state = {.rank = info->rank, .bytes = info->element_bytes};
    for (size_t place = 0; place < info->rank; place++) {
        const IngotAxis *axis = &info->axes[place];
        const bool is_told = axis->kind != INGOT_FIXED && header.rank == info->rank;
        state.shape[place] = is_told ? header.shape[place] : axis->most;
        if (state.shape[place] < axis->least || state.shape[place] > axis->most)
            fail(EXIT_BAD_INPUT,
                 "%s: axis %zu of state '%s' has the size %zu, but this build holds %zu to %zu; give a size "
                 "in that range, or rebuild with a wider one",
                 path, place, info->name, state.shape[place], axis->least, axis->most);
        state.bytes *= state.shape[place];
    }
    state.data = allocate(state.bytes, 1);
    const ModelTensor tensor = state_tensor(model, index, &state);
    decode_input(file, &tensor, state.data);
    return state;
}

/* A size that the inputs have too, such as a batch, is that of seeded inputs. */
static size_t size_beside(const Model *model, const Options *options, const IngotAxis *axis) {
    const bool is_seeded = options->dims || !options->input_paths;
    for (size_t place = 0; is_seeded && axis->kind == INGOT_GIVEN && place < dims_count(model); place++)
        if (strcmp(model->largest->sizes[place].name, axis->name) == 0)
            return options->dims ? options->dims[place] : model->largest->sizes[place].most;
    return axis->least;
}

/* One state of zeros with the first length is enough: the others follow it. */
static void make_zeros(const Model *model, const Options *options, IngotTensor *states) {
    for (size_t index = 0; index < model->state_count; index++) {
        const IngotTensorInfo *info = &model->lengths->states[index];
        IngotTensor state = {.rank = info->rank, .bytes = info->element_bytes};
        bool has_length = false;
        for (size_t place = 0; place < info->rank; place++) {
            const IngotAxis *axis = &info->axes[place];
            const bool is_length = axis->kind == INGOT_GIVEN && axis->place == model->held[0];
            state.shape[place] = is_length ? options->state_length : size_beside(model, options, axis);
            state.bytes *= state.shape[place];
            has_length |= is_length;
        }
        if (!has_length) continue;
        state.data = allocate(state.bytes, 1);
        states[index] = state;
        return;
    }
}

void start_states(const Model *model, const Options *options) {
    const ModelLengths *lengths = model->lengths;
    IngotTensor *states = allocate(model->state_count, sizeof *states);
    bool has_files = false;
    for (size_t index = 0; options->input_paths && index < model->state_count; index++) {
        const char *path = options->input_paths[model->input_count + index];
        const ModelTensor *tensor = &model->states[index];
        if (path && lengths) states[index] = read_state(model, index, path);
        if (path && !lengths)
            decode_input(load_file(path, tensor->name, tensor->bytes), tensor, model->state(index));
        has_files |= path != NULL;
    }
    if (lengths && options->has_state_length && !has_files) make_zeros(model, options, states);
    if (lengths && lengths->set_states(*model->workspace, states) != 0)
        fail(EXIT_BAD_INPUT, "the states' files give one dimension two sizes; take them from one run");
    if (lengths && options->has_state_length &&
        lengths->cut(*model->workspace, model->held[0], options->state_length) != 0)
        fail(EXIT_BAD_INPUT, "--state_length %zu: the states' files have only %zu rows; give at most that",
             options->state_length, lengths->length(*model->workspace, model->held[0]));
    for (size_t index = 0; index < model->state_count; index++) free(states[index].data);
    free(states);
    refuse_full_state(model);
}

void refuse_full_state(const Model *model) {
    for (size_t which = 0; model->lengths && which < model->held_count; which++) {
        const IngotAxis *range =
            &model->largest->sizes[model->largest->size_count - model->held_count + which];
        const size_t length = model->lengths->length(*model->workspace, model->held[which]);
        if (length > range->most)
            fail(
                EXIT_BAD_INPUT,
                "the state is full (STATE_FULL): %s is %zu, and this build takes up to %zu; cut it back with "
                "--state_length, or rebuild with a wider range",
                range->name, length, range->most);
    }
}

void take_lengths(const Model *model, size_t *sizes) {
    for (size_t which = 0; model->lengths && which < model->held_count; which++) {
        const size_t place = model->largest->size_count - model->held_count + which;
        const size_t length = model->lengths->length(*model->workspace, model->held[which]);
        const size_t most = model->largest->sizes[place].most;
        sizes[place] = length < most ? length : most;
    }
}
