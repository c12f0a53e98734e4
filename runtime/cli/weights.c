/* Gives a model its external weights, from their file. */
#include "system.h"
#include "cli/weights.h"
#include "cli/message.h"
#include <errno.h>
#include <stdlib.h>
#include <string.h>

static char *usual_weights(const Model *model) {
    char *folder = own_path();
    if (!folder) fail(EXIT_SYSTEM, "cannot tell where this program lies; name its weights with --weights");
    size_t length = strlen(folder);
    while (length > 0 && !strchr(SEPARATORS, folder[length - 1])) length--;
    folder[length] = '\0';
    return join_texts(folder, "", format_text("%s.weights", model->name));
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
