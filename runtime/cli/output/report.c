/* Describes the model and its outputs for people. */
#include "system.h"
#include "cli/output/report.h"
#include "cli/input/frames.h"
#include "cli/input/sizes.h"
#include "cli/message.h"
#include "cli/options.h"
#include "cli/tensor.h"
#include <stdlib.h>

enum { FIRST_COUNT = 10, TOP_COUNT = 5 };

/* Values are kept as indices, so that 64-bit integers compare and print exactly. */
typedef struct {
    size_t nan_count, smallest, top_count, top[TOP_COUNT + 1];
    double sum;
} Statistics;

/* Frees the shape. */
static void print_heading(FILE *stream, const char *role, size_t index, const char *name, const char *type,
                          char *shape) {
    print_line(stream, "%s %zu '%s': %s %s", role, index, name, type, shape);
    free(shape);
}

static void print_infos(FILE *stream, const char *role, const IngotTensorInfo *infos, size_t count) {
    for (size_t index = 0; index < count; index++)
        print_heading(stream, role, index, infos[index].name, infos[index].type, format_axes(&infos[index]));
}

static void print_signature(FILE *stream, const Model *model, const IngotSignature *signature) {
    char *gear = format_gear(model, signature);
    if (*gear)
        fprintf(stream, "with --dims %s%s:\n", gear,
                dims_count(model) > model->gear_size_count ? ",..." : "");
    free(gear);
    print_infos(stream, "input", signature->inputs, model->input_count);
    print_infos(stream, "output", signature->outputs, model->output_count);
}

void print_info(FILE *stream, const Model *model, const size_t *dims, size_t threads) {
    const IngotSignature *chosen = dims ? signature_for(model, dims) : model->largest;
    const size_t *first_kernel = &model->first_kernels[chosen - model->signatures];
    fprintf(stream,
            "model: %s\ntarget: %s\nthreads: %zu of at most %zu\nworkspace: %zu bytes\nkernels: %zu\n"
            "source sha256: %s\nweights sha256: %s\n",
            model->name, model->target(), threads, model->max_threads, model->workspace_bytes,
            first_kernel[1] - first_kernel[0], model->source_sha256, model->weights_sha256);
    if (model->entry) fprintf(stream, "entry: %s\n", model->entry);
    if (model->set_weights) fprintf(stream, "external weights: %zu bytes\n", model->weights_bytes);
    char *targets = list_targets(model);
    if (model->target_count > 1) fprintf(stream, "targets in this build: %s\n", targets);
    free(targets);
    if (model->has_seeded_weights) fputs("seeded weights: yes, so the outputs mean nothing\n", stream);
    if (model->image) fprintf(stream, "image: %s\n", frame_formats(model->image));
    char *ranges = list_ranges(model);
    if (*ranges) print_line(stream, "sizes, in the order of --dims: %s", ranges);
    free(ranges);
    for (size_t index = 0; index < model->state_count; index++) {
        const ModelTensor *state = &model->states[index];
        print_heading(stream, "state", index, state->name, state->dtype,
                      model->lengths ? format_axes(&model->lengths->states[index])
                                     : format_shape(state->rank, state->shape));
    }
    for (size_t gear = 0; gear < model->signature_count; gear++)
        if (!dims || &model->signatures[gear] == chosen)
            print_signature(stream, model, &model->signatures[gear]);
}

HOT static bool is_less(const Dtype *dtype, const void *data, size_t left, size_t right) {
    if (dtype->fraction_bits || dtype->widen)
        return element_value(dtype, data, left) < element_value(dtype, data, right);
    uint64_t sign = dtype->kind == 'i' ? UINT64_C(1) << 63 : 0;
    return (element_bits(dtype, data, left) ^ sign) < (element_bits(dtype, data, right) ^ sign);
}

HOT static Statistics gather_statistics(const Dtype *dtype, const void *data, size_t count) {
    Statistics seen = {0};
    for (size_t index = 0; index < count; index++) {
        double value = element_value(dtype, data, index);
        if (__builtin_isnan(value)) { /* <math.h> is slow to compile */
            seen.nan_count++;
            continue;
        }
        seen.sum += value;
        if (!seen.top_count || is_less(dtype, data, index, seen.smallest)) seen.smallest = index;
        size_t place = seen.top_count;
        for (; place > 0 && is_less(dtype, data, seen.top[place - 1], index); place--)
            seen.top[place] = seen.top[place - 1];
        seen.top[place] = index;
        if (seen.top_count < TOP_COUNT) seen.top_count++;
    }
    return seen;
}

static void print_element(const char *label, const Dtype *dtype, const void *data, size_t index) {
    if (dtype->fraction_bits || dtype->widen)
        printf("%s%.6g", label, element_value(dtype, data, index));
    else if (dtype->kind == 'i')
        printf("%s%jd", label, (intmax_t)element_bits(dtype, data, index));
    else
        printf("%s%ju", label, (uintmax_t)element_bits(dtype, data, index));
}

static void summarise(const Dtype *dtype, const void *data, size_t count) {
    Statistics seen = gather_statistics(dtype, data, count);
    fputs(count > FIRST_COUNT ? "  first:" : "  values:", stdout);
    for (size_t index = 0; index < count && index < FIRST_COUNT; index++)
        print_element(" ", dtype, data, index);
    if (count > 1 && seen.top_count) {
        print_element("\n  min ", dtype, data, seen.smallest);
        print_element(", max ", dtype, data, seen.top[0]);
        printf(", mean %.6g\n  top:", seen.sum / (double)(count - seen.nan_count));
        for (size_t place = 0; place < seen.top_count; place++) {
            printf("%s [%zu]", place ? "," : "", seen.top[place]);
            print_element(" ", dtype, data, seen.top[place]);
        }
    }
    if (seen.nan_count) printf("\n  NaN: %zu of %zu", seen.nan_count, count);
    puts(count ? "" : " none");
}

void print_classes(const Inference *inference) {
    const Model *model = inference->model;
    const int64_t *classes = inference->outputs[0].data;
    const ModelTensor scores = output_tensor(inference, 1);
    for (size_t place = 0; place < scores.shape[0]; place++) {
        const char *label = model->label ? model->label(classes[place]) : NULL;
        print_line(stdout, "%.4f %5jd%s%s",
                   element_value(dtype_of(&scores), inference->outputs[1].data, place),
                   (intmax_t)classes[place], label ? "  " : "", label ? label : "");
    }
}

/* A line for each class that a class map has. */
HOT static void print_shares(const uint8_t *classes, size_t count) {
    size_t pixels[UINT8_MAX + 1] = {0};
    for (size_t index = 0; index < count; index++) pixels[classes[index]]++;
    for (size_t value = 0; value <= UINT8_MAX; value++)
        if (pixels[value])
            printf("  %zu: %.2f%% of the pixels\n", value, 100.0 * (double)pixels[value] / (double)count);
}

/* A line for each of the first elements: its index and its label. */
static void print_labels(const Model *model, const Dtype *dtype, const void *data, size_t count) {
    for (size_t place = 0; place < count && place < FIRST_COUNT; place++) {
        const int64_t index = (int64_t)element_value(dtype, data, place);
        print_line(stdout, "  %jd  %s", (intmax_t)index, model->label(index) ? model->label(index) : "");
    }
    if (count > FIRST_COUNT) printf("  and %zu more\n", count - FIRST_COUNT);
}

void print_summary(const Inference *inference) {
    for (size_t index = 0; index < inference->model->output_count; index++) {
        const ModelTensor tensor = output_tensor(inference, index);
        const Dtype *dtype = dtype_of(&tensor);
        print_heading(stdout, "output", index, tensor.name, tensor.dtype,
                      format_shape(tensor.rank, tensor.shape));
        if (has_class_map(inference->model))
            print_shares(inference->outputs[index].data, tensor.bytes);
        else if (inference->model->label && inference->model->holds_labels[index])
            print_labels(inference->model, dtype, inference->outputs[index].data, tensor.bytes / dtype->size);
        else
            summarise(dtype, inference->outputs[index].data, tensor.bytes / dtype->size);
    }
}
