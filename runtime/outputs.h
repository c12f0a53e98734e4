/* Writes the model's outputs and states as .npy files, and a class map also as a picture. */
#ifndef INGOT_OUTPUTS_H
#define INGOT_OUTPUTS_H

#include "posix.h"
#include "inference.h"
#include "model.h"
#include "npy.h"
#include "overlay.h"
#include <errno.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static void create_folder(const char *folder) {
    char *path = format_text("%s/", folder);
    for (char *slash = strchr(path + 1, '/'); slash; slash = strchr(slash + 1, '/')) {
        *slash = '\0';
        if (mkdir(path, 0777) != 0 && errno != EEXIST)
            fail(EXIT_SYSTEM, "%s: cannot create this folder: %s; give -o a writable one", path,
                 strerror(errno));
        *slash = '/';
    }
    free(path);
}

/* File `index` counts the outputs, then the states, then the overlay. Returns 0 or an errno. */
static int write_file(const char *path, size_t index, const Inference *inference) {
    const Model *model = inference->model;
    FILE *file = fopen(path, "wb");
    if (!file) return errno;
    const size_t state = index - model->output_count;
    bool is_whole = true;
    errno = EIO; /* in case libpng fails for a reason of its own */
    if (index < model->output_count) {
        write_npy_header(file, actual_output(model, index));
        fwrite(inference->outputs[index], 1, actual_output(model, index)->bytes, file);
    } else if (state < model->state_count) {
        write_npy_header(file, state_tensor(model, state));
        fwrite(model->state(state), 1, state_tensor(model, state)->bytes, file);
    } else {
        Frame overlay = draw_overlay(model, inference->inputs[0], inference->outputs[0]);
        is_whole = model->image->encode_png(file, &overlay);
        free(overlay.pixels);
    }
    int error = ferror(file) || !is_whole ? errno : 0;
    return fclose(file) != 0 ? errno : error;
}

/* For free(). */
static char *output_path(const char *folder, size_t index, const Model *model) {
    if (index < model->output_count) return format_text("%s/output_%zu.npy", folder, index);
    const size_t state = index - model->output_count;
    return state < model->state_count ? format_text("%s/state_%zu.npy", folder, state)
                                      : format_text("%s/overlay.png", folder);
}

/* Creates the folder and its parents. Replaces no file until all are written; exits on a failure. */
static void write_outputs(const char *folder, const Inference *inference) {
    const Model *model = inference->model;
    signal(SIGXFSZ, SIG_IGN); /* a file size limit must fail the write, not end the process halfway */
    create_folder(folder);
    size_t count =
        model->output_count + model->state_count + (has_class_map(model) && model->image->encode_png);
    size_t written = 0, culprit = 0;
    char **drafts = allocate(count, sizeof *drafts);
    int error = 0;
    for (; written < count && !error; written++) {
        culprit = written;
        drafts[written] = format_text("%s/.output_%zu.%ld.tmp", folder, written, (long)getpid());
        error = write_file(drafts[written], written, inference);
    }
    for (size_t index = 0; index < written; index++) {
        char *path = output_path(folder, index, model);
        if (!error && rename(drafts[index], path) != 0) {
            error = errno;
            culprit = index;
        }
        if (error) unlink(drafts[index]);
        free(path);
        free(drafts[index]);
    }
    free(drafts);
    if (error)
        fail(EXIT_SYSTEM, "%s: cannot write it: %s; give -o a writable folder with free space",
             output_path(folder, culprit, model), strerror(error));
}

#endif
