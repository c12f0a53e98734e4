/* Gives a model its external weights, from their file. */
#include "system.h"
#include "cli/weights.h"
#include "cli/message.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

/* Builds of one model may share a folder under other names, each with weights of its own name. */
static char *usual_weights(const Model *model) {
    char *program = own_path();
    if (!program) fail(EXIT_SYSTEM, "cannot tell where this program lies; name its weights with --weights");
    char *path = format_text("%s.weights", program);
    if (!path_exists(path)) {
        int length = (int)strlen(program);
        while (length > 0 && !strchr(SEPARATORS, program[length - 1])) length--;
        free(path);
        path = format_text("%.*s%s.weights", length, program, model->name);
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
