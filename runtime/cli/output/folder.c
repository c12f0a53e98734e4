/* Puts a run's results into a folder, in place of an earlier run's and of nothing else. */
#include "system.h"
#include "cli/output/folder.h"
#include "cli/message.h"
#include "cli/output/draft.h"
#include "cli/output/results.h"
#include "model.h"
#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Its start may be a drive or a server, which nobody can create. So only the last step must succeed. */
static void create_folder(const char *folder) {
    char *path = format_text("%s/", folder);
    int error = 0;
    for (char *end = strpbrk(path + 1, SEPARATORS); end; end = strpbrk(end + 1, SEPARATORS)) {
        *end = '\0';
        const int outcome = make_folder(path);
        error = outcome == EEXIST ? 0 : outcome == ENOENT && error ? error : outcome;
        *end = '/';
    }
    free(path);
    if (error)
        fail(EXIT_SYSTEM, "%s: cannot create this folder: %s; give -o a writable one", folder,
             strerror(error));
}

static bool is_numbered(const char *name, const char *start, const char *end) {
    if (strncmp(name, start, strlen(start)) != 0) return false;
    const char *number = name + strlen(start);
    const size_t digits = *number == '0' ? 1 : strspn(number, "0123456789");
    return digits > 0 && strcmp(number + digits, end) == 0;
}

static bool is_result(const char *name) {
    return is_numbered(name, "output_", ".npy") || is_numbered(name, "state_", ".npy") ||
           strcmp(name, OVERLAY_NAME) == 0;
}

static bool is_hidden_result(const char *name) {
    return is_numbered(name, ".output_", ".new") || is_numbered(name, ".output_", ".old");
}

typedef struct {
    const char *folder;
    bool (*is_wanted)(const char *name);
    char **paths;
    size_t count;
} Listing;

static void add_path(void *context, const char *name) {
    Listing *listing = context;
    if (!listing->is_wanted(name)) return;
    listing->paths = check_allocation(realloc(listing->paths, (listing->count + 2) * sizeof *listing->paths));
    listing->paths[listing->count++] = format_text("%s/%s", listing->folder, name);
    listing->paths[listing->count] = NULL;
}

static int compare_paths(const void *left, const void *right) {
    return strcmp(*(char *const *)left, *(char *const *)right);
}

/* Sorted, so output_0.npy is the first result. For free_paths(), and ending with NULL. */
static char **list_paths(const char *folder, bool (*is_wanted)(const char *name)) {
    Listing listing = {folder, is_wanted, allocate(1, sizeof *listing.paths), 0};
    const int error = visit_folder(folder, add_path, &listing);
    if (error) fail(EXIT_SYSTEM, "%s: cannot read this folder: %s; give -o another", folder, strerror(error));
    qsort(listing.paths, listing.count, sizeof *listing.paths, compare_paths);
    return listing.paths;
}

static void free_paths(char **paths) {
    for (char **path = paths; *path; path++) free(*path);
    free(paths);
}

static void remove_hidden_results(const char *folder) {
    char **paths = list_paths(folder, is_hidden_result);
    for (char **path = paths; *path; path++) remove_file(*path);
    free_paths(paths);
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
    const bool may_stay_open = may_keep_open(job->count);
    int error = 0;
    for (size_t index = 0; index < job->count && !error; index++) {
        Draft *draft = &job->drafts[index];
        job->culprit = job->targets[index];
        error = open_draft(draft, job->folder, may_stay_open);
        if (!error) error = write_result(draft->file, index, inference);
        /* Or a loss of power could leave neither the earlier file nor this one. */
        if (!error && job->earlier[0]) error = sync_file(draft->file);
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
        error = rename_file(job->culprit, backup);
        left += !error;
        free(backup);
    }
    while (!error && awaited > 0) {
        job->culprit = job->targets[awaited - 1];
        error = rename_file(job->drafts[awaited - 1].path, job->culprit);
        awaited -= !error;
    }
    while (error && awaited < job->count) remove_file(job->targets[awaited++]);
    while (error && left > 0) {
        char *backup = hidden_path(job->folder, --left, "old");
        rename_file(backup, job->earlier[left]);
        free(backup);
    }
    return error;
}

static int replace_results(Replacement *job, const Inference *inference) {
    hold_signals();
    remove_hidden_results(job->folder); /* of a run that was killed */
    int error = write_drafts(job, inference);
    if (!error) error = swap_files(job);
    for (size_t index = 0; index < job->count; index++) close_draft(&job->drafts[index]);
    remove_hidden_results(job->folder);
    release_signals();
    return error;
}

void write_outputs(const char *folder, const Inference *inference, const char **inputs) {
    const Model *model = inference->model;
    create_folder(folder);
    const intptr_t lock = lock_folder(folder); /* runs into one folder take turns */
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
    unlock_folder(lock);
}
