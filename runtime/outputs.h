/* Writes the model's outputs and states as .npy files, and a class map also as a picture. */
#ifndef INGOT_OUTPUTS_H
#define INGOT_OUTPUTS_H

#include "posix.h"
#include "inference.h"
#include "model.h"
#include "npy.h"
#include "overlay.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/file.h>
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

/* For free(). The names are the same in every run, so a run reuses what a killed one left. */
static char *hidden_path(const char *folder, size_t index, const char *ending) {
    return format_text("%s/.output_%zu.%s", folder, index, ending);
}

typedef struct {
    char *path, *draft, *backup;
    bool existed;
} OutputFile;

/* Returns 0 or an errno. A file system without hard links goes without the backup. */
static int keep_backup(OutputFile *file) {
    unlink(file->backup);
    int error = link(file->path, file->backup) == 0 ? 0 : errno;
    file->existed = error != ENOENT;
    return error == ENOSPC || error == EDQUOT ? error : 0;
}

/* Replaces all the files or none. Returns 0, or an errno and the file that caused it. */
static int replace_files(OutputFile *files, size_t count, const Inference *inference, size_t *culprit) {
    for (*culprit = 0; *culprit < count; ++*culprit) {
        int error = write_file(files[*culprit].draft, *culprit, inference);
        if (!error) error = keep_backup(&files[*culprit]);
        if (error) return error;
    }
    for (*culprit = 0; *culprit < count; ++*culprit) {
        if (rename(files[*culprit].draft, files[*culprit].path) == 0) continue;
        const int error = errno;
        for (const OutputFile *file = files; file < files + *culprit; file++)
            file->existed ? rename(file->backup, file->path) : unlink(file->path);
        return error;
    }
    return 0;
}

/* Creates the folder and its parents. Exits on a failure, which leaves the earlier files as they were. */
static void write_outputs(const char *folder, const Inference *inference) {
    const Model *model = inference->model;
    create_folder(folder);
    const int lock = open(folder, O_RDONLY);
    if (lock >= 0) flock(lock, LOCK_EX); /* runs into one folder take turns */
    const size_t count =
        model->output_count + model->state_count + (has_class_map(model) && model->image->encode_png);
    OutputFile *files = allocate(count, sizeof *files);
    for (size_t index = 0; index < count; index++)
        files[index] = (OutputFile){.path = output_path(folder, index, model),
                                    .draft = hidden_path(folder, index, "new"),
                                    .backup = hidden_path(folder, index, "old")};
    size_t culprit = 0;
    const int error = replace_files(files, count, inference, &culprit);
    for (OutputFile *file = files; file < files + count; file++) {
        unlink(file->draft);
        unlink(file->backup);
        free(file->path);
        free(file->draft);
        free(file->backup);
    }
    free(files);
    if (lock >= 0) close(lock);
    if (error)
        fail(EXIT_SYSTEM, "%s: cannot write it: %s; give -o a writable folder with free space",
             output_path(folder, culprit, model), strerror(error));
}

#endif
