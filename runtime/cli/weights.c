/* Gives a model its external weights, from their file. */
#include "posix.h"
#include "cli/weights.h"
#include "cli/message.h"
#include <errno.h>
#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

static char *own_path(void) { return realpath("/proc/self/exe", NULL); }

static const void *map_file(const char *path, size_t *bytes) {
    struct stat status;
    const int file = open(path, O_RDONLY | O_NONBLOCK);
    if (file < 0) return NULL;
    const void *start = MAP_FAILED;
    if (fstat(file, &status) == 0) {
        *bytes = (size_t)status.st_size;
        start = *bytes ? mmap(NULL, *bytes, PROT_READ, MAP_PRIVATE, file, 0) : "";
    }
    close(file);
    return start == MAP_FAILED ? NULL : start;
}

/* Programs of one model may share a folder under other names, each with weights of its own name. */
static char *usual_weights(const Model *model) {
    char *program = own_path();
    if (!program) fail(EXIT_SYSTEM, "cannot tell where this program lies; name its weights with --weights");
    char *path = format_text("%s.weights", program);
    if (access(path, F_OK) != 0) {
        free(path);
        path = format_text("%.*s/%s.weights", (int)(strrchr(program, '/') - program), program, model->name);
    }
    free(program);
    return path;
}

void load_weights(const Model *model, const char *path) {
    char *usual = path ? NULL : usual_weights(model);
    if (!path) path = usual;
    size_t bytes = 0;
    const void *weights = map_file(path, &bytes);
    if (!weights)
        fail(errno == ENOMEM ? EXIT_SYSTEM : EXIT_BAD_INPUT,
             "cannot map the weights %s: %s; name this build's %s.weights with --weights", path,
             strerror(errno), model->name);
    if (bytes != model->weights_bytes)
        fail(EXIT_BAD_INPUT,
             "%s has %zu bytes, not %zu, so it is cut short or of another build (WRONG_WEIGHTS); use the "
             "%s.weights that was built with this program",
             path, bytes, model->weights_bytes, model->name);
    if (model->set_weights(weights, bytes) != 0)
        fail(EXIT_BAD_INPUT,
             "%s holds the weights of another build (WRONG_WEIGHTS); use the %s.weights that was built with "
             "this program",
             path, model->name);
    free(usual);
}
