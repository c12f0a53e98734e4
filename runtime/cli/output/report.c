/* Describes the model and its outputs for people. */
#include "posix.h"
#include "cli/output/report.h"
#include "cli/input/frames.h"
#include "cli/message.h"
#include "cli/tensor.h"
#include <stdlib.h>

enum { FIRST_COUNT = 10, TOP_COUNT = 5, HEIGHT_AND_WIDTH = 0x3 };

/* Values are kept as indices, so that 64-bit integers compare and print exactly. */
typedef struct {
    size_t nan_count, smallest, top_count, top[TOP_COUNT + 1];
    double sum;
} Statistics;

static void print_heading(FILE *stream, const char *role, size_t index, const ModelTensor *tensor,
                          unsigned bounded_axes) {
    char *shape = format_bounds(tensor->rank, tensor->shape, bounded_axes);
    print_line(stream, "%s %zu '%s': %s %s", role, index, tensor->name, tensor->dtype, shape);
    free(shape);
}

static void print_tensors(FILE *stream, const Model *model) {
    if (model->sizes) fprintf(stream, "with --dims %s:\n", model->sizes);
    for (size_t index = 0; index < model->input_count; index++)
        print_heading(stream, "input", index, &model->inputs[index], model->image ? HEIGHT_AND_WIDTH : 0);
    for (size_t index = 0; index < model->output_count; index++)
        print_heading(stream, "output", index, &model->outputs[index],
                      model->varying_axes ? model->varying_axes[index] : 0);
}

void print_info(FILE *stream, const Model *model, size_t threads) {
    fprintf(stream,
            "model: %s\ntarget: %s\nthreads: %zu of at most %zu\nworkspace: %zu bytes\nkernels: %zu\n"
            "source sha256: %s\nweights sha256: %s\n",
            model->name, model->target, threads, model->max_threads, model->workspace_bytes,
            model->kernel_count, model->source_sha256, model->weights_sha256);
    if (model->has_seeded_weights) fputs("seeded weights: yes, so the outputs mean nothing\n", stream);
    if (model->image) fprintf(stream, "image: %s\n", frame_formats(model->image));
    for (size_t index = 0; index < model->state_count; index++)
        print_heading(stream, "state", index, state_tensor(model, index), 0);
    if (!model->gears) print_tensors(stream, model);
    for (size_t gear = 0; model->gears && gear < model->gear_count; gear++)
        print_tensors(stream, &model->gears[gear]);
}

HOT static bool is_less(const Dtype *dtype, const void *data, size_t left, size_t right) {
    if (dtype->fraction_bits) return element_value(dtype, data, left) < element_value(dtype, data, right);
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
    if (dtype->fraction_bits)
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

void print_classes(const Model *model, void *const *outputs) {
    const int64_t *classes = outputs[0];
    for (size_t place = 0; place < model->outputs[0].shape[0]; place++) {
        const char *label = model->image->label ? model->image->label(classes[place]) : NULL;
        print_line(stdout, "%.4f %5jd%s%s", element_value(dtype_of(&model->outputs[1]), outputs[1], place),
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

void print_summary(const Model *model, void *const *outputs) {
    for (size_t index = 0; index < model->output_count; index++) {
        const ModelTensor *tensor = actual_output(model, index);
        const Dtype *dtype = dtype_of(tensor);
        print_heading(stdout, "output", index, tensor, 0);
        if (has_class_map(model))
            print_shares(outputs[index], tensor->bytes);
        else
            summarise(dtype, outputs[index], tensor->bytes / dtype->size);
    }
}
