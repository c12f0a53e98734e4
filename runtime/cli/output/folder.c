/* Puts a run's results into a folder, in place of an earlier run's and of nothing else. */
#include "posix.h"
#include "cli/output/folder.h"
#include "cli/message.h"
#include "cli/output/draft.h"
#include "cli/output/results.h"
#include "model.h"
#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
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

static bool is_numbered(const char *name, const char *start, const char *end) {
    if (strncmp(name, start, strlen(start)) != 0) return false;
    const char *number = name + strlen(start);
    const size_t digits = *number == '0' ? 1 : strspn(number, "0123456789");
    return digits > 0 && strcmp(number + digits, end) == 0;
}

static int is_result(const struct dirent *entry) {
    const char *name = entry->d_name;
    return is_numbered(name, "output_", ".npy") || is_numbered(name, "state_", ".npy") ||
           strcmp(name, OVERLAY_NAME) == 0;
}

static int is_hidden_result(const struct dirent *entry) {
    return is_numbered(entry->d_name, ".output_", ".new") || is_numbered(entry->d_name, ".output_", ".old");
}

/* Sorted, so output_0.npy is the first result. For free_paths(), and ending with NULL. */
static char **list_paths(const char *folder, int (*is_wanted)(const struct dirent *)) {
    struct dirent **entries = NULL;
    const int count = scandir(folder, &entries, is_wanted, alphasort);
    if (count < 0)
        fail(EXIT_SYSTEM, "%s: cannot read this folder: %s; give -o another", folder, strerror(errno));
    char **paths = allocate((size_t)count + 1, sizeof *paths);
    for (int index = 0; index < count; index++) {
        paths[index] = format_text("%s/%s", folder, entries[index]->d_name);
        free(entries[index]);
    }
    free(entries);
    return paths;
}

static void free_paths(char **paths) {
    for (char **path = paths; *path; path++) free(*path);
    free(paths);
}

static void remove_hidden_results(const char *folder) {
    char **paths = list_paths(folder, is_hidden_result);
    for (char **path = paths; *path; path++) unlink(*path);
    free_paths(paths);
}

static bool is_same_file(const char *path, const char *other) {
    struct stat a, b;
    return stat(path, &a) == 0 && stat(other, &b) == 0 && a.st_dev == b.st_dev && a.st_ino == b.st_ino;
}

/* A state alone may be replaced, by its own next value. */
static void refuse_input(const char *path, const Model *model, const char **inputs, char **targets) {
    for (size_t input = 0; inputs && input < model->input_count + model->state_count; input++) {
        const bool is_carried = input >= model->input_count &&
                                strcmp(path, targets[model->output_count + input - model->input_count]) == 0;
        if (inputs[input] && !is_carried && is_same_file(path, inputs[input]))
            fail(EXIT_BAD_INPUT, "%s is an input, and the results would replace it; give -o another folder",
                 path);
    }
}

/* The earlier run's files, which all have to go. Exits if a user's file is in the way. */
static char **list_earlier(const char *folder, const Model *model, const char **inputs, char **targets) {
    char **paths = list_paths(folder, is_result);
    size_t count = 0;
    for (char **each = paths; *each; each++) {
        char *path = *each;
        const bool is_picture = strcmp(strrchr(path, '/') + 1, OVERLAY_NAME) == 0;
        const bool is_marked = has_mark(path, is_picture);
        if (is_picture && !is_marked && !targets[model->output_count + model->state_count]) {
            free(path);
            continue;
        }
        refuse_input(path, model, inputs, targets);
        if (!is_marked)
            fail(
                EXIT_BAD_INPUT,
                "%s is in the way: it is not as a run wrote it; move or delete it, or give -o another folder",
                path);
        paths[count++] = path;
    }
    paths[count] = NULL;
    return paths;
}

static char *hidden_path(const char *folder, size_t index, const char *ending) {
    return format_text("%s/.output_%zu.%s", folder, index, ending);
}

typedef struct {
    const char *folder;
    char **earlier, **targets;
    Draft *drafts; /* for each target */
    size_t count;
    const char *culprit; /* of a failure */
} Replacement;

/* Returns 0 or an errno. */
static int write_drafts(Replacement *job, const Inference *inference) {
    const bool may_stay_open = (long)job->count < sysconf(_SC_OPEN_MAX) / 2;
    int error = 0;
    for (size_t index = 0; index < job->count && !error; index++) {
        Draft *draft = &job->drafts[index];
        job->culprit = job->targets[index];
        error = open_draft(draft, job->folder, may_stay_open);
        if (!error) error = write_result(draft->file, index, inference);
        /* Or a loss of power could leave neither the earlier file nor this one. */
        if (!error && job->earlier[0] && fsync(fileno(draft->file)) != 0) error = errno;
        if (!error && !draft->is_nameless) error = close_draft(draft);
    }
    for (size_t index = 0; index < job->count && !error; index++) {
        job->culprit = job->targets[index];
        error = name_draft(&job->drafts[index]);
    }
    return error;
}

/* Every earlier file leaves before a new one comes. output_0.npy is the first to leave and the last to come,
 * so it stands only beside all the files of its run. Returns 0, or an errno after undoing its work. */
static int swap_files(Replacement *job) {
    const bool is_one_step = job->count == 1 && job->earlier[0] && !job->earlier[1] &&
                             strcmp(job->earlier[0], job->targets[0]) == 0;
    size_t left = 0, awaited = job->count;
    int error = 0;
    while (!error && !is_one_step && job->earlier[left]) {
        char *backup = hidden_path(job->folder, left, "old");
        job->culprit = job->earlier[left];
        error = rename(job->culprit, backup) == 0 ? 0 : errno;
        left += !error;
        free(backup);
    }
    while (!error && awaited > 0) {
        job->culprit = job->targets[awaited - 1];
        error = rename(job->drafts[awaited - 1].path, job->culprit) == 0 ? 0 : errno;
        awaited -= !error;
    }
    while (error && awaited < job->count) unlink(job->targets[awaited++]);
    while (error && left > 0) {
        char *backup = hidden_path(job->folder, --left, "old");
        rename(backup, job->earlier[left]);
        free(backup);
    }
    return error;
}

static volatile sig_atomic_t held_signal;

static void hold_signal(int number) { held_signal = number; }

/* A signal to stop waits for the end. A mask would not do, because any of the threads may get it. */
static int replace_results(Replacement *job, const Inference *inference) {
    static const int stop_signals[] = {SIGINT, SIGTERM, SIGHUP, SIGQUIT};
    enum { STOP_SIGNALS = sizeof stop_signals / sizeof *stop_signals };
    struct sigaction holding = {.sa_handler = hold_signal, .sa_flags = SA_RESTART}, actions[STOP_SIGNALS];
    for (size_t index = 0; index < STOP_SIGNALS; index++)
        sigaction(stop_signals[index], &holding, &actions[index]);
    remove_hidden_results(job->folder); /* of a run that was killed */
    int error = write_drafts(job, inference);
    if (!error) error = swap_files(job);
    for (size_t index = 0; index < job->count; index++) close_draft(&job->drafts[index]);
    remove_hidden_results(job->folder);
    for (size_t index = 0; index < STOP_SIGNALS; index++)
        sigaction(stop_signals[index], &actions[index], NULL);
    if (held_signal) raise(held_signal);
    return error;
}

void write_outputs(const char *folder, const Inference *inference, const char **inputs) {
    const Model *model = inference->model;
    create_folder(folder);
    const int lock = open(folder, O_RDONLY);
    if (lock >= 0) flock(lock, LOCK_EX); /* runs into one folder take turns */
    Replacement job = {.folder = folder, .count = result_count(model)};
    job.targets = allocate(job.count + 1, sizeof *job.targets);
    job.drafts = allocate(job.count, sizeof *job.drafts);
    for (size_t index = 0; index < job.count; index++) {
        char *name = result_name(model, index);
        job.targets[index] = format_text("%s/%s", folder, name);
        job.drafts[index].path = hidden_path(folder, index, "new");
        free(name);
    }
    job.earlier = list_earlier(folder, model, inputs, job.targets);
    const int error = replace_results(&job, inference);
    if (error)
        fail(EXIT_SYSTEM, "%s: cannot write it: %s; %s", job.culprit, strerror(error),
             write_remedy(error, "give -o a writable folder with free space"));
    for (size_t index = 0; index < job.count; index++) free(job.drafts[index].path);
    free(job.drafts);
    free_paths(job.targets);
    free_paths(job.earlier);
    if (lock >= 0) close(lock);
}
